#include "ops/internal/random.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/random.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/internal/parallel.hpp"
#include "core/internal/random_state.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"
#include "ops/random/kernels/random.hpp"

namespace spool::detail {
namespace {

/// Hands out the words behind a result's elements, one stretch at a time.
class Stream {
 public:
  Stream(const Call& call, int64_t words_per_element)
      : table(&kernels::random_kernels()),
        count_(call.out().numel),
        words_per_element_(words_per_element),
        workers_(workers_for(count_ * words_per_element)) {}

  /// Calls `use(words, first element, elements)`.
  template <class Use>
  void read(const int64_t* key, const Use& use) const {
    const uint64_t stream = table->threefry(static_cast<uint64_t>(key[0]), static_cast<uint64_t>(key[1]));
    const int64_t elements = 2 * stretch_blocks / words_per_element_;
    parallel_for(
        workers_, (count_ + elements - 1) / elements, [&](int64_t begin, int64_t end, int /*worker*/) {
          alignas(64) uint32_t words[2 * stretch_blocks];
          for (int64_t stretch = begin; stretch < end; ++stretch) {
            const int64_t count = std::min(elements, count_ - stretch * elements);
            table->blocks(stream, stretch * stretch_blocks, (count * words_per_element_ + 1) / 2, words);
            use(words, stretch * elements, count);
          }
        });
  }

  const kernels::RandomKernels* table;

 private:
  /// Their words, 2 KiB, wait on the stack.
  static constexpr int64_t stretch_blocks = 8 * kernels::RandomKernels::block_run;

  int64_t count_;
  int64_t words_per_element_;
  int workers_;
};

uint64_t block_at(const uint32_t* words, int64_t i) {
  return uint64_t{words[2 * i + 1]} << 32 | words[2 * i];
}

double unit_interval(uint64_t block) { return static_cast<double>(block >> 11) * 0x1p-53; }

void uniform_f64(const uint32_t* words, int64_t count, double* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = unit_interval(block_at(words, i));
}

void normal_f64(const uint32_t* words, int64_t count, double* out) {
  for (int64_t i = 0; i < count; i += 2) {
    const double radius = std::sqrt(-2 * std::log(unit_interval(block_at(words, i) | uint64_t{1} << 11)));
    const double angle = 2 * std::numbers::pi * unit_interval(block_at(words, i + 1));
    out[i] = radius * std::cos(angle);
    if (i + 1 < count) out[i + 1] = radius * std::sin(angle);
  }
}

void check_random(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<RandomAttrs>();
  results.add(attrs.shape, static_cast<DType>(attrs.dtype));
}

template <class T>
void choose_draw(const Call& call, Kernel& kernel, void (*transform)(const uint32_t*, int64_t, T*)) {
  kernel.set([transform, stream = Stream(call, sizeof(T) / 4)](const Buffers& b) {
    stream.read(b.in<int64_t>(0), [&](const uint32_t* words, int64_t first, int64_t count) {
      transform(words, count, b.out<T>() + first);
    });
  });
}

void choose_rand(const Call& call, Kernel& kernel) {
  if (call.out().dtype == DType::f64) return choose_draw(call, kernel, uniform_f64);
  choose_draw(call, kernel, kernels::random_kernels().uniform);
}

void choose_randn(const Call& call, Kernel& kernel) {
  if (call.out().dtype == DType::f64) return choose_draw(call, kernel, normal_f64);
  choose_draw(call, kernel, kernels::random_kernels().normal);
}

void choose_randint(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<RandomAttrs>();
  kernel.set([low = static_cast<uint64_t>(attrs.low), range = attrs.range,
              stream = Stream(call, 2)](const Buffers& b) {
    stream.read(b.in<int64_t>(0), [&](const uint32_t* words, int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) b.out<uint64_t>()[first + i] = low + block_at(words, i) % range;
    });
  });
}

void choose_dropout(const Call& call, Kernel& kernel) {
  const bool wide = call.out().dtype == DType::f64;
  kernel.set([wide, attrs = call.attrs.as<DropoutAttrs>(), stream = Stream(call, 1)](const Buffers& b) {
    stream.read(b.in<int64_t>(1), [&](const uint32_t* words, int64_t first, int64_t count) {
      if (!wide) {
        return stream.table->dropout(words, count, b.in<float>(0) + first,
                                     static_cast<int32_t>(attrs.threshold), static_cast<float>(attrs.scale),
                                     b.out<float>() + first);
      }
      const double factors[] = {0, attrs.scale};
      for (int64_t i = 0; i < count; ++i) {
        b.out<double>()[first + i] =
            b.in<double>(0)[first + i] * factors[words[i] >> 1 > attrs.threshold ? 1 : 0];
      }
    });
  });
}

void dropout_backward(Backward& b) { b.set(0, apply_op(dropout_op, {b.grad(), b.input(1)}, b.attrs())); }

/// Checks the shape first, so that a refused call uses up no key.
Tensor draw(const Op& op, Device device, const RandomAttrs& attrs) {
  if (std::ranges::any_of(attrs.shape, [](int64_t size) { return size < 0; })) {
    fail(op.name, "sizes must not be negative, got {}", attrs.shape);
  }
  return apply_op(op, {next_key().to(device)}, attrs);
}

/// In f32 for the half dtypes.
Tensor draw_reals(const Op& op, const Shape& shape, DType dtype, Device device) {
  require_floating(op.name, dtype);
  return draw(op, device, {shape, static_cast<int64_t>(is_half(dtype) ? DType::f32 : dtype)});
}

void check_overwritable(const char* who, const Tensor& x) {
  require_dense_floats(who, x);
  check_writable(who, x, {x});
}

/// The binary digits of a floating dtype.
int digits_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return 53;
    case DType::f16: return 11;
    case DType::bf16: return 8;
    default: return 24;
  }
}

