// Counts the instructions of exported C on an emulated Cortex-M4F and M55, for MLPerf Tiny's models.
// Arguments: rows (default: all), cores (m4 and m55; also m0), a level such as Os (O2), and `odd`, which also
// measures widths that are one less. Fails if a row strays from the host, or at -O2 is over a limit.
#include <algorithm>
#include <cstdio>

#include "bench/cortex_m/board.hpp"
#include "bench/cortex_m/tiny_models.hpp"
#include "core/internal/fail.hpp"

namespace bench {
namespace {

struct Row {
  std::string name;
  std::map<std::string, double> limits;  ///< Million instructions, by core.
  int64_t most_state_bytes;              ///< 0 for no limit.
  std::function<BoardCase(int64_t narrower)> make;
};

BoardCase training(const nn::Sequential& model, const Tensor& x, const Tensor& labels) {
  const auto sgd = std::make_shared<optim::SGD>(optim::SGD(model.parameters(), {.lr = 0.001}));
  const auto learn = [=](const Tensor& in, const Tensor& target) {
    sgd->zero_grad();
    Tensor loss = cross_entropy(model(in), target);
    loss.backward();
    sgd->step();
    return std::vector{loss};
  };
  return {"learn", 1e-4, learn, x, labels};
}

std::vector<Row> all_rows() {
  struct Family {
    std::string name;
    nn::Sequential (*make)(int64_t);
    int64_t width;
    Shape samples;
    double f32, i8, i8_on_m55, train;  ///< The int8 limits are CMSIS-NN's counts, on the M55 times 1.25.
    int64_t i8_state, train_state;
  };
  const Family families[] = {{"anomaly", anomaly, 128, {16, 640}, 0.7, 0.59, 0.191, 0, 0, 0},
                             {"keywords", keywords, 64, {2, 1, 49, 10}, 8, 7.6, 2.24, 27, 20'000, 460'000},
                             {"resnet", resnet, 16, {2, 3, 32, 32}, 28, 27.5, 5.63, 90, 56'000, 760'000},
                             {"mobilenet", mobilenet, 8, {2, 3, 96, 96}, 25, 24.1, 8.18, 0, 56'000, 0}};
  std::vector<Row> rows;
  for (const Family& family : families) {
    const auto make = [family](char kind, int64_t narrower) -> BoardCase {
      nn::Sequential model = family.make(family.width - narrower);
      const Tensor samples = randn(family.samples), x = slice(samples, 0, 0, 1).clone();
      for (int i = 0; i < 20; ++i) model(samples);  // For the running statistics.
      model.eval();
      if (kind == 't') return training(model, x, ones({1}, DType::i32));
      if (kind == 'f')
        return {"infer", 1e-4, [=](const Tensor& in) { return std::vector{model(in).detach()}; }, x};
      return {
          "infer", 1e-4,
          [small = nn::quantize_graph(model, samples)](const Tensor& in) { return std::vector{small(in)}; },
          x};
    };
    rows.push_back({family.name + "_f32", {{"m4", family.f32}}, 0, std::bind_front(make, 'f')});
    rows.push_back({family.name + "_i8",
                    {{"m4", family.i8}, {"m55", family.i8_on_m55}},
                    family.i8_state,
                    std::bind_front(make, 'i')});
    if (family.train > 0)
      rows.push_back(
          {family.name + "_train", {{"m4", family.train}}, family.train_state, std::bind_front(make, 't')});
  }
  const auto mlp = [](int64_t batch, int64_t narrower) {
    const nn::Sequential model(nn::Linear(64 - narrower, 32 - narrower), nn::ReLU(),
                               nn::Linear(32 - narrower, 10));
    return training(model, randn({batch, 64 - narrower}), randint(0, 10, {batch}).to(DType::i32));
  };
  rows.push_back({"mlp_sgd", {{"m4", 0.022}}, 0, std::bind_front(mlp, 1)});
  rows.push_back({"mlp_batch", {{"m4", 0.11}}, 0, std::bind_front(mlp, 8)});
  return rows;
}

/// Prints a line for each core, and tells whether all is within its limits.
bool count_row(const Row& row, const std::vector<std::string>& cores, const std::string& level,
               bool with_odd) {
  constexpr double most_for_odd_widths = 1.35;
  const auto board_for = [&](int64_t narrower) {
    manual_seed(1);
    return Board({row.make(narrower)},
                 std::filesystem::path(SPOOL_BOARD_FOLDER) / (row.name + (narrower > 0 ? "_odd" : "")));
  };
  const auto cost_of = [](const Measured& measured, const Board& board) {
    return static_cast<double>(measured.instructions) / static_cast<double>(board.report.multiply_adds);
  };
  const Board board = board_for(0);
  const std::optional<Board> odd = with_odd ? std::optional(board_for(1)) : std::nullopt;
  const ExportReport& report = board.report;
  bool holds = true;
  for (const std::string& core : cores) {
    Measured measured = board.run({core, level})[0];
    const double millions = static_cast<double>(measured.instructions) / 1e6;
    const bool has_limits = level == "-O2" && row.limits.contains(core);
    if (has_limits && millions > row.limits.at(core))
      measured.complaint += fmt::format("the limit is {}. ", row.limits.at(core));
    if (row.most_state_bytes > 0 && report.state_bytes > row.most_state_bytes)
      measured.complaint += fmt::format("the state's limit is {}. ", row.most_state_bytes);
    std::string ratio;
    if (odd) {
      const Measured narrower = odd->run({core, level})[0];
      const double times = cost_of(narrower, *odd) / cost_of(measured, board);
      ratio = fmt::format("{:.2f}", times);
      measured.complaint += narrower.complaint;
      if (has_limits && times > most_for_odd_widths) measured.complaint += "odd widths cost too much. ";
    }
    fmt::print("| {} | {} | {:.4g} | {:.2f} | {} | {} | {} / {} | {} / {} | {}\n", row.name, core, millions,
               cost_of(measured, board), ratio, report.state_bytes, measured.stack_bytes, report.stack_bytes,
               measured.flash_bytes, report.flash_bytes, measured.complaint);
    std::fflush(stdout);
    holds &= measured.complaint.empty();
  }
  return holds;
}

int count_rows(const std::vector<std::string>& arguments) {
  const std::vector<Row> known = all_rows();
  std::vector<Row> rows;
  std::vector<std::string> cores;
  std::string level = "-O2";
  bool with_odd = false;
  for (const std::string& argument : arguments) {
    if (const auto row = std::ranges::find(known, argument, &Row::name); row != known.end()) {
      rows.push_back(*row);
    } else if (argument == "m0" || argument == "m4" || argument == "m55") {
      cores.push_back(argument);
    } else if (argument == "Os" || argument == "O1" || argument == "O2" || argument == "O3") {
      level = "-" + argument;
    } else if (argument == "odd") {
      with_odd = true;
    } else {
      throw Error("bench/cortex_m.cpp has no row, core or level " + argument);
    }
  }
  if (cores.empty()) cores = {"m4", "m55"};

  bool holds = true;
  std::puts(
      "| row | core | million instructions | for a multiply-add | odd widths | state | stack / bound | "
      "flash / estimate |\n|---|---|---|---|---|---|---|---|");
  for (const Row& row : rows.empty() ? known : rows) holds &= count_row(row, cores, level, with_odd);
  return holds ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  return bench::count_rows({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
