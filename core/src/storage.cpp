#include "core/src/storage.hpp"

#include "core/src/fail.hpp"

namespace spool::detail {

Ref<Storage> Storage::allocate(int64_t bytes, Device device) {
  if (device != Device::cpu)
    fail(name_of(device), "this Spool was built without it; configure with -DSPOOL_CUDA=ON");
  auto storage = Ref<Storage>::adopt(new Storage);
  storage->data = static_cast<std::byte*>(pool_allocate(static_cast<size_t>(bytes)));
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
    pool_free(storage->data, static_cast<size_t>(storage->bytes));
  }
  delete storage;
}

}  // namespace spool::detail
