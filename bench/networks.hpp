// The networks whose training steps are timed, written in plain ops that LibTorch also has.
#pragma once
#include <cmath>

#include "bench/side_by_side.hpp"

namespace bench {

using Layer = std::function<Tensor(const Tensor&)>;

struct Network {
  int64_t labels = 0, classes = 0;
  Source source;
  std::vector<Tensor> parameters;
  std::function<Tensor(Source&)> make_input;
  Layer forward;

  Tensor parameter(const Dims& dims, int64_t fan_in) {
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    return parameters.emplace_back(source.uniform(dims, bound).requires_grad_());
  }
  Layer dense(int64_t in, int64_t out) {
    const Tensor w = parameter({out, in}, in), b = parameter({out}, in);
    return [w, b](const Tensor& x) { return spool::linear(x, w, b); };
  }
  Layer conv(int64_t in, int64_t out, int64_t k) {
    const Tensor w = parameter({out, in, k, k}, in * k * k), b = parameter({out}, in * k * k);
    return [w, b, k](const Tensor& x) { return spool::conv2d(x, w, b, {.padding = k / 2}); };
  }
  /// With batch norm in place of a bias.
  Layer conv_norm(int64_t in, int64_t out, int64_t k, int64_t stride, int64_t groups = 1) {
    const Tensor w = parameter({out, in / groups, k, k}, in / groups * k * k);
    const Tensor gain = spool::ones({out}).requires_grad_(), shift = spool::zeros({out}).requires_grad_();
    const Tensor means = spool::zeros({out}), variances = spool::ones({out});
    parameters.insert(parameters.end(), {gain, shift});
    return [=](const Tensor& x) {
      const Tensor y = spool::conv2d(x, w, {}, {.stride = stride, .padding = k / 2, .groups = groups});
      return spool::batch_norm(y, means, variances, gain, shift, {.training = true});
    };
  }
  Layer norm(int64_t width) {
    const Tensor w = spool::ones({width}).requires_grad_(), b = spool::zeros({width}).requires_grad_();
    parameters.insert(parameters.end(), {w, b});
    return [w, b](const Tensor& x) { return spool::layer_norm(x, w, b); };
  }
};

inline Network mlp(int64_t batch, const Dims& widths) {
  Network n{batch, widths.back()};
  std::vector<Layer> layers;
  for (size_t i = 1; i < widths.size(); ++i) layers.push_back(n.dense(widths[i - 1], widths[i]));
  n.make_input = [=](Source& source) { return source.uniform({batch, widths[0]}); };
  n.forward = [layers](const Tensor& x) {
    Tensor h = layers[0](x);
    for (size_t i = 1; i < layers.size(); ++i) h = layers[i](spool::relu(h));
    return h;
  };
  return n;
}

/// Rows of a large table, joined and classified.
inline Network embedder(int64_t batch, int64_t vocabulary, int64_t width, int64_t context) {
  Network n{batch, 16};
  const Tensor table = n.parameter({vocabulary, width}, 1), slopes = n.parameter({128}, 16);
  const Layer hidden = n.dense(context * width, 128), head = n.dense(128, n.classes);
  n.make_input = [=](Source& source) { return source.indices({batch, context}, vocabulary); };
  n.forward = [=](const Tensor& ids) {
    const Tensor rows = spool::embedding(table, ids, {.sparse_grad = true});
    return head(spool::prelu(hidden(spool::reshape(rows, {batch, context * width})), slopes));
  };
  return n;
}

/// CSR features into a dense layer.
inline Network bag_of_words(int64_t batch, int64_t features, int64_t per_row, int64_t width) {
  Network n{batch, 4};
  const Tensor w = n.parameter({features, width}, per_row);
  const Layer head = n.dense(width, n.classes);
  n.make_input = [=](Source& source) { return source.csr(batch, features, per_row); };
  n.forward = [=](const Tensor& x) { return head(spool::relu(spool::matmul(x, w))); };
  return n;
}

inline Network cnn(int64_t batch, int64_t channels, int64_t side, int64_t filters, int64_t k) {
  Network n{batch, 10};
  const int64_t flat = 2 * filters * (side / 4) * (side / 4);
  const Layer first = n.conv(channels, filters, k), second = n.conv(filters, 2 * filters, k);
  const Layer head = n.dense(flat, n.classes);
  n.make_input = [=](Source& source) { return source.uniform({batch, channels, side, side}); };
  n.forward = [=](const Tensor& x) {
    const Tensor h = spool::max_pool2d(spool::relu(first(x)), 2);
    return head(spool::reshape(spool::max_pool2d(spool::relu6(second(h)), 2), {batch, flat}));
  };
  return n;
}

/// One pre-norm transformer block.
inline Network attention(int64_t batch, int64_t steps, int64_t width, int64_t heads) {
  Network n{batch, 10};
  const Layer q = n.dense(width, width), k = n.dense(width, width), v = n.dense(width, width);
  const Layer out = n.dense(width, width), up = n.dense(width, 4 * width), down = n.dense(4 * width, width);
  const Layer head = n.dense(width, n.classes), before = n.norm(width), after = n.norm(width);
  const int64_t head_width = width / heads;
  const auto split = [=](const Tensor& t) {
    return spool::transpose(spool::reshape(t, {batch, steps, heads, head_width}), 1, 2);
  };
  n.make_input = [=](Source& source) { return source.uniform({batch, steps, width}); };
  n.forward = [=](const Tensor& x) {
    const Tensor h = before(x);
    const Tensor scores = spool::matmul(split(q(h)), spool::transpose(split(k(h)), 2, 3)) /
                          std::sqrt(static_cast<double>(head_width));
    const Tensor mixed = spool::matmul(spool::softmax(scores, -1), split(v(h)));
    const Tensor y = x + out(spool::reshape(spool::transpose(mixed, 1, 2), {batch, steps, width}));
    return head(spool::mean(y + down(spool::gelu(up(after(y)))), {1}));
  };
  return n;
}

}  // namespace bench