bool counts_exactly_to(DType dtype, int64_t value) {
  if (!is_floating(dtype)) return holds(dtype, value);
  const int64_t limit = int64_t{1} << digits_of(dtype);
  return value >= -limit && value <= limit;
}

}  // namespace

DropoutAttrs dropout_attrs(double p) { return {std::llround(p * 0x1p31) - 1, p < 1 ? 1 / (1 - p) : 0}; }

constexpr Op rand_op{.name = "rand", .check = check_random, .choose = choose_rand};
constexpr Op randn_op{.name = "randn", .check = check_random, .choose = choose_randn};
constexpr Op randint_op{.name = "randint", .check = check_random, .choose = choose_randint};
constexpr Op dropout_op{.name = "dropout",
                        .check = check_like_input,
                        .choose = choose_dropout,
                        .backward = dropout_backward,
                        .saves_inputs = bits(1),
                        .any_length = true};

const OpRegistration random_ops{&rand_op, &randn_op, &randint_op, &dropout_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor rand(const Shape& shape, DType dtype, Device device) {
  Tensor values = draw_reals(rand_op, shape, dtype, device);
  if (!is_half(dtype)) return values;
  const int steps = 1 << digits_of(dtype);  // cut off, since rounding could reach 1
  return (floor(values * steps) / steps).to(dtype);
}

Tensor randn(const Shape& shape, DType dtype, Device device) {
  return draw_reals(randn_op, shape, dtype, device).to(dtype);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype, Device device) {
  if (low >= high) fail("randint", "low must be less than high, got {} and {}", low, high);
  if (!counts_exactly_to(dtype, low) || !counts_exactly_to(dtype, high - 1)) {
    fail("randint", "the integers from {} to {} do not fit dtype {}", low, high - 1, dtype);
  }
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return draw(randint_op, device, {shape, static_cast<int64_t>(DType::i64), low, range}).to(dtype);
}

Tensor rand_like(const Tensor& like) { return rand(like.shape(), like.dtype(), like.device()); }
Tensor randn_like(const Tensor& like) { return randn(like.shape(), like.dtype(), like.device()); }

Tensor randint_like(const Tensor& like, int64_t low, int64_t high) {
  return randint(low, high, like.shape(), like.dtype(), like.device());
}

Tensor uniform_(const Tensor& x, double low, double high) {
  check_overwritable("uniform_", x);
  if (!(low <= high) || !std::isfinite(rounded_to(x.dtype(), high - low))) {
    fail("uniform_", "needs a finite range with low <= high, got {} to {}", low, high);
  }
  const Tensor values =
      (draw_reals(rand_op, x.shape(), x.dtype(), x.device()) * (high - low) + low).to(x.dtype());
  return x.copy_(where(values < high, values, low));  // rounding may have reached `high`
}

Tensor normal_(const Tensor& x, double mean, double std) {
  check_overwritable("normal_", x);
  if (std < 0 || std::isnan(std)) fail("normal_", "std must be at least 0, got {}", std);
  return x.copy_(draw_reals(randn_op, x.shape(), x.dtype(), x.device()) * std + mean);
}

Tensor dropout(const Tensor& x, double p, bool training) {
  require_defined("dropout", x);
  if (p < 0 || p > 1 || std::isnan(p)) fail("dropout", "p must be between 0 and 1, got {}", p);
  if (!training || p == 0) return x;
  require_floating("dropout", x.dtype());
  if (x.is_sparse()) return sparse::with_values(x, dropout(sparse::values(x), p));
  return apply_op(dropout_op, {x, next_key().to(x.device())}, dropout_attrs(p));
}

}  // namespace spool
