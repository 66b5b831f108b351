#include "core/internal/context.hpp"

#include <spool/core/settings.hpp>

namespace spool {

bool is_grad_enabled() { return detail::context.grad_enabled; }

NoGrad::NoGrad() : previous_(std::exchange(detail::context.grad_enabled, false)) {}
NoGrad::~NoGrad() { detail::context.grad_enabled = previous_; }

}  // namespace spool
