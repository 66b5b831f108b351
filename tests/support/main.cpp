// Runs the tests. SPOOL_TARGET=AVX2, say, holds the kernels to one vector target; SPOOL_TARGET=list names
// those that this build and this processor have.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

int main(int argc, char** argv) {
  if (const char* wanted = std::getenv("SPOOL_TARGET")) {
    const bool list = std::string_view(wanted) == "list";
    bool found = false;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      if (list) std::puts(hwy::TargetName(target));
      if (std::string_view(wanted) != hwy::TargetName(target)) continue;
      hwy::DisableTargets(~target);
      found = true;
    }
    if (list) return 0;
    if (!found) {
      std::fprintf(stderr, "SPOOL_TARGET: no target %s here; try SPOOL_TARGET=list\n", wanted);
      return 1;
    }
  }
  return doctest::Context(argc, argv).run();
}
