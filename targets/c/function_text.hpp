// The C function of one step.
#pragma once
#include "targets/c/emitter.hpp"

namespace spool::detail::c {

/// Without a newline.
std::string signature_of(const std::string& model_name, const Function& function);
/// Refuses, by name, the ops that have no C kernel.
std::string definition_of(const std::string& model_name, const Function& function, const Work& work,
                          const Tensors& tensors, Used& used);

}  // namespace spool::detail::c
