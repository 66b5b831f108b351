#include <spool/nn/conv.hpp>
#include <spool/nn/init.hpp>

#include "core/internal/fail.hpp"
#include "nn/layers/window_settings.hpp"
#include "ops/internal/windows.hpp"

namespace spool::nn {
namespace {

using detail::setting_text;

template <class Options>
detail::Borders borders_for(const char* who, Size2d size, const Options& options) {
  return detail::borders_of(who, {size, options.stride, options.padding, options.dilation});
}

template <class Options>
void check_settings(const char* who, int64_t in, int64_t out, Size2d size, const Options& options) {
  if (in < 1 || out < 1 || options.groups < 1 || in % options.groups != 0 || out % options.groups != 0) {
    detail::fail(who, "channels must be positive multiples of groups, got {} in and {} out with groups = {}",
                 in, out, options.groups);
  }
  if constexpr (requires { options.output_padding; })
    detail::require_at_least(who, "padding", Size2d(options.padding), 0);
  borders_for(who, size, options);
}

/// As in PyTorch, the fan-in is that of the weight's first sub-tensor, for a transposed convolution too.
void initialise(Tensor& weight, Tensor& bias, const Shape& shape, int64_t out_channels, bool has_bias) {
  const int64_t fan_in = shape.erased(0).numel();
  weight = init::default_parameter(shape, fan_in);
  if (has_bias) bias = init::default_parameter({out_channels}, fan_in);
}

void list(Members& members, Tensor& weight, Tensor& bias) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
}

template <class Options>
std::string settings_text(int64_t in, int64_t out, Size2d size, const Options& options) {
  return std::to_string(in) + ", " + std::to_string(out) + ", " + detail::size_text(size) +
         setting_text("stride", options.stride, 1) + setting_text("padding", options.padding, 0) +
         setting_text("dilation", options.dilation, 1) + setting_text("groups", options.groups, 1) +
         detail::flag_text("bias", options.bias, true);
}

const char* mode_text(PadMode mode) {
  constexpr const char* texts[] = {"", ", padding_mode=reflect", ", padding_mode=replicate",
                                   ", padding_mode=circular"};
  return texts[static_cast<int>(mode)];
}

}  // namespace

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options)
    : options_(options) {
  check_settings("Conv1d", in_channels, out_channels, kernel_size, options);
  initialise(weight, bias, {out_channels, in_channels / options.groups, kernel_size}, out_channels,
             options.bias);
}

Tensor Conv1d::forward(const Tensor& x) const {
  const bool zeros = options_.padding_mode == PadMode::constant;
  const auto [before, after] = borders_for("Conv1d", weight.size(-1), options_);
  return conv1d(zeros ? x : pad(x, {before.width, after.width}, {.mode = options_.padding_mode}), weight,
                bias, {options_.stride, zeros ? options_.padding : 0, options_.dilation, options_.groups});
}

void Conv1d::members(Members& members) { list(members, weight, bias); }

std::string Conv1d::settings() const {
  return settings_text(weight.size(1) * options_.groups, weight.size(0), weight.size(2), options_) +
         mode_text(options_.padding_mode);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : options_(options) {
  check_settings("Conv2d", in_channels, out_channels, kernel_size, options);
  if (options.image_size != 0 && options.padding_mode != PadMode::constant) {
    detail::fail("Conv2d", "flattened images can be padded with zeros only");
  }
  initialise(weight, bias,
             {out_channels, in_channels / options.groups, kernel_size.height, kernel_size.width},
             out_channels, options.bias);
}

Tensor Conv2d::forward(const Tensor& x) const {
  const bool zeros = options_.padding_mode == PadMode::constant;
  const auto [before, after] = borders_for("Conv2d", detail::plane_size(weight), options_);
  return conv2d(zeros ? x
                      : pad(x, {before.width, after.width, before.height, after.height},
                            {.mode = options_.padding_mode}),
                weight, bias,
                {options_.stride, zeros ? options_.padding : 0, options_.dilation, options_.groups,
                 options_.image_size});
}

void Conv2d::members(Members& members) { list(members, weight, bias); }

std::string Conv2d::settings() const {
  return settings_text(weight.size(1) * options_.groups, weight.size(0), detail::plane_size(weight),
                       options_) +
         mode_text(options_.padding_mode) + setting_text("image_size", options_.image_size, 0);
}

ConvTranspose1d::ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                                 const ConvTranspose1dOptions& options)
    : options_(options) {
  check_settings("ConvTranspose1d", in_channels, out_channels, kernel_size, options);
  initialise(weight, bias, {in_channels, out_channels / options.groups, kernel_size}, out_channels,
             options.bias);
}

Tensor ConvTranspose1d::forward(const Tensor& x) const {
  return conv_transpose1d(
      x, weight, bias,
      {options_.stride, options_.padding, options_.output_padding, options_.groups, options_.dilation});
}

void ConvTranspose1d::members(Members& members) { list(members, weight, bias); }

std::string ConvTranspose1d::settings() const {
  return settings_text(weight.size(0), weight.size(1) * options_.groups, weight.size(2), options_) +
         setting_text("output_padding", options_.output_padding, 0);
}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dOptions& options)
    : options_(options) {
  check_settings("ConvTranspose2d", in_channels, out_channels, kernel_size, options);
  initialise(weight, bias,
             {in_channels, out_channels / options.groups, kernel_size.height, kernel_size.width},
             out_channels, options.bias);
}

Tensor ConvTranspose2d::forward(const Tensor& x) const {
  return conv_transpose2d(
      x, weight, bias,
      {options_.stride, options_.padding, options_.output_padding, options_.groups, options_.dilation});
}

void ConvTranspose2d::members(Members& members) { list(members, weight, bias); }

std::string ConvTranspose2d::settings() const {
  return settings_text(weight.size(0), weight.size(1) * options_.groups, detail::plane_size(weight),
                       options_) +
         setting_text("output_padding", options_.output_padding, 0);
}

}  // namespace spool::nn
