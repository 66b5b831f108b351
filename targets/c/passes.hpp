// The passes for exported C. They are after RAM, which a microcontroller has least of.
#pragma once
#include <functional>

#include "compiler/internal/fused.hpp"
#include "compiler/internal/target.hpp"

namespace spool::detail::c {

/// Its kernels are those of kernel_for().
const Target& target();

/// `is_frozen` tells the lasting buffers that nothing on the device writes. fit_in_ram() does the rest.
void optimize(Graph& graph, const std::function<bool(const Buffer&)>& is_frozen);

}  // namespace spool::detail::c
