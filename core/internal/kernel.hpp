// A kernel that has been chosen: a function pointer and its argument block.
#pragma once
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>

namespace spool::detail {

/// What a kernel found wrong with its inputs' values. Kernels never throw; the layer above makes the error.
struct Fault {
  const char* who = nullptr;   ///< The op that the user called; null means the kernel's own op.
  const char* rule = nullptr;  ///< A literal with up to two {} for `value` and `limit`; null means no fault.
  int64_t value = 0;
  int64_t limit = 0;
  explicit operator bool() const { return rule != nullptr; }
};
[[noreturn]] void throw_fault(const char* op_name, const Fault& fault);

/// Where one run finds its operands. Addresses are aligned to their element only, scratch to 64 bytes.
/// Nothing may be read or written past an operand's end.
struct Buffers {
  template <class T>
  const T* in(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  T* out(size_t i = 0) const {
    return static_cast<T*>(results[i]);
  }

  void* const* inputs = nullptr;  ///< Null for an optional input that is absent.
  void* const* results = nullptr;
  void* scratch = nullptr;
};

class Kernel {
 public:
  static constexpr size_t capacity = 896;
  using Run = bool (*)(const void* arguments, const Buffers&, Fault&) noexcept;

  Kernel() {}  // NOLINT: leaves the block unset, since eager code makes one per op

  /// `body(const Buffers&)` returns nothing or a Fault, and its captures are the argument block. It allocates
  /// nothing, takes no lock, and captures no operand's address: a compiled step runs it on other buffers.
  template <class Body>
  void set(const Body& body) {
    static_assert(sizeof(Body) <= capacity && std::is_trivially_copyable_v<Body>);
    new (arguments_) Body(body);
    size_ = sizeof(Body);
    run_ = [](const void* arguments, const Buffers& buffers, [[maybe_unused]] Fault& fault) noexcept {
      const Body& stored = *static_cast<const Body*>(arguments);
      if constexpr (std::is_void_v<decltype(stored(buffers))>) {
        stored(buffers);
        return true;
      } else {
        fault = stored(buffers);
        return !fault;
      }
    };
  }

  /// False, with `fault` filled in, if the values broke a rule.
  bool run(const Buffers& buffers, Fault& fault) const noexcept { return run_(arguments_, buffers, fault); }

  /// The two parts, for a plan, which keeps only the bytes in use.
  Run function() const { return run_; }
  std::span<const std::byte> arguments() const { return {arguments_, size_}; }

  int64_t scratch_bytes = 0;
  int64_t multiply_adds = 0;  ///< Of products and convolutions, for reports.

 private:
  Run run_ = nullptr;
  size_t size_ = 0;
  alignas(16) std::byte arguments_[capacity];
};

/// An elementwise op over `count` contiguous elements of each input. `out` may be one of the inputs. An
/// element's result must not depend on its place, so tails go through the same vector code.
using BlockFn = void (*)(void* out, const void* const* in, int64_t count, const double* parameters);

}  // namespace spool::detail
