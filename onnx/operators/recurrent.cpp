// What PyTorch has too runs on Spool's kernels. The other variants go step by step.
#include "ops/internal/recurrent.hpp"

#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "io/internal/file.hpp"
#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

using Squash = std::function<Tensor(const Tensor&)>;

std::vector<Squash> squashes_named(const Names& names, Setup& n) {
  Reals alphas = n.reals("activation_alpha"), betas = n.reals("activation_beta");
  const auto next = [](Reals& numbers, double absent) {
    if (numbers.empty()) return absent;
    const double first = numbers.front();
    numbers.erase(numbers.begin());
    return first;
  };
  std::vector<Squash> squashes;
  for (const std::string& name : names) {
    if (name == "Sigmoid" || name == "Tanh" || name == "Relu") {
      squashes.emplace_back([kind = name[0]](const Tensor& x) {
        return kind == 'S' ? sigmoid(x) : kind == 'T' ? tanh(x) : relu(x);
      });
    } else if (name == "HardSigmoid") {
      squashes.emplace_back([alpha = next(alphas, 0.2), beta = next(betas, 0.5)](const Tensor& x) {
        return hardtanh(x * alpha + beta, 0, 1);
      });
    } else if (name == "LeakyRelu") {
      squashes.emplace_back([alpha = next(alphas, 0.01)](const Tensor& x) { return leaky_relu(x, alpha); });
    } else {
      refuse("the activation {}", excerpt(name));
    }
  }
  if (!alphas.empty() || !betas.empty())
    refuse("more activation_alpha or activation_beta than its activations take");
  return squashes;
}

/// The inputs of one direction, with time first.
struct Direction {
  Tensor x, w, r, w_bias, r_bias, h, c, peepholes, live;
  bool is_reversed;
  size_t first_squash;
};

class Recurrence {
 public:
  Recurrence(Setup& n, Cell cell)
      : cell_(cell),
        direction_(n.choice("direction", {"forward", "reverse", "bidirectional"})),
        hidden_size_(n.integer("hidden_size", -1)),
        clip_(n.real("clip", 0)),
        is_batch_first_(n.flag("layout")),
        resets_late_(cell != Cell::gru || n.flag("linear_before_reset")),
        couples_gates_(cell == Cell::lstm && n.flag("input_forget")) {
    const Names usual = cell == Cell::lstm  ? Names{"Sigmoid", "Tanh", "Tanh"}
                        : cell == Cell::gru ? Names{"Sigmoid", "Tanh"}
                                            : Names{"Tanh"};
    Names both = usual;
    if (directions() == 2) both.insert(both.end(), usual.begin(), usual.end());
    Names names = n.has("activations") ? n.get<Names>("activations") : both;
    // The default of RNN's attribute has two, whatever the direction.
    if (cell == Cell::tanh && names.size() == 2) names.resize(both.size());
    if (names.size() != both.size()) refuse("{} activations, where it takes {}", names.size(), both.size());
    if (cell == Cell::tanh && names == Names(both.size(), "Relu")) cell_ = Cell::relu;
    squashes_ = squashes_named(names, n);
    has_kernel_ = (names == both || cell_ == Cell::relu) && clip_ <= 0 && resets_late_ && !couples_gates_ &&
                  !n.has_input(7);
  }

  Outputs operator()(const Args& a) const {
    require_rank("X", a[0], 3);
    require_rank("R", a[2], 3);
    const Tensor x = time_first(a[0]), w = a[1], r = a[2], bias = a[3], peepholes = a[7];
    const int64_t batch = x.size(1), hidden = hidden_size_ < 0 ? r.size(2) : hidden_size_;
    if (x.numel() == 0 || r.numel() == 0 || hidden != r.size(2))
      refuse("X of shape {} and R of shape {} do not fit", x.shape(), r.shape());
    const int64_t gates = gates_of(cell_) * hidden;
    require_shape("W", w, {directions(), gates, x.size(2)});
    require_shape("R", r, {directions(), gates, hidden});
    require_shape("B", bias, {directions(), 2 * gates});
    require_shape("sequence_lens", a[4], {batch});
    require_shape("P", peepholes, {directions(), 3 * hidden});
    const auto state = [&](size_t i) {
      const Tensor given =
          a.has(i) ? time_first(a[i]) : zeros({directions(), batch, hidden}, x.dtype(), x.device());
      require_shape("an initial state", given, {directions(), batch, hidden});
      return given;
    };
    const Tensor h = state(5), c = cell_ == Cell::lstm ? state(6) : Tensor();
    for (const Tensor& each : {w, r, bias, h, c, peepholes}) {
      if (each.defined() && (each.dtype() != x.dtype() || !is_floating(x.dtype())))
        refuse("needs one floating dtype, got {} and {}", x.dtype(), each.dtype());
    }
    const Tensor live =
        a.has(4) ? along(a.table(counting(0, x.size(0))), 0, 3) < along(a[4], 1, 3) : Tensor();

    std::vector<Tensor> ys, hs, cs;
    for (int64_t d = 0; d < directions(); ++d) {
      const auto own = [&](const Tensor& all) { return all.defined() ? all[d] : all; };
      const auto half = [&](int64_t i) {
        return bias.defined() ? slice(bias[d], 0, i * gates, (i + 1) * gates) : bias;
      };
      const Direction in{x,
                         w[d],
                         r[d],
                         half(0),
                         half(1),
                         h[d],
                         own(c),
                         own(peepholes),
                         live,
                         direction_ == 1 || d == 1,
                         d == 0 ? 0 : squashes_.size() / 2};
      const Recurred out = has_kernel_ ? by_kernel(in) : by_steps(in);
      ys.push_back(out.output);
      hs.push_back(out.h);
      cs.push_back(out.c);
    }
    const auto joined = [](const std::vector<Tensor>& parts, int64_t dim) {
      return parts.size() == 1 ? unsqueeze(parts[0], dim) : stack(parts, dim);
    };
    // Directions lie next to each other, as the next layer wants them.
    const Tensor y = joined(ys, 2);
    return {is_batch_first_ ? transpose(y, 0, 1) : transpose(y, 1, 2), time_first(joined(hs, 0)),
            c.defined() ? time_first(joined(cs, 0)) : c};
  }

