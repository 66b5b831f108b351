// The usual ops as members of Tensor. Those of the rarer ones stand beside their functions.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/fail.hpp"

namespace spool {

Tensor Tensor::operator[](int64_t i) const { return select(0, i); }

Tensor Tensor::t() const {
  if (dim() > 2) detail::fail("t", "needs at most 2 dims, got shape {}; use transpose()", shape());
  return transpose(0, -1);
}

Tensor Tensor::neg() const { return spool::neg(*this); }
Tensor Tensor::abs() const { return spool::abs(*this); }
Tensor Tensor::sign() const { return spool::sign(*this); }
Tensor Tensor::floor() const { return spool::floor(*this); }
Tensor Tensor::ceil() const { return spool::ceil(*this); }
Tensor Tensor::round() const { return spool::round(*this); }
Tensor Tensor::square() const { return spool::square(*this); }
Tensor Tensor::reciprocal() const { return spool::reciprocal(*this); }
Tensor Tensor::sqrt() const { return spool::sqrt(*this); }
Tensor Tensor::rsqrt() const { return spool::rsqrt(*this); }
Tensor Tensor::exp() const { return spool::exp(*this); }
Tensor Tensor::expm1() const { return spool::expm1(*this); }
Tensor Tensor::log() const { return spool::log(*this); }
Tensor Tensor::log1p() const { return spool::log1p(*this); }
Tensor Tensor::sin() const { return spool::sin(*this); }
Tensor Tensor::cos() const { return spool::cos(*this); }
Tensor Tensor::tanh() const { return spool::tanh(*this); }
Tensor Tensor::sigmoid() const { return spool::sigmoid(*this); }
Tensor Tensor::erf() const { return spool::erf(*this); }
Tensor Tensor::relu() const { return spool::relu(*this); }
Tensor Tensor::isnan() const { return spool::isnan(*this); }
Tensor Tensor::isinf() const { return spool::isinf(*this); }
Tensor Tensor::isfinite() const { return spool::isfinite(*this); }
Tensor Tensor::logical_not() const { return spool::logical_not(*this); }
Tensor Tensor::softmax(int64_t dim) const { return spool::softmax(*this, dim); }
Tensor Tensor::log_softmax(int64_t dim) const { return spool::log_softmax(*this, dim); }

Tensor Tensor::add(const Tensor& other, Number alpha) const { return spool::add(*this, other, alpha); }
Tensor Tensor::add(Number other) const { return spool::add(*this, other); }
Tensor Tensor::sub(const Tensor& other, Number alpha) const { return spool::sub(*this, other, alpha); }
Tensor Tensor::sub(Number other) const { return spool::sub(*this, other); }
Tensor Tensor::mul(const Tensor& other) const { return spool::mul(*this, other); }
Tensor Tensor::mul(Number other) const { return spool::mul(*this, other); }
Tensor Tensor::div(const Tensor& other) const { return spool::div(*this, other); }
Tensor Tensor::div(Number other) const { return spool::div(*this, other); }
Tensor Tensor::pow(const Tensor& other) const { return spool::pow(*this, other); }
Tensor Tensor::pow(Number other) const { return spool::pow(*this, other); }
Tensor Tensor::eq(const Tensor& other) const { return spool::eq(*this, other); }
Tensor Tensor::eq(Number other) const { return spool::eq(*this, other); }
Tensor Tensor::ne(const Tensor& other) const { return spool::ne(*this, other); }
Tensor Tensor::ne(Number other) const { return spool::ne(*this, other); }
Tensor Tensor::add_(const Tensor& other, Number alpha) const { return spool::add_(*this, other, alpha); }
Tensor Tensor::add_(Number other) const { return spool::add_(*this, other); }
Tensor Tensor::sub_(const Tensor& other, Number alpha) const { return spool::sub_(*this, other, alpha); }
Tensor Tensor::sub_(Number other) const { return spool::sub_(*this, other); }
Tensor Tensor::mul_(const Tensor& other) const { return spool::mul_(*this, other); }
Tensor Tensor::mul_(Number other) const { return spool::mul_(*this, other); }
Tensor Tensor::div_(const Tensor& other) const { return spool::div_(*this, other); }
Tensor Tensor::div_(Number other) const { return spool::div_(*this, other); }
Tensor Tensor::clamp(Number low, Number high) const { return spool::clamp(*this, low, high); }
Tensor Tensor::clamp(const Tensor& low, const Tensor& high) const { return spool::clamp(*this, low, high); }
Tensor Tensor::clamp_min(Number low) const { return spool::clamp_min(*this, low); }
Tensor Tensor::clamp_max(Number high) const { return spool::clamp_max(*this, high); }
Tensor Tensor::clamp_(Number low, Number high) const { return spool::clamp_(*this, low, high); }
Tensor Tensor::relu_() const { return spool::relu_(*this); }
Tensor Tensor::masked_fill(const Tensor& mask, Number value) const {
  return spool::masked_fill(*this, mask, value);
}
Tensor Tensor::masked_fill_(const Tensor& mask, Number value) const {
  return spool::masked_fill_(*this, mask, value);
}
Tensor Tensor::uniform_(double low, double high) const { return spool::uniform_(*this, low, high); }
Tensor Tensor::normal_(double mean, double std) const { return spool::normal_(*this, mean, std); }
Tensor Tensor::matmul(const Tensor& other) const { return spool::matmul(*this, other); }
Tensor Tensor::dot(const Tensor& other) const { return spool::dot(*this, other); }
Tensor Tensor::outer(const Tensor& other) const { return spool::outer(*this, other); }

Tensor Tensor::sum() const { return spool::sum(*this); }
Tensor Tensor::sum(const DimList& dims, bool keepdim) const { return spool::sum(*this, dims, keepdim); }
Tensor Tensor::mean() const { return spool::mean(*this); }
Tensor Tensor::mean(const DimList& dims, bool keepdim) const { return spool::mean(*this, dims, keepdim); }
Tensor Tensor::amax(const DimList& dims, bool keepdim) const { return spool::amax(*this, dims, keepdim); }
Tensor Tensor::amin(const DimList& dims, bool keepdim) const { return spool::amin(*this, dims, keepdim); }
Tensor Tensor::any(const DimList& dims, bool keepdim) const { return spool::any(*this, dims, keepdim); }
Tensor Tensor::all(const DimList& dims, bool keepdim) const { return spool::all(*this, dims, keepdim); }
Tensor Tensor::logsumexp(const DimList& dims, bool keepdim) const {
  return spool::logsumexp(*this, dims, keepdim);
}
Tensor Tensor::norm(double p, const DimList& dims, bool keepdim) const {
  return spool::norm(*this, p, dims, keepdim);
}
Tensor Tensor::var(const DimList& dims) const { return spool::var(*this, dims); }
Tensor Tensor::var(const DimList& dims, VarianceOptions options) const {
  return spool::var(*this, dims, options);
}
Tensor Tensor::std(const DimList& dims) const { return spool::stddev(*this, dims); }
Tensor Tensor::std(const DimList& dims, VarianceOptions options) const {
  return spool::stddev(*this, dims, options);
}
Tensor Tensor::cumsum(int64_t dim) const { return spool::cumsum(*this, dim); }
Tensor Tensor::max() const { return spool::max(*this); }
ValuesAndIndices Tensor::max(int64_t dim, bool keepdim) const { return spool::max(*this, dim, keepdim); }
Tensor Tensor::min() const { return spool::min(*this); }
ValuesAndIndices Tensor::min(int64_t dim, bool keepdim) const { return spool::min(*this, dim, keepdim); }
Tensor Tensor::argmax() const { return spool::argmax(*this); }
Tensor Tensor::argmax(int64_t dim, bool keepdim) const { return spool::argmax(*this, dim, keepdim); }
Tensor Tensor::argmin() const { return spool::argmin(*this); }
Tensor Tensor::argmin(int64_t dim, bool keepdim) const { return spool::argmin(*this, dim, keepdim); }
ValuesAndIndices Tensor::sort(int64_t dim, bool descending) const {
  return spool::sort(*this, dim, descending);
}
Tensor Tensor::argsort(int64_t dim, bool descending) const { return spool::argsort(*this, dim, descending); }
ValuesAndIndices Tensor::topk(int64_t k, int64_t dim, bool largest) const {
  return spool::topk(*this, k, dim, largest);
}

Tensor Tensor::reshape(const Shape& shape) const { return spool::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return spool::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::squeeze() const { return spool::squeeze(*this); }
Tensor Tensor::squeeze(int64_t dim) const { return spool::squeeze(*this, dim); }
Tensor Tensor::unsqueeze(int64_t dim) const { return spool::unsqueeze(*this, dim); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const { return spool::transpose(*this, dim0, dim1); }
Tensor Tensor::permute(const Shape& dims) const { return spool::permute(*this, dims); }
Tensor Tensor::expand(const Shape& shape) const { return spool::expand(*this, shape); }
Tensor Tensor::select(int64_t dim, int64_t index) const { return spool::select(*this, dim, index); }
Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  return spool::slice(*this, dim, start, end, step);
}
std::vector<Tensor> Tensor::split(int64_t size, int64_t dim) const { return spool::split(*this, size, dim); }
std::vector<Tensor> Tensor::split(const std::vector<int64_t>& sizes, int64_t dim) const {
  return spool::split(*this, sizes, dim);
}
std::vector<Tensor> Tensor::split(std::initializer_list<int64_t> sizes, int64_t dim) const {
  return spool::split(*this, sizes, dim);
}
std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  return spool::chunk(*this, chunks, dim);
}
std::vector<Tensor> Tensor::unbind(int64_t dim) const { return spool::unbind(*this, dim); }
Tensor Tensor::tril(int64_t diagonal) const { return spool::tril(*this, diagonal); }
Tensor Tensor::triu(int64_t diagonal) const { return spool::triu(*this, diagonal); }
Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return spool::index_select(*this, dim, index);
}
Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const {
  return spool::scatter_add(*this, dim, index, source);
}

}  // namespace spool
