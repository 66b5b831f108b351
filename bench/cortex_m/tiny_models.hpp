// The four architectures of MLPerf Tiny, with random weights. Their widths there are 128, 64, 16 and 8.
#pragma once
#include <spool/spool.hpp>

namespace bench {

using namespace spool;

inline nn::Sequential normed_conv(int64_t in, int64_t out, int64_t size, int64_t stride = 1,
                                  int64_t groups = 1) {
  return nn::Sequential(nn::Conv2d(in, out, size, {.stride = stride, .padding = size / 2, .groups = groups}),
                        nn::BatchNorm2d(out));
}

inline void add_layers(nn::Sequential& model, const nn::Sequential& layers) {
  model.push_back(layers);
  model.push_back(nn::ReLU());
}

inline nn::Sequential classifier(const nn::Sequential& trunk, int64_t width, int64_t classes) {
  return nn::Sequential(trunk, nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(width, classes));
}

struct TinyResidual : nn::Layer<TinyResidual> {
  TinyResidual(int64_t in, int64_t out, int64_t stride)
      : body(normed_conv(in, out, 3, stride), nn::ReLU(), normed_conv(out, out, 3)) {
    stride == 1 ? skip.push_back(nn::Identity()) : skip.push_back(nn::Conv2d(in, out, 1, {.stride = stride}));
  }
  Tensor forward(const Tensor& x) const { return relu(body(x) + skip(x)); }
  void members(nn::Members& m) override {
    m.child("body", body);
    m.child("skip", skip);
  }

  nn::Sequential body;
  nn::Sequential skip;
};

inline nn::Sequential anomaly(int64_t width) {
  nn::Sequential model;
  for (int64_t i = 0, in = 640; i < 9; ++i) {
    const int64_t out = i == 4 ? 8 : width;
    add_layers(model, nn::Sequential(nn::Linear(std::exchange(in, out), out), nn::BatchNorm1d(out)));
  }
  model.push_back(nn::Linear(width, 640));
  return model;
}

inline nn::Sequential keywords(int64_t width) {
  nn::Sequential trunk(nn::Conv2d(1, width, {10, 4}, {.stride = 2, .padding = {5, 1}}),
                       nn::BatchNorm2d(width), nn::ReLU());
  for (int i = 0; i < 4; ++i) {
    add_layers(trunk, normed_conv(width, width, 3, 1, width));
    add_layers(trunk, normed_conv(width, width, 1));
  }
  return classifier(trunk, width, 12);
}

inline nn::Sequential resnet(int64_t width) {
  const nn::Sequential trunk(normed_conv(3, width, 3), nn::ReLU(), TinyResidual(width, width, 1),
                             TinyResidual(width, 2 * width, 2), TinyResidual(2 * width, 4 * width, 2));
  return classifier(trunk, 4 * width, 10);
}

inline nn::Sequential mobilenet(int64_t width) {
  nn::Sequential trunk(normed_conv(3, width, 3, 2), nn::ReLU());
  int64_t in = width;
  for (const int64_t times : {2, 4, 4, 8, 8, 16, 16, 16, 16, 16, 16, 32, 32}) {
    add_layers(trunk, normed_conv(in, in, 3, times > 2 && in != times * width ? 2 : 1, in));
    add_layers(trunk, normed_conv(in, times * width, 1));
    in = times * width;
  }
  return classifier(trunk, in, 2);
}

}  // namespace bench
