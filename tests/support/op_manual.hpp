// Finds out which dtypes and layouts an op takes, and holds docs/reference/ops.md and PyTorch against that.
#pragma once
#include <set>

#include "tests/support/pytorch.hpp"

namespace spool::test {

class DtypeProbes {
 protected:
  DtypeProbes();

  /// `source` is the expression's text, and starts with the op's name. `python` is empty if PyTorch has no
  /// such op, or if the values are random.
  void probe(const std::string& python, const std::string& source, Expression expression);
  /// Spool takes every dtype that PyTorch takes, and gives the same result.
  void promotes(const std::string& python, Expression expression);
  /// Each function of the public op headers has a row. One that has had no probe, and is not `exempt`, is
  /// probed through the op table.
  void check_manual_is_complete(const std::set<std::string>& exempt);

  /// The first three hold `dtype`, with the values that dtypes.py gives them. `t` is also tried as CSR.
  Tensor t, u, v;
  const Tensor index = longs({1, 0});
  const Tensor pick = tensor({true, false, false, true}, {2, 2});
  DType dtype = DType::f32;

 private:
  struct ManualRow {
    std::string dtypes;
    std::string csr;
  };

  /// Undefined if the expression is refused.
  Tensor attempt(Expression expression, DType given, bool sparse = false);
  std::vector<DType> compare_dtypes(const std::string& python, Expression expression, bool all_of_pytorch);

  std::map<std::string, ManualRow> manual_;
  std::set<std::string> probed_;
};

}  // namespace spool::test

#define PROBE(python, ...) probe(python, #__VA_ARGS__, [&] { return __VA_ARGS__; })
#define PROMOTES(python, ...) promotes(python, [&] { return __VA_ARGS__; })
