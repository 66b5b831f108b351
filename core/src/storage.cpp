#include "core/internal/storage.hpp"

#include "core/internal/backend.hpp"

namespace spool::detail {

Backend& backend_of(Device device) {
  if (cuda_backend == nullptr) {
    fail(name_of(device),
         "this program was built without it; configure Spool with -DSPOOL_CUDA=ON, and link spool::cuda");
  }
  return *cuda_backend;
}

Ref<Storage> Storage::allocate(int64_t bytes, Device device) {
  auto storage = Ref<Storage>::adopt(new Storage);
  storage->data = device == Device::cpu ? static_cast<std::byte*>(allocate_block(static_cast<size_t>(bytes)))
                                        : backend_of(device).allocate(bytes);
  storage->device = device;
  storage->bytes = bytes;
  return storage;
}

Ref<Storage> Storage::borrow(const void* memory, int64_t bytes, bool read_only) {
  auto storage = Ref<Storage>::adopt(new Storage);
  storage->data = static_cast<std::byte*>(const_cast<void*>(memory));
  storage->bytes = bytes;
  storage->kind = Kind::borrowed;
  storage->read_only = read_only;
  return storage;
}

void Storage::destroy(Storage* storage) noexcept {
  if (storage->kind == Kind::owned && storage->data != nullptr) {
    if (storage->device == Device::cpu) {
      free_block(storage->data, static_cast<size_t>(storage->bytes));
    } else {
      cuda_backend->release(storage->data, storage->bytes);
    }
  } else if (storage->listed != nullptr) {
    *storage->listed = nullptr;
  }
  delete storage;
}

}  // namespace spool::detail
