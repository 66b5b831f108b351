// Seeded networks of the int8 ops with frozen weights, as the tuned kernels of exported C take them.
#pragma once
#include <spool/spool.hpp>

#include <cmath>

#include "core/internal/apply.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/quantize.hpp"
#include "tests/support/dice.hpp"

namespace spool::test {

/// A product, two more layers of any kind, and a last product. Scales keep the codes spread over their range.
class Int8Network {
 public:
  explicit Int8Network(Dice& dice) : dice_(dice) {
    input = codes({dice.roll(1, 4) == 1 ? 2 : 1, channels(), dice.roll(1, 7), dice.roll(1, 7)});
    if (dice.roll(0, 2) == 0) input = input.to(DType::f32) * 0.25;
    result = input;
    if (input.dtype() == DType::f32)
      add([q = quantization(0.5)](const Tensor& x) {
        return detail::apply_op(detail::quantize_by_op, {x, q});
      });
    add(convolution(false));
    for (int i = 0; i < 2; ++i) add(any_layer());
    if (dice.roll(0, 2) > 0) {
      add(convolution(true));
    } else {
      if (dice.roll(0, 2) > 0) add([](const Tensor& x) { return flatten(x, 1); });
      add(product({dice.roll(1, 9), result.size(-1)}, {1, 0, 1, 1, 1, 1, 1}, true));
    }
    const auto compiled = compile([layers = layers_](Tensor x) {
      for (const Layer& layer : *layers) x = layer(x);
      return x;
    });
    compiled.prepare(input);
    step = compiled;
  }

  Tensor input, result;
  CompiledStep step = compile([] {});

 private:
  using Layer = std::function<Tensor(const Tensor&)>;

  void add(const Layer& layer) {
    result = layer(result);
    layers_->push_back(layer);
  }
  int64_t channels() { return dice_.roll(0, 3) == 0 ? dice_.roll(15, 37) : dice_.roll(1, 9); }
  Tensor numbers(const Shape& shape, int64_t low, int64_t high) {
    std::vector<int64_t> all(static_cast<size_t>(shape.numel()));
    for (int64_t& number : all) number = dice_.roll(low, high);
    return tensor(all, shape);
  }
  Tensor codes(const Shape& shape) { return numbers(shape, -128, 127).to(DType::i8); }
  Tensor reals(int64_t count, int64_t low, int64_t high, double unit) {
    return numbers({count}, low, high).to(DType::f32) * unit;
  }
  /// `numbers`, and then the lowest and the highest code.
  Tensor with_bounds(std::vector<int64_t> numbers) {
    const bool is_narrow = dice_.roll(0, 2) == 0;
    numbers.insert(numbers.end(), {is_narrow ? -70 : -128, is_narrow ? 90 : 127});
    return tensor(numbers).to(DType::i32);
  }
  Tensor quantization(double scale) {
    return cat({full({1}, scale, DType::f32), with_bounds({dice_.roll(-30, 30)}).to(DType::f32)});
  }

  Layer product(const Shape& weight, const detail::ConvAttrs& conv, bool is_last) {
    using namespace detail;
    const int64_t filters = weight[0];
    const double gain = 1e-4 / std::sqrt(static_cast<double>(weight.erased(0).numel()));
    const bool is_conv = weight.rank() == 4, leaks = dice_.roll(0, 2) == 0;
    const auto applied = [](const Op& op, const std::vector<Tensor>& constants, const Attrs& attrs) -> Layer {
      return [&op, constants, attrs](const Tensor& x) {
        std::vector<Tensor> operands{x};
        operands.insert(operands.end(), constants.begin(), constants.end());
        return apply_op(op, operands, attrs);
      };
    };
    if (dice_.roll(0, 1) == 0) {
      const auto multipliers = [&](int64_t low) {
        return reals(filters, low, 200, gain * 0x1p32).to(DType::i32);
      };
      return applied(is_conv ? fixed_conv_op : fixed_linear_op,
                     {with_bounds({dice_.roll(-30, 30), dice_.roll(-30, 30)}), codes(weight), multipliers(50),
                      numbers({filters}, -3000, 3000).to(DType::i32), leaks ? multipliers(-100) : Tensor()},
                     is_conv ? Attrs(conv) : Attrs());
    }
    const bool is_clamped = dice_.roll(0, 1) == 0;
    return applied(is_conv ? int8_conv_op : int8_linear_op,
                   {quantization(0.037), codes(weight), reals(filters, 50, 200, gain),
                    dice_.roll(0, 3) > 0 ? reals(filters, -99, 99, 0.01) : Tensor(),
                    leaks ? reals(dice_.roll(0, 1) == 0 ? 1 : filters, -50, 99, 0.01) : Tensor(),
                    is_last && dice_.roll(0, 1) == 0 ? Tensor() : quantization(0.041)},
                   Int8Attrs{is_clamped ? -1.3 : -HUGE_VAL, is_clamped ? 2.9 : HUGE_VAL, conv});
  }

