#include "ops/internal/windows.hpp"

#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"

int64_t spool::Size2d::padding_named(const char* name) {
  const std::string_view text = name;
  if (text != "same" && text != "valid")
    detail::fail("padding", "its names are same and valid, got \"{}\"", text);
  return text == "same" ? same_padding : 0;
}

namespace spool::detail {

void require_at_least(const char* who, const char* setting, Size2d value, int64_t least) {
  for (const int64_t side : {value.height, value.width}) {
    if (side == same_padding) fail(who, "{} must be a number here, got \"same\"", setting);
    if (side < least) fail(who, "{} must be at least {}, got {}", setting, least, side);
    if (side > INT32_MAX) fail(who, "{} must be below 2^31, got {}", setting, side);
  }
}

void check_windows(const char* who, const Windows& windows) {
  require_at_least(who, "kernel_size", windows.size, 1);
  require_at_least(who, "stride", windows.stride, 1);
  require_at_least(who, "padding", windows.padding, 0);
  require_at_least(who, "dilation", windows.dilation, 1);
}

Borders borders_of(const char* who, Windows windows) {
  Borders borders{windows.padding, windows.padding};
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    if (windows.padding.*side == same_padding) windows.padding.*side = 0;
  }
  check_windows(who, windows);
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    if (borders.before.*side != same_padding) continue;
    if (windows.stride.*side != 1)
      fail(who, "padding \"same\" needs a stride of 1, got {}", windows.stride.*side);
    const int64_t total = (windows.size.*side - 1) * (windows.dilation.*side);
    borders.before.*side = total / 2;
    borders.after.*side = total - total / 2;
  }
  return borders;
}

Size2d count_windows(const char* who, Size2d image, const Windows& windows, bool ceil_mode) {
  check_windows(who, windows);
  const auto count = [&](int64_t Size2d::*side) {
    const int64_t stride = windows.stride.*side;
    const int64_t padding = windows.padding.*side;
    const int64_t span = (windows.size.*side - 1) * (windows.dilation.*side) + 1;
    const int64_t room = image.*side + 2 * padding - span + (ceil_mode ? stride - 1 : 0);
    if (room < 0) {
      fail(who, "a window that spans {} does not fit a size of {} with a padding of {}", span, image.*side,
           padding);
    }
    const int64_t last = room / stride;
    // Rounding up never adds a window that starts beyond the image.
    return ceil_mode && last * stride >= image.*side + padding ? last : last + 1;
  };
  return {count(&Size2d::height), count(&Size2d::width)};
}

Tensor as_images(const char* who, const Tensor& x, int64_t dims) {
  require_defined(who, x);
  if (x.is_sparse()) fail(who, "needs a dense input, got a sparse one");
  if (x.dim() != dims + 1 && x.dim() != dims + 2) {
    fail(who, "needs an input with {} or {} dims, got {}", dims + 1, dims + 2, x.shape());
  }
  if (x.size(-1) == 0 || x.size(-dims) == 0) fail(who, "a spatial dim is empty in {}", x.shape());
  const Tensor batch = x.dim() == dims + 1 ? unsqueeze(x, 0) : x;
  return dims == 1 ? unsqueeze(batch, 2) : batch;
}

Tensor from_images(const Tensor& images, const Tensor& x, int64_t dims) {
  const Tensor batch = dims == 1 ? squeeze(images, 2) : images;
  return x.dim() == dims + 1 ? squeeze(batch, 0) : batch;
}

}  // namespace spool::detail
