#pragma once
#include <spool/compiler/compile.hpp>

namespace spool::test {

RunStatus run_without_exceptions(const CompiledStep& step, const Tensor& x, const Tensor& y,
                                 const Tensor& loss);

}  // namespace spool::test
