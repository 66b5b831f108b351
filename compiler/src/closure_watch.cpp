#include "compiler/src/closure_watch.hpp"

#include <mutex>
#include <unordered_map>

namespace spool::detail {
namespace {

struct WatchedTensors {
  /// Recursive, since a shared_ptr that cannot be made calls its deleter at once.
  std::recursive_mutex mutex;
  std::unordered_map<const TensorImpl*, std::weak_ptr<const TensorImpl>> watches;
};

/// Never destroyed, since a static step may outlive it.
WatchedTensors& watched_tensors() {
  static auto& all = *new WatchedTensors;
  return all;
}

void forget_watch(const TensorImpl* tensor) {
  WatchedTensors& all = watched_tensors();
  const std::lock_guard lock(all.mutex);
  const auto watch = all.watches.find(tensor);
  if (watch != all.watches.end() && watch->second.expired()) all.watches.erase(watch);
}

}  // namespace

ClosureWatch::ClosureWatch(const Tensor& tensor) {
  WatchedTensors& all = watched_tensors();
  const std::lock_guard lock(all.mutex);
  watched_ = all.watches[&impl(tensor)].lock();
  if (watched_) return;
  watched_ = {&impl(tensor), forget_watch};
  all.watches[&impl(tensor)] = watched_;
}

}  // namespace spool::detail
