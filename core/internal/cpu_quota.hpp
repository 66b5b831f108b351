// Linux's limits on processor time.
#pragma once
#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

namespace spool::detail {

/// At most `cores`, by the quotas of the groups in the file `membership` and of all above them. A container
/// may see only its own part of the tree at `mount`, so groups that are not there do not count.
inline int cores_within_cgroups(int cores, const std::string& membership, const std::string& mount) {
  const auto limit_by = [&](const std::string& group) {
    int64_t quota = 0, period = 0;
    // Without a quota, cgroups of version 2 say "max", and those of version 1 say -1.
    const bool is_read = std::ifstream(mount + group + "/cpu.max") >> quota >> period ||
                         (std::ifstream(mount + "/cpu" + group + "/cpu.cfs_quota_us") >> quota &&
                          std::ifstream(mount + "/cpu" + group + "/cpu.cfs_period_us") >> period);
    if (is_read && quota > 0 && period > 0)
      cores = static_cast<int>(std::clamp<int64_t>(quota / period, 1, cores));
  };
  limit_by("");
  std::ifstream lines(membership);
  for (std::string number, controllers, group; std::getline(lines, number, ':') &&
                                               std::getline(lines, controllers, ':') &&
                                               std::getline(lines, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (; group.starts_with('/'); group.resize(group.rfind('/'))) limit_by(group);
  }
  return cores;
}

}  // namespace spool::detail
