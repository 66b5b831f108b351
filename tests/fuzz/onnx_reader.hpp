// Apart from readers.hpp, since spool::onnx is optional.
#pragma once
#include <spool/onnx.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>

#include "tests/fuzz/readers.hpp"

namespace spool::fuzz {

/// Most attributes are only used when the model runs, so it is run and differentiated too.
inline void onnx_model(std::string_view bytes) {
  constexpr int64_t max_elements = 1 << 12;
  const io::OnnxModel model = io::load_onnx(file_of(bytes), {.max_elements = max_elements});
  model.train(bytes.size() % 2 == 0);
  std::vector<Tensor> inputs;
  for (const io::OnnxInput& input : model.inputs()) {
    Shape shape = input.shape.value_or(Shape{2, 3});
    for (int64_t dim = 0; dim < shape.rank(); ++dim) shape[dim] = shape[dim] < 0 ? 2 : shape[dim];
    inputs.push_back(ones(shape, input.dtype));
  }
  for (const Tensor& output : model.run(inputs)) {
    if (output.requires_grad()) return sum(output).backward();
  }
}

}  // namespace spool::fuzz