  /// Depthwise, grouped, pointwise or none of those.
  Layer convolution(bool is_last) {
    const int64_t kind = dice_.roll(0, 4), in = result.size(1);
    detail::ConvAttrs conv{1, 0, 1, kind == 0 ? in : 1, detail::plane_size(result), 1, 1};
    while (kind == 1 && conv.groups < in && in % ++conv.groups != 0) continue;
    for (const auto side : {&Size2d::height, &Size2d::width}) {
      if (kind != 2) {
        conv.window.*side = dice_.roll(1, 4);
        conv.stride.*side = dice_.roll(0, 2) / 2 + 1;
        conv.dilation.*side = dice_.roll(0, 3) / 3 + 1;
      }
      const int64_t reach = (conv.window.*side - 1) * conv.dilation.*side + 1;
      conv.padding.*side = reach / 2 + (kind != 2 && dice_.roll(0, 5) == 0 ? 1 : 0);
      conv.result.*side = (conv.image.*side + 2 * conv.padding.*side - reach) / conv.stride.*side + 1;
    }
    const int64_t filters = kind == 0 ? in : kind == 1 ? conv.groups * dice_.roll(1, 5) : channels();
    return product({filters, in / conv.groups, conv.window.height, conv.window.width}, conv, is_last);
  }

  Layer any_layer() {
    using namespace detail;
    const int64_t dim = dice_.roll(0, 3) / 3 + 1, size = result.size(dim), count = result.size(1);
    const Size2d image = plane_size(result), halved{(image.height + 1) / 2, (image.width + 1) / 2};
    const Layer mixed = product({count, count, 1, 1}, {1, 0, 1, 1, image, 1, image}, false);
    switch (dice_.roll(0, 9)) {
      case 0:
      case 1:
        return
            [mixed, settings = with_bounds({40'001, dice_.roll(-70'000, 70'000), 500'000})](const Tensor& x) {
              return apply_op(int8_add_op, {x, mixed(x), settings});
            };
      case 2:
        return [mixed, dim, table = codes({256})](const Tensor& x) {
          return cat({apply_op(map_codes_op, {x, table}), mixed(x)}, dim);
        };
      case 3:
        return [mode = dice_.roll(0, 2) == 0 ? PadMode::replicate : PadMode::constant](const Tensor& x) {
          return pad(x, {1, 2, 0, 1}, {.mode = mode, .value = mode == PadMode::constant ? -7 : 0});
        };
      case 4: return [dim, size](const Tensor& x) { return slice(x, dim, size / 3, size); };
      case 5: return [dim](const Tensor& x) { return transpose(x, dim, 3); };
      case 6: return [](const Tensor& x) { return max_pool2d(x, 3, {.stride = 2, .padding = 1}); };
      case 7: {
        const auto averaging = static_cast<Averaging>(dice_.roll(0, 2));
        const Windows windows = averaging == Averaging::adaptive ? Windows{1, 1, 0, 1} : Windows{3, 2, 1, 1};
        return [pool = PoolAttrs{windows, image, halved, averaging},
                settings = tensor(std::vector<int64_t>{dice_.roll(-30, 30), 7, 77'777'777}).to(DType::i32)](
                   const Tensor& x) {
          return apply_op(int8_avg_pool_op, {x, settings}, pool);
        };
      }
      default: return convolution(false);
    }
  }

  Dice& dice_;
  /// Their tensors must outlive the step's recording, and stay where they are.
  std::shared_ptr<std::vector<Layer>> layers_ = std::make_shared<std::vector<Layer>>();
};

}  // namespace spool::test
