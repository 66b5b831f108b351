#include "targets/cuda/dependencies.hpp"

#include <algorithm>
#include <bitset>
#include <map>
#include <optional>

namespace spool::detail::gpu {
namespace {

/// Memory, cut wherever an access has begun or ended.
class Stretches {
 public:
  /// Notes the access, and adds to `earlier` the tasks that it conflicts with.
  void touch(const Access& access, size_t task, std::vector<size_t>& earlier) {
    const auto first = reinterpret_cast<uintptr_t>(access.first);
    const auto end = cut_at(first + static_cast<uintptr_t>(access.bytes));
    for (auto stretch = cut_at(first); stretch != end; ++stretch) {
      Users& users = stretch->second;
      if (users.writer) earlier.push_back(*users.writer);
      if (access.writes) {
        earlier.insert(earlier.end(), users.readers.begin(), users.readers.end());
        users = {task, {}};
      } else {
        users.readers.push_back(task);
      }
    }
  }

 private:
  struct Users {
    std::optional<size_t> writer;
    std::vector<size_t> readers;  ///< Since the writer.
  };

  std::map<uintptr_t, Users>::iterator cut_at(uintptr_t address) {
    return users_.emplace(address, std::prev(users_.upper_bound(address))->second).first;
  }

  std::map<uintptr_t, Users> users_{{0, {}}};  ///< By where a stretch starts.
};

}  // namespace

std::vector<std::vector<size_t>> dependencies_of(const std::vector<std::vector<Access>>& tasks) {
  // Bit d says that a task waits, however indirectly, for the one d places before it. Further back an edge
  // may be kept needlessly, which bounds the cost for long steps.
  using Ancestors = std::bitset<1024>;
  std::vector<Ancestors> ancestors(tasks.size());
  std::vector<std::vector<size_t>> after(tasks.size());
  Stretches memory;
  for (size_t task = 0; task < tasks.size(); ++task) {
    std::vector<size_t> earlier;
    for (const Access& access : tasks[task]) memory.touch(access, task, earlier);
    std::ranges::sort(earlier, std::greater());
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
    ancestors[task].set(0);
    for (const size_t other : earlier) {
      const size_t distance = task - other;
      if (distance < Ancestors().size() && ancestors[task][distance]) continue;
      after[task].push_back(other);
      ancestors[task] |= ancestors[other] << distance;
    }
  }
  return after;
}

}  // namespace spool::detail::gpu
