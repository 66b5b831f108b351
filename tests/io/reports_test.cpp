// What is written for people: CSV, SVG and DOT.
#include <spool/io.hpp>

#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"
#include "tests/support/toy_training.hpp"

using namespace spool;
using namespace spool::test;

namespace {

std::string svg_of(const History& history, const std::string& title = {}) {
  const ScratchFile file("");
  io::save_history_svg(file.path, history, title);
  return read_bytes(file.path);
}

bool holds(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("text stays text in CSV, and numbers stay numbers") {
  const ScratchFile file("");
  io::save_csv(
      file.path,
      {{"=1+1", " @SUM(A1)", "-2+3", "+A1", "a;=b"}, {"-1.5e-07", "+1", "a,\"b\"\n", "", "x-y"}, {""}});
  CHECK(read_bytes(file.path) ==
        "'=1+1,' @SUM(A1),'-2+3,'+A1,\"a;=b\"\n-1.5e-07,+1,\"a,\"\"b\"\"\n\",,x-y\n\"\"\n");
}

TEST_CASE("text stays text in SVG") {
  const std::string svg = svg_of({.series = {{"</text><script>", {1}}, {"\xff\x01", {1}}}}, "a & \"\u00e9\"");
  CHECK(holds(svg, ">&#60;/text&#62;&#60;script&#62;<"));
  CHECK(holds(svg, ">a &#38; &#34;\u00e9&#34;<"));
  CHECK(holds(svg, ">? <"));
}

TEST_CASE("text stays text in DOT") {
  const CustomOp op(
      R"(\N" &lt;)", [](const std::vector<Tensor>& in) { return in[0] * 2; },
      [](const std::vector<Tensor>&, const Tensor&, const Tensor& grad) { return std::vector{grad * 2}; });
  CHECK(holds(to_dot(op(ones({1}).requires_grad_())), R"(label="\\N\" &amp;lt;\n[1]"])"));
}

TEST_CASE("a plot has finite coordinates, whatever the values") {
  for (const std::vector<double>& values : std::vector<std::vector<double>>{{},
                                                                            {0},
                                                                            {5, 5},
                                                                            {NAN, 1, INFINITY, 2},
                                                                            {1e-320, 1e299},
                                                                            {-1e299, 1e299},
                                                                            {1, 1 + 1e-15},
                                                                            {1e-40, 2e-40}}) {
    const std::string svg = svg_of({.series = {{"loss", values}}});
    CHECK(!holds(svg, "nan"));
    CHECK(!holds(svg, "inf"));
    CHECK(svg.size() < 5000);
  }
  CHECK(holds(svg_of({.series = {{"loss", {10, 0, 5}}}}), "M62.0 34.0h0L232.0 244.0L402.0 139.0"));
  CHECK(refuses([] { svg_of({.series = {{"a", {1}}, {"b", {}}}}); }, {"\"b\" has 0 values"}));
}

TEST_CASE("fit's history is written as a table and a picture") {
  const ScratchFolder folder;
  const History history = ToyTraining().fit(
      {.epochs = 3, .callbacks = {io::history_files({.csv = folder / "h.csv", .svg = folder / "h.svg"})}});
  const io::CsvData table = io::load_csv(folder / "h.csv", {.target = "val_loss"});
  CHECK(table.encoding.feature_names() ==
        std::vector<std::string>{"epoch", "loss", "accuracy", "val_accuracy", "lr"});
  CHECK(has_values(table.labels, history["val_loss"], 1e-7));
  CHECK(read_bytes(folder / "h.svg") == svg_of(history));
}
