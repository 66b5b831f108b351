// The pieces that exported C is put together from.
#include <fstream>
#include <regex>
#include <set>

#include "core/internal/fail.hpp"
#include "targets/c/library.hpp"
#include "tests/support/exported.hpp"

namespace spool::test {
namespace {

constexpr const char* piece_prelude =
    "#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>\n"
    "#define SPOOL_FORMULA static inline\n";

TEST_CASE("export: a kernel keeps its #if, so the user's compiler chooses the variant") {
  const std::string variants = R"(#if defined(TUNED)
#include <limits.h>

static scalar TYPED(gain)(void) { return CHAR_BIT; }
#else
static scalar TYPED(gain)(void) { return (scalar)plain_gain(); }
#endif)";
  const std::string file = R"(#error "This is before the first piece."
// --- plain_gain
#ifndef TUNED
static int plain_gain(void) { return 3; }
#endif
// --- unused
#error "No step needs this."
// Dtypes: f32 i32
// --- amplify: gain
static scalar TYPED(amplify)(scalar x) { return x * TYPED(gain)(); }

// --- gain: plain_gain
)" + variants + "\n";
  const std::string_view files[] = {file};
  const detail::c::Pieces pieces = detail::c::pieces_of(files);
  const std::string text = detail::c::definitions({"amplify_f32", "amplify_i32", "gain_f32"}, pieces);
  CHECK(text.find(variants) != std::string::npos);
  CHECK(refuses([&] { detail::c::definitions({"amplify_f64"}, pieces); }, {"lack amplify_f64"}));

  const ScratchFolder folder;
  std::ofstream(folder / "app.c")
      << piece_prelude << text
      << "int main(void) { return (int)amplify_f32(1.5f) + amplify_i32(2) != WANTED; }\n";
  const std::string compiler = c_compiler() + " " + strict_c_flags;
  CHECK(succeeds_in(folder.path(), compiler + " -DWANTED=10 app.c -o app && ./app"));
  CHECK(succeeds_in(folder.path(), compiler + " -DWANTED=28 -DTUNED app.c -o app && ./app"));
}

TEST_CASE("export: the heading of each piece lists all that it needs, and no more") {
  const ScratchFolder folder;
  std::set<const char*> seen;
  std::string surplus;
  for (const auto& [name, piece] : detail::c::library()) {
    const std::string text = detail::c::definitions({"model_flash", name});
    if (!seen.insert(piece.text.data()).second) continue;
    std::ofstream(folder / (name + ".c")) << piece_prelude << text;
    for (const std::string& need : piece.needs) {
      if (!std::regex_search(piece.text.begin(), piece.text.end(), std::regex("\\b" + need + "\\b")))
        surplus += fmt::format("{} does not use {}. ", name, need);
    }
  }
  CHECK(surplus == "");
  CHECK(succeeds_in(folder.path(),
                    c_compiler() + " " + strict_c_flags + " -Wno-unused-function -fsyntax-only *.c"));
}

}  // namespace
}  // namespace spool::test
