#include <spool/io/csv.hpp>
#include <spool/io/history.hpp>

#include <chrono>

#include "io/internal/file.hpp"
#include "io/src/plot.hpp"

namespace spool::io {
namespace {

void require_equal_lengths(const std::string& path, const History& history) {
  for (const Series& series : history.series) {
    if (std::ssize(series.values) == history.epochs()) continue;
    detail::fail(path, "the series {} has {} values, but the first has {}", detail::excerpt(series.name),
                 series.values.size(), history.epochs());
  }
}

const Series* find(const History& history, const std::string& name) {
  for (const Series& series : history.series) {
    if (series.name == name) return &series;
  }
  return nullptr;
}

}  // namespace

void save_history_csv(const std::string& path, const History& history) {
  require_equal_lengths(path, history);
  std::vector<std::vector<std::string>> rows(static_cast<size_t>(history.epochs()) + 1);
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row].push_back(row == 0 ? "epoch" : std::to_string(row));
    for (const Series& series : history.series) {
      rows[row].push_back(row == 0 ? series.name : fmt::format("{}", series.values[row - 1]));
    }
  }
  save_csv(path, rows);
}

void save_history_svg(const std::string& path, const History& history, const std::string& title) {
  require_equal_lengths(path, history);
  std::vector<detail::Panel> panels;
  for (const Series& series : history.series) {
    const bool is_twin = series.name.starts_with("val_") && find(history, series.name.substr(4)) != nullptr;
    const bool is_fixed_rate =
        series.name == "lr" &&
        (series.values.empty() || series.values == std::vector(series.values.size(), series.values[0]));
    if (is_twin || is_fixed_rate) continue;
    panels.push_back({.title = series.name, .lines = {{"training", series.values}}});
    if (const Series* twin = find(history, "val_" + series.name))
      panels.back().lines.push_back({"validation", twin->values});
  }
  detail::write_file(path, detail::draw_panels(title, panels, history.best_epoch));
}

Callback history_files(const HistoryFiles& files) {
  const auto save = [files](FitRun& run) {
    if (!run.is_leader()) return;
    if (!files.csv.empty()) save_history_csv(files.csv, run.history());
    if (!files.svg.empty()) save_history_svg(files.svg, run.history(), files.title);
  };
  using Clock = std::chrono::steady_clock;
  const auto save_if_due = [save, due = Clock::time_point()](FitRun& run) mutable {
    if (Clock::now() < due) return;
    save(run);
    due = Clock::now() + std::chrono::seconds(1);
  };
  return {.on_epoch_end = save_if_due, .on_end = save};
}

}  // namespace spool::io
