#include "tests/table/table.hpp"

#include <spool/core/from_memory.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>

#include "tests/support/sequence.hpp"

namespace spool::test {
namespace {

std::vector<std::vector<Row> (*)()>& families() {
  static std::vector<std::vector<Row> (*)()> all;
  return all;
}

/// One value from each of `count` equal parts of the range, shuffled: no two are close, so no finite
/// difference steps over a tie.
std::vector<double> spread_out(const Input& input, Sequence& sequence) {
  std::vector<double> values(static_cast<size_t>(input.shape.numel()));
  for (size_t i = 0; i < values.size(); ++i) {
    const double place =
        (static_cast<double>(i) + 0.1 + 0.8 * sequence.fraction()) / static_cast<double>(values.size());
    values[i] = static_cast<float>(input.low + place * (input.high - input.low));
    std::swap(values[i], values[static_cast<size_t>(sequence.below(static_cast<int64_t>(i) + 1))]);
  }
  return values;
}

std::vector<double> whole_numbers(const Input& input, Sequence& sequence) {
  std::vector<double> values(static_cast<size_t>(input.shape.numel()));
  for (double& value : values) value = std::floor(input.low + sequence.fraction() * (input.high - input.low));
  return values;
}

}  // namespace

Rows::Rows(std::vector<Row> (*make)()) { families().push_back(make); }

const std::vector<Row>& table() {
  static const std::vector<Row> rows = [] {
    const char* wanted = std::getenv("SPOOL_ROWS");
    std::vector<Row> all;
    for (const auto make : families()) {
      for (Row& row : make()) {
        if (wanted == nullptr || row.name.find(wanted) != std::string::npos) all.push_back(std::move(row));
      }
    }
    if (wanted != nullptr && all.empty())
      throw std::invalid_argument(std::string("SPOOL_ROWS: no row's name contains '") + wanted + "'");
    return all;
  }();
  return rows;
}

Tensors draw(const std::vector<Input>& inputs, DType floating, uint64_t seed) {
  Sequence sequence(seed);
  Tensors tensors;
  for (const Input& input : inputs) {
    const std::vector<double> values = !input.values.empty()      ? input.values
                                       : is_floating(input.dtype) ? spread_out(input, sequence)
                                                                  : whole_numbers(input, sequence);
    tensors.push_back(tensor(values, input.shape).to(input.dtype == DType::f32 ? floating : input.dtype));
  }
  return tensors;
}

}  // namespace spool::test
