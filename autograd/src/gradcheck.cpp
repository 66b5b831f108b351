#include <spool/autograd/debug.hpp>
#include <spool/autograd/grad.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"

namespace spool {

using namespace detail;

namespace {

using Values = std::vector<double>;

/// Copies of the inputs that are checked, so that the caller's are never nudged.
std::vector<Tensor> own_copies(const char* who, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> copies = inputs;
  bool any_checked = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !inputs[i].requires_grad()) continue;
    if (inputs[i].dtype() != DType::f64 || inputs[i].is_sparse()) {
      fail(who, "input {} is {}{}; finite differences need dense f64", i,
           inputs[i].is_sparse() ? "sparse " : "", inputs[i].dtype());
    }
    copies[i] = inputs[i].detach().clone().requires_grad_();
    any_checked = true;
  }
  if (!any_checked) fail(who, "none of the {} inputs requires a gradient", inputs.size());
  return copies;
}

std::vector<Tensor> checked_among(const std::vector<Tensor>& inputs) {
  std::vector<Tensor> checked;
  for (const Tensor& input : inputs) {
    if (input.defined() && input.requires_grad()) checked.push_back(input);
  }
  return checked;
}

/// Dense, and zero where none arrives.
std::vector<Tensor> gradients(const Tensor& y, const std::vector<Tensor>& inputs, const Tensor& seed,
                              bool create_graph) {
  std::vector<Tensor> found(inputs.size());
  if (y.requires_grad()) {
    found = grad(y, inputs,
                 {.create_graph = create_graph, .retain_graph = true, .allow_unused = true, .seed = seed});
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    found[i] = found[i].defined() ? found[i].to_dense() : zeros_like(inputs[i]);
  return found;
}

/// [result element][checked input][input element]
std::vector<std::vector<Values>> analytic_jacobian(const Tensor& y, const std::vector<Tensor>& checked) {
  std::vector<std::vector<Values>> rows(static_cast<size_t>(y.numel()));
  for (size_t row = 0; row < rows.size(); ++row) {
    Values unit(rows.size());
    unit[row] = 1;
    for (const Tensor& gradient : gradients(y, checked, tensor(unit, y.shape()), false)) {
      rows[row].push_back(gradient.to_vector<double>());
    }
  }
  return rows;
}

bool compare(const char* who, const CheckedFunction& f, const std::vector<Tensor>& given,
             const GradcheckOptions& options) {
  const ScopedValue mode(context.grad_enabled, true);
  const std::vector<Tensor> inputs = own_copies(who, given);
  const auto analytic = analytic_jacobian(f(inputs), checked_among(inputs));
  size_t checked = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !inputs[i].requires_grad()) continue;
    const std::span values(inputs[i].data<double>(), static_cast<size_t>(inputs[i].numel()));
    for (size_t element = 0; element < values.size(); ++element) {
      const auto nudged = [&](double by) {
        const ScopedValue nudge(values[element], values[element] + by);
        return f(inputs).to_vector<double>();
      };
      const Values above = nudged(options.eps);
      const Values below = nudged(-options.eps);
      if (above.size() != analytic.size() || below.size() != analytic.size()) {
        fail(who, "the result's size changes when element {} of input {} does", element, i);
      }
      for (size_t row = 0; row < analytic.size(); ++row) {
        const double numeric = (above[row] - below[row]) / (2 * options.eps);
        const double from_tape = analytic[row][checked][element];
        if (std::abs(from_tape - numeric) <= options.atol + options.rtol * std::abs(numeric)) continue;
        if (!options.raise_exception) return false;
        fail(who,
             "element {} of the result by element {} of input {}: the tape gives {}, finite differences {}",
             row, element, i, from_tape, numeric);
      }
    }
    ++checked;
  }
  return true;
}

}  // namespace

bool gradcheck(const CheckedFunction& f, const std::vector<Tensor>& inputs, GradcheckOptions options) {
  return compare("gradcheck", f, inputs, options);
}

bool gradgradcheck(const CheckedFunction& f, const std::vector<Tensor>& inputs, GradcheckOptions options) {
  const ScopedValue mode(context.grad_enabled, true);
  std::vector<Tensor> with_seed = own_copies("gradgradcheck", inputs);
  const Shape shape = f(with_seed).shape();
  Values uneven(static_cast<size_t>(shape.numel()));
  for (size_t i = 0; i < uneven.size(); ++i) uneven[i] = std::cos(static_cast<double>(i + 1));
  with_seed.push_back(tensor(uneven, shape).requires_grad_());

  const auto first_derivatives = [&](const std::vector<Tensor>& all) {
    const std::vector<Tensor> arguments(all.begin(), all.end() - 1);
    std::vector<Tensor> found = gradients(f(arguments), checked_among(arguments), all.back(), true);
    for (Tensor& gradient : found) gradient = flatten(gradient);
    return cat(found);
  };
  return compare("gradgradcheck", first_derivatives, with_seed, options);
}

}  // namespace spool
