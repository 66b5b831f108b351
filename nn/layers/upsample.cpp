#include <spool/nn/upsample.hpp>

#include "core/internal/fail.hpp"

namespace spool::nn {

std::string Upsample::settings() const {
  constexpr const char* modes[] = {"nearest", "linear", "bilinear", "bicubic", "trilinear"};
  std::string text = options_.size.empty() ? "" : "size=" + spool::to_string(options_.size);
  for (const double factor : options_.scale_factor.values)
    text += fmt::format("{}{}", text.empty() ? "scale_factor=" : "x", factor);
  return text + ", mode=" + modes[static_cast<int>(options_.mode)] +
         (options_.align_corners ? ", align_corners=true" : "");
}

}  // namespace spool::nn
