// Prints the Highway targets that this processor has, best first, as a CMake list.
#include <hwy/targets.h>

#include <cstdio>

#ifdef SPOOL_WITH_SOURCES
#include <hwy/abort.cc>
#include <hwy/per_target.cc>
#include <hwy/targets.cc>
#endif

int main() {
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1)
    std::printf("%s;", hwy::TargetName(targets & -targets));
}
