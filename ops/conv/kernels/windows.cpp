// Builds the kernels of packed convolutions and of pooling for each target. One file does, since most of a
// build's time goes to Highway's headers.
#include <algorithm>
#include <array>
#include <utility>

#include "ops/internal/kernels/conv.hpp"
#include "ops/pool/kernels/pool.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/kernels/windows.cpp"
#include <hwy/foreach_target.h>

#include "ops/conv/kernels/conv-inl.hpp"
#include "ops/pool/kernels/pool-inl.hpp"

namespace spool::kernels::HWY_NAMESPACE {

const ConvKernels<float>* conv_f32() { return &conv::table<float>; }
const ConvKernels<double>* conv_f64() { return &conv::table<double>; }
const PoolKernels<float>* pool_f32() { return &pooling::table<float>; }

}  // namespace spool::kernels::HWY_NAMESPACE

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(conv_f32);
HWY_EXPORT(conv_f64);
HWY_EXPORT(pool_f32);

const ConvKernels<float>& conv_kernels(float) { return *HWY_DYNAMIC_DISPATCH(conv_f32)(); }
const ConvKernels<double>& conv_kernels(double) { return *HWY_DYNAMIC_DISPATCH(conv_f64)(); }
const PoolKernels<float>& pool_kernels(float) { return *HWY_DYNAMIC_DISPATCH(pool_f32)(); }
/// These use one lane, so one target serves.
const PoolKernels<double>& pool_kernels(double) { return HWY_NAMESPACE::pooling::table<double>; }

}  // namespace spool::kernels
#endif
