// From a table and its encoding to tensors.
#include <spool/io/csv.hpp>

#include <algorithm>
#include <cstdio>
#include <unordered_map>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "io/src/csv/csv_date.hpp"
#include "io/src/csv/csv_encoding.hpp"
#include "io/src/csv/csv_number.hpp"
#include "io/src/text.hpp"

namespace spool::detail {
namespace {

constexpr int64_t no_class = -100;
/// From here on, an f32 cannot hold every whole number.
constexpr float first_gap_in_f32 = 1 << 24;

/// Turns one column's cells into numbers, and counts those that it cannot.
class ColumnReader {
 public:
  ColumnReader(const CsvTable& table, const io::CsvColumn& column, size_t source, char decimal)
      : table_(table), column_(column), source_(source), decimal_(decimal) {
    for (const std::string& category : column.categories) {
      const auto index = static_cast<int64_t>(&category - column.categories.data());
      exact_.emplace(category, index);
      if (!table.options.encoding) continue;
      const auto [entry, is_new] = by_folded_.emplace(folded(category), index);
      if (!is_new) entry->second = no_class;
    }
  }

  /// NaN for a missing cell. `known` is the row of the plan's values.
  float number(const std::vector<std::string_view>& cells, const float* known, int64_t line) {
    const float value = std::isfinite(known[source_]) ? known[source_] : read(cells[source_], line);
    if (std::abs(value) >= first_gap_in_f32 && rounding_.empty()) see_rounding(cells[source_], value, line);
    sum_ += std::isnan(value) ? 0 : value;
    return value;
  }

  /// NaN for a missing cell.
  double days(const std::vector<std::string_view>& cells, int64_t line) {
    const std::string_view cell = cells[source_];
    if (is_missing(cell)) return NAN;
    const double days = read_date(cell);
    if (std::isnan(days)) {
      table_.refuse(
          line, source_,
          fmt::format("{} is not a date written as YYYY-MM-DD, the one spelling in which day and month "
                      "cannot be mixed up; write it so, or list it in the missing option",
                      excerpt(cell)));
    }
    sum_ += days;
    return days;
  }

  /// no_class for a missing cell, and for one that the encoding does not know.
  int64_t category(const std::vector<std::string_view>& cells, int64_t line) {
    const std::string_view cell = cells[source_];
    if (is_missing(cell)) return no_class;
    if (const auto found = exact_.find(cell); found != exact_.end()) return found->second;
    const auto found = by_folded_.find(folded(cell));
    if (found != by_folded_.end() && found->second != no_class) return found->second;
    if (unknown_++ == 0) first_unknown_ = fmt::format("{} on line {}", excerpt(cell), line);
    return no_class;
  }

  int64_t missing() const { return missing_; }
  double mean(int64_t rows) const {
    return sum_ / static_cast<double>(std::max<int64_t>(rows - missing_, 1));
  }
  void note_losses(std::vector<std::string>& notes) const {
    if (!rounding_.empty()) notes.push_back(rounding_);
    if (unknown_ == 0) return;
    notes.push_back(fmt::format("took {} in {} as missing, the first being {}",
                                counted(unknown_, "unknown value"), excerpt(column_.name), first_unknown_));
  }

 private:
  float read(std::string_view cell, int64_t line) {
    if (is_missing(cell)) return NAN;
    const double value = read_number(cell).with(decimal_);
    if (!std::isfinite(static_cast<float>(value))) {
      table_.refuse(line, source_,
                    fmt::format("{} is not finite in f32; correct it, or list it in the missing option",
                                excerpt(cell)));
    }
    return static_cast<float>(value);
  }

  /// Codes and timestamps that differ only in their last digits would become the same.
  void see_rounding(std::string_view cell, float value, int64_t line) {
    if (cell.find_first_of("eE") != std::string_view::npos || read_number(cell).with(decimal_) == value)
      return;
    rounding_ = fmt::format("{} has more digits than an f32: {} on line {} became {:.0f}",
                            excerpt(column_.name), excerpt(cell), line, value);
  }

  bool is_missing(std::string_view cell) { return table_.is_missing(cell) && ++missing_ > 0; }

  const CsvTable& table_;
  const io::CsvColumn& column_;
  size_t source_;
  char decimal_;
  std::unordered_map<std::string_view, int64_t> exact_;
  std::unordered_map<std::string, int64_t> by_folded_;
  double sum_ = 0;
  int64_t missing_ = 0;
  int64_t unknown_ = 0;
  std::string first_unknown_;
  std::string rounding_;
};

class TensorFiller {
 public:
  TensorFiller(CsvTable& table, CsvPlan& plan) : table_(table), plan_(plan), rows_(std::ssize(plan.rows)) {
    for (size_t i = 0; i < plan.sources.size(); ++i) {
      readers_.emplace_back(table, plan.encoding.columns[i], plan.sources[i], plan.decimal);
      width_ += plan.encoding.columns[i].feature_count();
    }
    data_.features = allocate_for(table.path, {rows_, width_}, DType::f32);
    if (!plan.target_source) return;
    target_.emplace(table, *plan.encoding.target, *plan.target_source, plan.decimal);
    data_.labels =
        allocate_for(table.path, {rows_}, plan.encoding.target->is_text() ? DType::i64 : DType::f32);
  }

