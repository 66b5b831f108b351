// The memory behind tensors.
#pragma once
#include <spool/core/tensor.hpp>

#include "core/internal/block_cache.hpp"

namespace spool::detail {

/// An owning pointer to a Counted, which `T::destroy` frees.
template <class T>
class Ref {
 public:
  Ref() = default;
  static Ref adopt(T* fresh) {
    Ref ref;
    ref.object_ = fresh;
    return ref;
  }
  static Ref share(T* object) {
    object->retain();
    return adopt(object);
  }
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->release()) T::destroy(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  T* object_ = nullptr;
};

struct Storage : Counted, Cached {
  enum class Kind : uint8_t {
    owned,
    borrowed,
    recorded,  ///< Made while a step was recorded: it has a size, but never any values.
  };

  static Ref<Storage> allocate(int64_t bytes, Device device);
  static Ref<Storage> borrow(const void* memory, int64_t bytes, bool read_only);
  static void destroy(Storage* storage) noexcept;

  std::byte* data = nullptr;
  int64_t bytes = 0;
  uint64_t version = 0;          ///< Counts writes, so that a saved tensor that was overwritten is noticed.
  uint64_t history_version = 0;  ///< Counts the writes that entered the history, which older views missed.
  uint32_t recording = 0;        ///< The recording that made a placeholder,
  uint32_t buffer = 0;           ///< and its buffer there.
  Storage** listed = nullptr;    ///< That recording's pointer to it, which is cleared when it ends.
  Device device = Device::cpu;
  Kind kind = Kind::owned;
  bool read_only = false;
  bool constant = false;  ///< Never written by anyone, so a plan may rely on the values.
};

}  // namespace spool::detail
