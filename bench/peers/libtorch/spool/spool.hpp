// As much of Spool's interface as the side-by-side programs use, implemented on LibTorch.
#pragma once
#define SPOOL_ON_LIBTORCH 1
#include <torch/torch.h>

#include <vector>

namespace spool {

using Shape = std::vector<int64_t>;

struct Tensor {
  at::Tensor t;

  Tensor() = default;
  Tensor(at::Tensor held) : t(std::move(held)) {}
  template <class T>
  T item() const {
    return t.item<T>();
  }
  template <class T>
  std::vector<T> to_vector() const {
    const at::Tensor dense = t.detach().to(c10::CppTypeToScalarType<T>::value).contiguous();
    return {dense.data_ptr<T>(), dense.data_ptr<T>() + dense.numel()};
  }
  Shape shape() const { return t.sizes().vec(); }
  int64_t numel() const { return t.numel(); }
  Tensor detach() const { return t.detach(); }
  void copy_(const Tensor& other) const { t.copy_(other.t); }
  Tensor clone() const { return t.clone(); }
  Tensor requires_grad_() { return t.requires_grad_(); }
  void backward() const { t.backward(); }
};
using In = const Tensor&;

struct ConvOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
};
struct GradOptions {
  Tensor seed;
};
struct EmbeddingOptions {
  bool sparse_grad = false;
};
struct NormOptions {
  bool training = false;
};
struct AttentionOptions {
  bool is_causal = false;
};

inline std::vector<Tensor> wrapped(const std::vector<at::Tensor>& held) { return {held.begin(), held.end()}; }
inline std::vector<at::Tensor> unwrapped(const std::vector<Tensor>& tensors) {
  std::vector<at::Tensor> held;
  for (In tensor : tensors) held.push_back(tensor.t);
  return held;
}

inline void set_num_threads(int count) { at::set_num_threads(count); }

template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  return torch::from_blob(const_cast<T*>(values.data()), shape, c10::CppTypeToScalarType<T>::value).clone();
}
inline Tensor zeros(const Shape& shape) { return torch::zeros(shape); }
inline Tensor ones(const Shape& shape) { return torch::ones(shape); }
inline Tensor sparse_csr(In row_ptr, In cols, In values, const Shape& shape) {
  return torch::sparse_csr_tensor(row_ptr.t, cols.t, values.t, shape,
                                  values.t.options().layout(at::kSparseCsr));
}

inline Tensor operator+(In a, In b) { return a.t + b.t; }
inline Tensor operator/(In a, double b) { return a.t.div(b); }
inline Tensor operator>(In a, double b) { return a.t.gt(b); }
inline Tensor reshape(In x, const Shape& shape) { return x.t.reshape(shape); }
inline Tensor transpose(In x, int64_t a, int64_t b) { return x.t.transpose(a, b); }
inline Tensor permute(In x, const Shape& order) { return x.t.permute(order); }
inline Tensor select(In x, int64_t dim, int64_t index) { return x.t.select(dim, index); }
inline std::vector<Tensor> unbind(In x, int64_t dim) { return wrapped(x.t.unbind(dim)); }
inline Tensor mean(In x, const Shape& dims) { return at::mean(x.t, at::IntArrayRef(dims)); }

inline Tensor relu(In x) { return at::relu(x.t); }
inline Tensor relu6(In x) { return at::hardtanh(x.t, 0, 6); }
inline Tensor prelu(In x, In slopes) { return at::prelu(x.t, slopes.t); }
inline Tensor relu_backward(In x, In dout) { return at::threshold_backward(dout.t, x.t, 0); }
inline Tensor gelu(In x) { return at::gelu(x.t); }
inline Tensor softmax(In x, int64_t dim) { return at::softmax(x.t, dim); }
inline Tensor layer_norm(In x, In w, In b) { return at::layer_norm(x.t, w.t.sizes(), w.t, b.t); }
inline Tensor batch_norm(In x, In means, In variances, In w, In b, NormOptions options) {
  return at::batch_norm(x.t, w.t, b.t, means.t, variances.t, options.training, 0.1, 1e-5, false);
}
inline Tensor scaled_dot_product_attention(In q, In k, In v, AttentionOptions options) {
  return at::scaled_dot_product_attention(q.t, k.t, v.t, {}, 0, options.is_causal);
}
inline Tensor cross_entropy(In logits, In labels) { return at::cross_entropy_loss(logits.t, labels.t); }

