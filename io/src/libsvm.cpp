#include <spool/core/from_memory.hpp>
#include <spool/io/libsvm.hpp>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "io/src/real_chars.hpp"
#include "io/src/text.hpp"

namespace spool::detail {
namespace {

constexpr int64_t largest_index = int64_t{1} << 32;

class LibsvmReader {
 public:
  LibsvmReader(const std::string& path, const io::LibsvmOptions& options) : path_(path), options_(options) {
    if (options.base && *options.base != 0 && *options.base != 1) {
      fail(path, "the base must be 0 or 1, got {}", *options.base);
    }
    if (options.width && (*options.width < 0 || *options.width > largest_index)) {
      fail(path, "the width must be from 0 to 2^32, got {}", *options.width);
    }
  }

  void read(std::string_view text) {
    const auto entries = static_cast<size_t>(std::count(text.begin(), text.end(), ':'));
    indices_.reserve(entries);
    values_.reserve(entries);
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      line_start_ = at_ = line.data();
      end_ = at_ + std::min(line.find('#'), line.size());
      ++line_;
      if (next_token()) read_row();
    }
  }

  io::LibsvmData finish() {
    if (labels_.empty()) fail(path_, "holds no rows");
    io::LibsvmData data{.base = options_.base.value_or(has_index_zero_ ? 0 : 1)};
    const int64_t width = options_.width.value_or(std::max<int64_t>(highest_.index + 1 - data.base, 0));
    if (highest_.index - data.base >= width && !options_.drop_extra) {
      fail(path_,
           "line {}, column {}: index {} is beyond the width of {} with base {}; widen it, or set drop_extra",
           highest_.line, highest_.column, highest_.index, width, data.base);
    }
    data.dropped = to_columns(data.base, width);
    data.features =
        make_sparse(Layout::csr, {std::ssize(labels_), width},
                    {.extent = tensor(row_ptr_), .indices = tensor(indices_), .values = tensor(values_)});
    data.labels = tensor(labels_);
    if (!query_ids_.empty()) data.query_ids = tensor(query_ids_);
    return data;
  }

 private:
  static bool is_space(char character) { return character == ' ' || character == '\t'; }
  bool at_token_end() const { return at_ == end_ || is_space(*at_); }
  bool next_token() {
    while (at_ != end_ && is_space(*at_)) ++at_;
    token_ = at_;
    return at_ != end_;
  }

  [[noreturn]] void refuse(std::string_view rule) const {
    fail(path_, "line {}, column {}: {} {}", line_, token_ - line_start_ + 1,
         excerpt({token_, std::find_if(token_, end_, is_space)}), rule);
  }

  template <class T>
  bool parse(T& value) {
    if (end_ - at_ > 1 && at_[0] == '+' && at_[1] != '-') ++at_;
    const auto [end, error] = from_chars(at_, end_, value);
    at_ = end;
    return error == std::errc{};
  }

  float read_value(std::string_view complaint) {
    double value = 0;
    if (!parse(value) || !at_token_end()) refuse(complaint);
    if (!std::isfinite(static_cast<float>(value))) refuse("is not finite in f32");
    return static_cast<float>(value);
  }

  void read_row() {
    labels_.push_back(read_value("is not a label: a row starts with one number"));
    const bool has_query = next_token() && std::string_view(at_, end_).starts_with("qid:");
    if (has_query) {
      at_ += 4;
      if (!parse(query_ids_.emplace_back()) || !at_token_end()) refuse("is not qid:NUMBER");
    }
    if (query_ids_.size() != (has_query ? labels_.size() : 0)) {
      fail(path_, "line {}: some rows have a qid and some have none", line_);
    }
    bool ascending = true;
    for (int64_t previous = -1; next_token(); previous = indices_.back()) {
      read_entry();
      ascending = ascending && indices_.back() > previous;
    }
    if (!ascending) sort_last_row();
    row_ptr_.push_back(std::ssize(indices_));
  }

  void read_entry() {
    constexpr std::string_view complaint = "is not INDEX:VALUE";
    int64_t index = 0;
    if (!parse(index) || at_ == end_ || *at_++ != ':') refuse(complaint);
    if (index < options_.base.value_or(0))
      refuse(fmt::format("has an index below {}", options_.base.value_or(0)));
    if (index > largest_index) refuse("has an index above the limit of 2^32");
    if (index > highest_.index) highest_ = {index, line_, token_ - line_start_ + 1};
    has_index_zero_ = has_index_zero_ || index == 0;
    values_.push_back(read_value(complaint));
    indices_.push_back(index);
  }

  void sort_last_row() {
    const auto first = static_cast<size_t>(row_ptr_.back());
    std::vector<std::pair<int64_t, float>> entries;
    for (size_t i = first; i < indices_.size(); ++i) entries.emplace_back(indices_[i], values_[i]);
    std::sort(entries.begin(), entries.end());
    for (size_t i = first; i < indices_.size(); ++i) {
      std::tie(indices_[i], values_[i]) = entries[i - first];
      if (i > first && indices_[i] == indices_[i - 1])
        fail(path_, "line {}: index {} appears twice", line_, indices_[i]);
    }
  }

  /// Counts the indices from 0, and drops those beyond the width. Returns how many those were.
  int64_t to_columns(int base, int64_t width) {
    size_t kept = 0;
    size_t next = 0;
    for (int64_t& row_end : row_ptr_) {
      for (; next < static_cast<size_t>(row_end); ++next) {
        if (indices_[next] - base >= width) continue;
        indices_[kept] = indices_[next] - base;
        values_[kept++] = values_[next];
      }
      row_end = static_cast<int64_t>(kept);
    }
    indices_.resize(kept);
    values_.resize(kept);
    return static_cast<int64_t>(next - kept);
  }

  const std::string& path_;
  const io::LibsvmOptions& options_;
  int64_t line_ = 0;
  const char* line_start_ = nullptr;
  const char* token_ = nullptr;
  const char* at_ = nullptr;
  const char* end_ = nullptr;  ///< Of the line, without its comment.

  std::vector<int64_t> row_ptr_{0};
  std::vector<int64_t> indices_;
  std::vector<float> values_;
  std::vector<float> labels_;
  std::vector<int64_t> query_ids_;
  bool has_index_zero_ = false;
  struct {
    int64_t index = -1;
    int64_t line = 0;
    int64_t column = 0;
  } highest_;
};

}  // namespace
}  // namespace spool::detail

spool::io::LibsvmData spool::io::load_libsvm(const std::string& path, const LibsvmOptions& options) {
  return detail::within_memory(path, [&] {
    detail::LibsvmReader reader(path, options);
    reader.read(detail::read_text(path, "UTF-8"));
    return reader.finish();
  });
}
