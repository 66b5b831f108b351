// Comparisons with PyTorch. A test gives a Python expression beside the C++ one; a script in tests/reference/
// reads it from the test's source, and stores what PyTorch makes of it under that text.
#pragma once
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

namespace spool::test {

/// tests/reference/`name`.safetensors, read once.
const StateDict& reference_file(const std::string& name);
/// Those whose key starts with `prefix`, without it.
StateDict below(const StateDict& all, const std::string& prefix);
/// Refuses, saying which script to run, if the file lacks the key.
Tensor reference_for(const std::string& name, const std::string& key);

/// Refers to a lambda. Hundreds of std::functions would take seconds to compile.
class Expression {
 public:
  template <class Lambda>
  Expression(const Lambda& lambda)
      : lambda_(&lambda),
        call_([](const void* stored) -> Tensor { return (*static_cast<const Lambda*>(stored))(); }) {}
  Tensor operator()() const { return call_(lambda_); }

 private:
  const void* lambda_;
  Tensor (*call_)(const void*);
};

/// `result` has the dtype, shape and values at the start of `digest`, which are then cut off it. See digest()
/// in expressions.py. If the inputs were `narrowed` to f32, so may the result be.
Verdict matches_digest(const Tensor& result, Tensor& digest, bool narrowed);

/// A fixture with the inputs of ops.py, which says what they hold.
class OpSamples {
  StateDict inputs_;
  const Tensor& input(const std::string& name) { return inputs_[name]; }
  std::vector<Tensor> load_inputs(const std::string& python, DType floating);

 protected:
  /// Dtype, shape, values and gradients: in f64, in f32, and in a compiled step unless it is `eager_only`.
  void agrees(const std::string& python, Expression expression, bool eager_only = false);
  void both_refuse(const std::string& python, Expression expression);

  const Tensor &x = input("x"), &y = input("y"), &row = input("row"), &column = input("column"),
               &scalar = input("scalar"), &none = input("none"), &positive = input("positive"),
               &chances = input("chances"), &cube = input("cube"), &matrix = input("matrix"),
               &kinks = input("kinks"), &ties = input("ties"), &other_ties = input("other_ties"),
               &wild = input("wild"), &holes = input("holes"), &scales = input("scales"),
               &ints = input("ints"), &divisors = input("divisors"), &labels = input("labels"),
               &places = input("places"), &mask = input("mask"), &images = input("images"),
               &filters = input("filters"), &biases = input("biases");
};

}  // namespace spool::test

#define AGREES(python, ...) agrees(python, [&] { return __VA_ARGS__; })
#define AGREES_EAGERLY(python, ...) \
  agrees(                           \
      python, [&] { return __VA_ARGS__; }, true)
#define BOTH_REFUSE(python, ...) both_refuse(python, [&] { return __VA_ARGS__; })