  io::CsvData fill() && {
    std::vector<std::string_view> cells(table_.width());
    data_.lines.reserve(plan_.rows.size());
    for (const CsvRow& row : plan_.rows) {
      CellCursor walk = table_.cursor(row);
      for (std::string_view& cell : cells) cell = walk.next();
      fill_row(cells, std::ssize(data_.lines), row.line);
      data_.lines.push_back(row.line);
    }
    fill_missing();
    finish_labels();
    data_.encoding = std::move(plan_.encoding);
    data_.notes = std::move(table_.notes);
    return std::move(data_);
  }

 private:
  template <class T>
  static T* values(const Tensor& tensor) {
    return reinterpret_cast<T*>(impl(tensor).data());
  }

  void fill_row(const std::vector<std::string_view>& cells, int64_t row, int64_t line) {
    float* out = values<float>(data_.features) + row * width_;
    const float* known = &plan_.values[static_cast<size_t>(row) * cells.size()];
    for (size_t i = 0; i < readers_.size(); ++i) {
      const io::CsvColumn& column = plan_.encoding.columns[i];
      if (column.is_date) {
        write_date_features(readers_[i].days(cells, line), out);
      } else if (column.is_text()) {
        std::fill_n(out, column.categories.size(), 0.0F);
        if (const int64_t category = readers_[i].category(cells, line); category != no_class)
          out[category] = 1;
      } else {
        *out = readers_[i].number(cells, known, line);
      }
      out += column.feature_count();
    }
    if (!target_) return;
    if (plan_.encoding.target->is_text()) {
      values<int64_t>(data_.labels)[row] = target_->category(cells, line);
    } else {
      values<float>(data_.labels)[row] = target_->number(cells, known, line);
    }
  }

  void fill_missing() {
    std::string counts;
    std::vector<std::pair<int64_t, float>> fills;
    int64_t feature = 0;
    for (size_t i = 0; i < readers_.size(); feature += plan_.encoding.columns[i++].feature_count()) {
      io::CsvColumn& column = plan_.encoding.columns[i];
      if (!column.is_text() && !table_.options.encoding) column.mean = readers_[i].mean(rows_);
      readers_[i].note_losses(table_.notes);
      if (readers_[i].missing() == 0) continue;
      data_.missing_cells += readers_[i].missing();
      counts +=
          fmt::format("{}{} in {}", counts.empty() ? "" : ", ", readers_[i].missing(), excerpt(column.name));
      if (!column.is_text()) fills.emplace_back(feature, static_cast<float>(column.mean));
    }
    if (data_.missing_cells == 0) return;
    table_.notes.push_back(fmt::format("{} (a number becomes its column's mean, a text no category): {}",
                                       counted(data_.missing_cells, "missing cell"), counts));
    for (int64_t row = 0; row < rows_; ++row) {
      float* out = values<float>(data_.features) + row * width_;
      for (const auto& [at, mean] : fills) out[at] = std::isnan(out[at]) ? mean : out[at];
    }
  }

  void finish_labels() {
    if (!target_) return;
    if (!plan_.encoding.target->is_text() && !table_.options.encoding)
      plan_.encoding.target->mean = target_->mean(rows_);
    target_->note_losses(table_.notes);
    if (target_->missing() == rows_) {
      data_.labels = {};
    } else if (target_->missing() > 0) {
      table_.notes.push_back(fmt::format("the target is missing in {}", counted(target_->missing(), "row")));
    }
  }

  CsvTable& table_;
  CsvPlan& plan_;
  int64_t rows_;
  int64_t width_ = 0;
  std::vector<ColumnReader> readers_;
  std::optional<ColumnReader> target_;
  io::CsvData data_;
};

void check_options(const std::string& path, const io::CsvOptions& options) {
  if (options.decimal && *options.decimal != '.' && *options.decimal != ',') {
    fail(path, "the decimal mark must be '.' or ',', got {}", excerpt({&*options.decimal, 1}));
  }
  if (options.delimiter &&
      std::string_view("\"\r\n\0", 4).find(*options.delimiter) != std::string_view::npos) {
    fail(path, "{} cannot be the delimiter", excerpt({&*options.delimiter, 1}));
  }
  if (options.skip_lines.value_or(0) < 0)
    fail(path, "skip_lines must not be negative, got {}", *options.skip_lines);
}

}  // namespace
}  // namespace spool::detail

spool::io::CsvData spool::io::load_csv(const std::string& path, const CsvOptions& options) {
  using namespace detail;
  check_options(path, options);
  CsvData data = within_memory(path, [&] {
    CsvTable table(path, options);
    CsvPlan plan = options.encoding ? match_encoding(table, *options.encoding) : learn_encoding(table);
    return TensorFiller(table, plan).fill();
  });
  if (!options.quiet) {
    for (const std::string& note : data.notes)
      std::fputs(fmt::format("{}: {}\n", path, note).c_str(), stderr);
  }
  return data;
}
