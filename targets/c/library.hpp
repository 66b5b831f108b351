// The text of kernels/ and of targets/formulas/, which the build puts into the library.
//
// Two kinds of comment cut those files into pieces, and what stands before a file's first piece is left out.
//   // --- NAMES: NEEDS   starts a piece, with all that it defines, and the pieces that must come before it.
//   // Dtypes: f32 f64    makes the pieces below it templates, whose names end in each of these dtypes.
// A piece is written out as it stands, so it may hold any C, such as variants under #if.
#pragma once
#include <map>
#include <optional>
#include <span>

#include "targets/c/text.hpp"

namespace spool::detail::c {

struct Piece {
  std::string_view text;
  std::optional<DType> dtype;      ///< Of a template's instance.
  std::vector<std::string> needs;  ///< Those of an instance lack its dtype.
};
/// Under each of their names.
using Pieces = std::map<std::string, Piece>;

Pieces pieces_of(std::span<const std::string_view> files);
const Pieces& library();
/// These pieces, once each, after all that they need.
std::string definitions(const std::vector<std::string>& names, const Pieces& pieces = library());

}  // namespace spool::detail::c
