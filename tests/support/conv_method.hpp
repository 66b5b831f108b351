#pragma once
#include "ops/internal/conv/tiled.hpp"

namespace spool::test {

/// While one lives, convolutions take this method wherever it applies. Only Winograd's rounds whole numbers.
struct ForcedConvMethod {
  explicit ForcedConvMethod(detail::ConvMethod method) { detail::forced_conv_method = method; }
  ~ForcedConvMethod() { detail::forced_conv_method.reset(); }
  ForcedConvMethod(const ForcedConvMethod&) = delete;
  ForcedConvMethod& operator=(const ForcedConvMethod&) = delete;
};

}  // namespace spool::test
