// What the tests of the CUDA back end share. They compare it with the CPU, which the other tests vouch for.
#pragma once
#include <spool/cuda.hpp>
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"
#include "tests/table/table.hpp"

namespace spool::test {

inline constexpr Device gpu = Device::cuda;
inline doctest::skip needs_gpu() { return !cuda::is_available(); }

/// Leaves of their own on the device.
inline Tensors moved(const Tensors& tensors, Device device = gpu) {
  Tensors all;
  for (const Tensor& tensor : tensors)
    all.push_back(tensor.detach().to(device).clone().requires_grad_(tensor.requires_grad()));
  return all;
}

inline void check_agree(const Tensors& on_gpu, const Tensors& expected, double tolerance) {
  REQUIRE(on_gpu.size() == expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("tensor ", i);
    CHECK(on_gpu[i].device() == gpu);
    CHECK(on_gpu[i].dtype() == expected[i].dtype());
    CHECK(is_close(on_gpu[i], expected[i], tolerance));
  }
}

}  // namespace spool::test