inline Tensor matmul(In a, In b) {
  return a.t.layout() == at::kStrided ? at::matmul(a.t, b.t) : at::_sparse_mm(a.t, b.t);
}
inline Tensor linear(In x, In w, In b) { return at::linear(x.t, w.t, b.t); }
inline Tensor conv2d(In x, In w, In b, ConvOptions options) {
  return at::conv2d(x.t, w.t, b.t, Shape{options.stride}, Shape{options.padding}, Shape{1}, options.groups);
}
inline std::vector<Tensor> grad(In y, const std::vector<Tensor>& inputs, const GradOptions& options) {
  return wrapped(torch::autograd::grad({y.t}, unwrapped(inputs), {options.seed.t}));
}
inline Tensor max_pool2d(In x, int64_t k) { return at::max_pool2d(x.t, {k, k}); }

inline Tensor nonzero(In x) { return at::nonzero(x.t); }
inline Tensor gather(In x, In index) { return at::index_select(x.t, 0, index.t); }
inline void spread_for_gather_(Tensor& x, In collection, In index) {
  x.t.index_add_(0, index.t, collection.t);
}
inline Tensor embedding(In table, In ids, EmbeddingOptions options = {}) {
  return at::embedding(table.t, ids.t, -1, false, options.sparse_grad);
}

namespace nn {

struct LSTM {
  struct Options {
    bool batch_first = false;
  };
  struct Result {
    Tensor output;
  };
  LSTM(int64_t in, int64_t width, Options options)
      : cells(torch::nn::LSTMOptions(in, width).batch_first(options.batch_first)) {}
  std::vector<Tensor> parameters() const { return wrapped(cells->parameters()); }
  Result operator()(In x) const { return {std::get<0>(cells->forward(x.t))}; }

  mutable torch::nn::LSTM cells;
};

}  // namespace nn

namespace optim {

struct Options {
  double lr = 1e-3, momentum = 0;
};

struct SGD : torch::optim::SGD {
  SGD(const std::vector<Tensor>& parameters, Options options)
      : torch::optim::SGD(unwrapped(parameters),
                          torch::optim::SGDOptions(options.lr).momentum(options.momentum)) {}
};

struct Adam : torch::optim::Adam {
  Adam(const std::vector<Tensor>& parameters, Options options)
      : torch::optim::Adam(unwrapped(parameters), torch::optim::AdamOptions(options.lr)) {}
};

/// What Python's AdamW(fused=True) calls. LibTorch's own class has no such option, and is slower.
class AdamW {
 public:
  AdamW(const std::vector<Tensor>& parameters, Options options)
      : weights_(unwrapped(parameters)), lr_(options.lr) {
    for (const at::Tensor& weight : weights_) {
      means_.push_back(at::zeros_like(weight));
      squares_.push_back(at::zeros_like(weight));
    }
  }
  void zero_grad() {
    for (at::Tensor& weight : weights_) weight.mutable_grad().reset();
  }
  void step() {
    const torch::NoGradGuard no_grad;
    std::vector<at::Tensor> gradients;
    for (const at::Tensor& weight : weights_) gradients.push_back(weight.grad());
    const std::vector<at::Tensor> counts(weights_.size(), count_.add_(1));
    at::_fused_adamw_(weights_, gradients, means_, squares_, {}, counts, lr_, 0.9, 0.999, 0.01, 1e-8, false,
                      false);
  }

 private:
  std::vector<at::Tensor> weights_, means_, squares_;
  at::Tensor count_ = at::zeros({});
  double lr_;
};

}  // namespace optim
}  // namespace spool
