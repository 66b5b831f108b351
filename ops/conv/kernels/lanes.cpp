// Builds the kernels of lane_conv.hpp for each target.
#include "ops/conv/kernels/lane_conv.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/kernels/lanes.cpp"
#include <hwy/foreach_target.h>

#include "ops/conv/kernels/lane_conv-inl.hpp"

namespace spool::kernels::HWY_NAMESPACE {
const LaneKernels* lane_f32() { return &lane_conv::table; }
}  // namespace spool::kernels::HWY_NAMESPACE

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(lane_f32);
const LaneKernels& lane_kernels() { return *HWY_DYNAMIC_DISPATCH(lane_f32)(); }
}  // namespace spool::kernels
#endif
