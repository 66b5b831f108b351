// The larger networks that people bring from Python, in plain ops that LibTorch also has.
#pragma once
#include "bench/networks.hpp"

namespace bench {

inline Layer chain(const std::vector<Layer>& layers) {
  return [layers](Tensor x) {
    for (const Layer& layer : layers) x = layer(x);
    return x;
  };
}

/// Ends `layers` with a mean over the picture and ten classes.
inline void classify_pictures(Network& n, int64_t side, std::vector<Layer> layers, int64_t channels) {
  layers.emplace_back([](const Tensor& x) { return spool::mean(x, {2, 3}); });
  layers.push_back(n.dense(channels, n.classes));
  n.make_input = [side, batch = n.labels](Source& source) { return source.uniform({batch, 3, side, side}); };
  n.forward = chain(layers);
}

inline Network resnet(int64_t batch, int64_t side, const Dims& widths, int blocks) {
  Network n{batch, 10};
  std::vector<Layer> layers{n.conv_norm(3, widths[0], 3, 1), [](const Tensor& x) { return spool::relu(x); }};
  int64_t in = widths[0];
  for (const int64_t out : widths) {
    for (int i = 0; i < blocks; ++i, in = out) {
      const int64_t stride = in == out ? 1 : 2;
      const Layer first = n.conv_norm(in, out, 3, stride), second = n.conv_norm(out, out, 3, 1);
      const Layer skip = in == out ? chain({}) : n.conv_norm(in, out, 1, stride);
      layers.emplace_back(
          [=](const Tensor& x) { return spool::relu(second(spool::relu(first(x))) + skip(x)); });
    }
  }
  classify_pictures(n, side, layers, in);
  return n;
}

inline Network mobilenet(int64_t batch, int64_t side, const Dims& widths) {
  Network n{batch, 10};
  const Layer rectify = [](const Tensor& x) { return spool::relu6(x); };
  std::vector<Layer> layers{n.conv_norm(3, widths[0], 3, 2), rectify};
  for (size_t i = 1; i < widths.size(); ++i) {
    const int64_t in = widths[i - 1], out = widths[i], stride = i > 1 && in != out ? 2 : 1;
    layers.insert(layers.end(),
                  {n.conv_norm(in, in, 3, stride, in), rectify, n.conv_norm(in, out, 1, 1), rectify});
  }
  classify_pictures(n, side, layers, widths.back());
  return n;
}

/// A causal transformer of four heads, whose output layer is its table of words.
inline Network gpt(int64_t batch, int64_t length, int64_t width, int blocks, int64_t vocabulary) {
  constexpr int64_t heads = 4;
  Network n{batch * length, vocabulary};
  const Tensor words = n.parameter({vocabulary, width}, width), places = n.parameter({length, width}, width);
  std::vector<Layer> layers{[=](const Tensor& ids) { return spool::embedding(words, ids) + places; }};
  for (int i = 0; i < blocks; ++i) {
    const Layer before = n.norm(width), qkv = n.dense(width, 3 * width), out = n.dense(width, width);
    const Layer after = n.norm(width), up = n.dense(width, 4 * width), down = n.dense(4 * width, width);
    layers.emplace_back([=](const Tensor& x) {
      const Tensor split = spool::reshape(qkv(before(x)), {batch, length, 3, heads, width / heads});
      const auto parts = spool::unbind(spool::permute(split, {2, 0, 3, 1, 4}), 0);
      const Tensor mixed =
          spool::scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
      const Tensor y = x + out(spool::reshape(spool::transpose(mixed, 1, 2), {batch, length, width}));
      return y + down(spool::gelu(up(after(y))));
    });
  }
  layers.push_back(n.norm(width));
  layers.emplace_back([=](const Tensor& x) {
    return spool::linear(spool::reshape(x, {batch * length, width}), words, {});
  });
  n.make_input = [=](Source& source) { return source.indices({batch, length}, vocabulary); };
  n.forward = chain(layers);
  return n;
}

/// Classifies a sequence by its last output.
inline Network lstm(int64_t batch, int64_t length, int64_t in, int64_t width) {
  Network n{batch, 10};
  const spool::nn::LSTM cells(in, width, {.batch_first = true});
  n.parameters = cells.parameters();
  for (const Tensor& weights : n.parameters) {
    const Tensor start = n.source.uniform({weights.numel()}, 1 / std::sqrt(static_cast<double>(width)));
    weights.detach().copy_(spool::reshape(start, weights.shape()));
  }
  const Layer head = n.dense(width, n.classes);
  n.make_input = [=](Source& source) { return source.uniform({batch, length, in}); };
  n.forward = [=](const Tensor& x) { return head(spool::select(cells(x).output, 1, -1)); };
  return n;
}

}  // namespace bench