 private:
  int64_t directions() const { return direction_ == 2 ? 2 : 1; }
  Tensor time_first(const Tensor& x) const { return is_batch_first_ ? transpose(x, 0, 1) : x; }

  Recurred by_kernel(const Direction& in) const {
    // ONNX has the gates as iofc and zrh, and PyTorch as ifco and rzh.
    const auto reordered = [&](const Tensor& rows) {
      if (!rows.defined() || gates_of(cell_) == 1) return rows;
      const std::vector<Tensor> g = chunk(rows, gates_of(cell_));
      return cell_ == Cell::lstm ? cat({g[0], g[2], g[3], g[1]}) : cat({g[1], g[0], g[2]});
    };
    return recur(cell_,
                 {in.x, reordered(in.w), reordered(in.r), reordered(in.w_bias), reordered(in.r_bias), in.h,
                  in.c, in.live},
                 0, in.is_reversed);
  }

  Recurred by_steps(const Direction& in) const {
    std::vector<Tensor> steps = unbind(linear(in.x, in.w, in.w_bias));
    Tensor h = in.h, c = in.c;
    for (size_t i = 0; i < steps.size(); ++i) {
      const size_t t = in.is_reversed ? steps.size() - 1 - i : i;
      const Recurred next = step(in, steps[t], h, c);
      const auto where_live = [&](const Tensor& fresh, const Tensor& other) {
        return in.live.defined() ? where(in.live[static_cast<int64_t>(t)], fresh, other) : fresh;
      };
      h = where_live(next.h, h);
      if (c.defined()) c = where_live(next.c, c);
      steps[t] = in.live.defined() ? where_live(h, zeros_like(h)) : h;
    }
    return {stack(steps), h, c};
  }

  Recurred step(const Direction& in, const Tensor& from_x, const Tensor& h, const Tensor& c) const {
    const auto squash = [&](size_t i, const Tensor& x) {
      return squashes_[in.first_squash + i](clip_ > 0 ? clamp(x, -clip_, clip_) : x);
    };
    const Tensor from_h = linear(h, in.r, in.r_bias);
    if (gates_of(cell_) == 1) return {.h = squash(0, from_x + from_h)};
    const std::vector<Tensor> g = chunk(from_x + from_h, gates_of(cell_), 1);
    if (cell_ == Cell::gru) {
      const int64_t last = 2 * h.size(1);
      const Tensor update = squash(0, g[0]), reset = squash(0, g[1]);
      const Tensor carried = resets_late_
                                 ? reset * slice(from_h, 1, last)
                                 : linear(reset * h, slice(in.r, 0, last),
                                          in.r_bias.defined() ? slice(in.r_bias, 0, last) : Tensor());
      return {.h = (1 - update) * squash(1, slice(from_x, 1, last) + carried) + update * h};
    }
    const auto gate = [&](size_t i, const Tensor& seen) {
      return squash(0, in.peepholes.defined() ? g[i] + chunk(in.peepholes, 3)[i] * seen : g[i]);
    };
    const Tensor input = gate(0, c);
    const Tensor next_c = (couples_gates_ ? 1 - input : gate(2, c)) * c + input * squash(1, g[3]);
    return {.h = gate(1, next_c) * squashes_[in.first_squash + 2](next_c), .c = next_c};
  }

  Cell cell_;
  size_t direction_;
  int64_t hidden_size_;
  double clip_;
  bool is_batch_first_;
  bool resets_late_;
  bool couples_gates_;
  bool has_kernel_ = false;
  std::vector<Squash> squashes_;
};

template <Cell cell>
Compute recurrent_node(Setup& n) {
  return Recurrence(n, cell);
}

constexpr Operator recurrent_rows[] = {{"GRU", recurrent_node<Cell::gru>, {3, 6, 2}, 7},
                                       {"LSTM", recurrent_node<Cell::lstm>, {3, 8, 3}, 7},
                                       {"RNN", recurrent_node<Cell::tanh>, {3, 6, 2}, 7}};

}  // namespace

Operators recurrent_operators() { return recurrent_rows; }

}  // namespace spool::detail::onnx
