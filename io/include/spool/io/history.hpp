// The history of a fit() as a table and as a picture.
#pragma once
#include <spool/nn/fit.hpp>

namespace spool::io {

/// A column "epoch", from 1, and one for each series.
void save_history_csv(const std::string& path, const History& history);

/// One panel for each series, together with its "val_" twin. A learning rate that never changes is left out.
void save_history_svg(const std::string& path, const History& history, const std::string& title = {});

/// An empty path is not written.
struct HistoryFiles {
  std::string csv = {};    ///< The path of the table, or empty for none.
  std::string svg = {};    ///< The path of the plot, or empty for none.
  std::string title = {};  ///< Of the plot.
};

/// For fit(). Writes the files after an epoch, at most once a second, and at the end.
Callback history_files(const HistoryFiles& files);

}  // namespace spool::io
