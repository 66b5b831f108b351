// The text of kernels/ and of targets/formulas/, which the build puts into the library.
//
// Those files are lists of functions and typedefs, with a blank line between each two. What follows a line
// "// Dtypes: f32 f64" is a template, and stands for one definition in each of those dtypes.
#pragma once
#include <string>
#include <string_view>

namespace spool::detail::c {

/// The definitions that `code` needs, directly or not, each before its first use.
std::string definitions_for(std::string_view code, std::string_view model_name);
/// The declarations of kernels/model.h.
std::string common_declarations(std::string_view model_name);
/// Whether the kernels use this word for anything.
bool is_taken(std::string_view word);

/// The prefix of a model's macros.
std::string in_capitals(std::string_view name);

}  // namespace spool::detail::c
