// Built with -fno-exceptions, as a control loop's file may be.
#include "tests/support/without_exceptions.hpp"

#include <spool/spool.hpp>

#if __cpp_exceptions
#error "This file shows that the public headers compile without exceptions"
#endif

spool::RunStatus spool::test::run_without_exceptions(const CompiledStep& step, const Tensor& x,
                                                     const Tensor& y, const Tensor& loss) {
  return step.try_run({x, y}, {loss});
}
