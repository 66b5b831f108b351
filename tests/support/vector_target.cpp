// Linked into the tests and the benchmarks. SPOOL_TARGET=AVX2, say, holds the kernels to one vector target;
// SPOOL_TARGET=list names those that this build and this processor have, best first.
#include <hwy/targets.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool choose_vector_target() {
  const char* wanted = std::getenv("SPOOL_TARGET");
  if (wanted == nullptr) return false;
  const bool lists = std::string_view(wanted) == "list";
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (lists) std::puts(hwy::TargetName(target));
    if (std::string_view(wanted) != hwy::TargetName(target)) continue;
    hwy::DisableTargets(~target);
    return true;
  }
  if (!lists) std::fprintf(stderr, "SPOOL_TARGET: no target %s here; try SPOOL_TARGET=list\n", wanted);
  std::exit(lists ? 0 : 1);
}
const bool is_chosen = choose_vector_target();

}  // namespace
