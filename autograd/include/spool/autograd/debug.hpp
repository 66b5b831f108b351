// Tools for finding out why a gradient is wrong.
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>
#include <memory>

namespace spool {

/// The options of gradcheck().
struct GradcheckOptions {
  double eps = 1e-6;            ///< The step of the finite differences.
  double atol = 1e-5;           ///< The error allowed, in absolute terms.
  double rtol = 1e-3;           ///< And beyond that, relative to the value.
  bool raise_exception = true;  ///< Otherwise a mismatch only makes the result false.
};

/// What gradcheck() differentiates.
using CheckedFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// Compares the whole Jacobian of `f` with central differences, for the inputs that require a gradient, which
/// must be dense and f64. The error names the first element that differs. The inputs are left as they were.
bool gradcheck(const CheckedFunction& f, const std::vector<Tensor>& inputs, GradcheckOptions options = {});
/// The same for the second derivatives.
bool gradgradcheck(const CheckedFunction& f, const std::vector<Tensor>& inputs,
                   GradcheckOptions options = {});

/// While one lives, the first op on this thread whose result or gradient is NaN or infinite throws an error
/// that names it. Compiled steps run eagerly meanwhile.
class [[maybe_unused]] DetectAnomaly {
 public:
  DetectAnomaly();
  ~DetectAnomaly();
  DetectAnomaly(const DetectAnomaly&) = delete;
  DetectAnomaly& operator=(const DetectAnomaly&) = delete;

 private:
  class Detector;
  std::unique_ptr<Detector> detector_;
};

/// The history of `tensor`, in Graphviz's DOT language.
std::string to_dot(const Tensor& tensor);

}  // namespace spool
