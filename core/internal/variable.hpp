// Follows the Tensor objects that a step finds in its closure. A replay runs none of the step's C++, so it
// holds only while each of these variables has the tensor that it had in the recording.
#pragma once
#include <atomic>
#include <memory>
#include <unordered_map>

#include "core/internal/tensor_impl.hpp"

namespace spool::detail {

/// Mirrors one Tensor object, which reports each assignment, move and its end here. It may outlive that
/// object. What reads the mirror takes no lock.
class Variable {
 public:
  /// All who follow one object share a mirror. Null for one that is ignored.
  static std::shared_ptr<Variable> of(const Tensor& handle);
  /// For a handle of the library's own, which is no part of any closure, and has not been followed.
  static void ignore(const Tensor& handle) noexcept;
  constexpr Variable() = default;
  explicit Variable(const Tensor& handle) : handle_(&handle), value_(TensorImpl::of(handle)) {}

  /// Null if the object is undefined or gone.
  const TensorImpl* value() const noexcept { return value_.load(std::memory_order_relaxed); }
  /// How often the object was moved to another address and then destroyed, as when a vector grows.
  uint32_t relocations() const noexcept { return relocations_.load(std::memory_order_relaxed); }
  /// Grows whenever any followed object changes.
  static uint64_t changes() noexcept { return changes_.load(std::memory_order_acquire); }
  /// The object, if it still exists. Only for the thread that may assign to it.
  Tensor* handle() const noexcept { return const_cast<Tensor*>(handle_); }

 private:
  friend class spool::Tensor;
  /// Calls `change` under the lock, and lets go of the object once nobody follows it.
  template <class Change>
  void report(const Change& change) noexcept;
  void moved(const Tensor& from, const Tensor* to) noexcept;
  void assigned(const Tensor& handle) noexcept;
  void destroyed(const Tensor& handle) noexcept;
  void set_heir(const Tensor* heir) noexcept;

  static inline std::atomic<uint64_t> changes_ = 1;
  std::shared_ptr<Variable> self_;  ///< Set while an object points here.
  const Tensor* handle_ = nullptr;
  const Tensor* heir_ = nullptr;  ///< Was moved from the object, and takes its place if that ends next.
  std::atomic<const TensorImpl*> value_ = nullptr;
  std::atomic<uint32_t> relocations_ = 0;
};

/// What one recording did with the handles of tensors that it did not make.
class VariableLog {
 public:
  struct Entry {
    std::shared_ptr<Variable> variable;
    Tensor before;  ///< Undefined for a handle that the step made.
    bool read;      ///< The step used `before`.
  };

  /// The first note of an object counts. `before` is the tensor that it held until now.
  void note(const Tensor& handle, const Tensor& before, bool read) noexcept;
  /// Throws if a note was lost for lack of memory.
  std::vector<Entry> take_entries();

 private:
  std::vector<Entry> entries_;
  std::unordered_map<const Variable*, size_t> places_;
  bool out_of_memory_ = false;
};

/// Stands for host state that is no tensor, such as a list of layers. Its owner assigns a new one whenever
/// that state changes, and calls depend_on() where it is used. Copying and moving the owner then do the rest.
Tensor new_revision();
void depend_on(const Tensor& revision);

}  // namespace spool::detail
