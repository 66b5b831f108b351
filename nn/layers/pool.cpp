#include <spool/nn/pool.hpp>

#include "nn/layers/window_settings.hpp"

namespace spool::nn {
namespace {

using detail::flag_text;
using detail::setting_text;
using detail::size_text;

template <class Options>
std::string window_text(Size2d size, const Options& options) {
  return size_text(size) + setting_text("stride", options.stride, 0) +
         setting_text("padding", options.padding, 0) + flag_text("ceil_mode", options.ceil_mode, false);
}

}  // namespace

std::string MaxPool1d::settings() const {
  return window_text(size_, options_) + setting_text("dilation", options_.dilation, 1);
}
std::string MaxPool2d::settings() const {
  return window_text(size_, options_) + setting_text("dilation", options_.dilation, 1);
}
std::string AvgPool1d::settings() const {
  return window_text(size_, options_) + flag_text("count_include_pad", options_.count_include_pad, true);
}
std::string AvgPool2d::settings() const {
  return window_text(size_, options_) + flag_text("count_include_pad", options_.count_include_pad, true);
}
std::string AdaptiveAvgPool1d::settings() const { return size_text(size_); }
std::string AdaptiveAvgPool2d::settings() const { return size_text(size_); }

}  // namespace spool::nn
