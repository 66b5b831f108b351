#include <spool/core/shape.hpp>

#include <ostream>

#include "core/internal/fail.hpp"

namespace spool {

void Shape::refuse_rank(size_t rank) {
  detail::fail("shape", "rank {} is over the limit of {}", rank, max_rank);
}

Shape Shape::inserted(int64_t dim, int64_t size) const {
  Shape longer = *this;
  longer.push_back(size);
  for (int64_t d = rank_; d > dim; --d) std::swap(longer[d], longer[d - 1]);
  return longer;
}

Shape Shape::erased(int64_t dim) const {
  Shape shorter;
  for (int64_t d = 0; d < rank_; ++d) {
    if (d != dim) shorter.push_back(sizes_[d]);
  }
  return shorter;
}

Shape Shape::replaced(int64_t dim, int64_t size) const {
  Shape changed = *this;
  changed[dim] = size;
  return changed;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (int64_t dim = 0; dim < shape.rank(); ++dim)
    text += fmt::format("{}{}", dim > 0 ? ", " : "", shape[dim]);
  return text + "]";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace spool
