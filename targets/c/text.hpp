// C's syntax: names, literals and line breaks.
#pragma once
#include <spool/core/dtype.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail::c {

inline constexpr const char* who = "export_c";

/// Booleans are bytes. Refuses f16 and bf16.
const char* type_of(DType dtype);
/// What a template's name ends in: "f32", and "u8" for booleans.
const char* suffix_of(DType dtype);
/// "relu_f32"
std::string typed(std::string_view name, DType dtype);

/// The shortest that reads back as the same value.
std::string literal(const std::byte* element, DType dtype);
/// `value` rounded to the dtype.
std::string literal(double value, DType dtype);
std::string literal(int64_t value);
/// A string literal of any bytes, in printable ASCII.
std::string string_literal(std::string_view text);

/// Letters, digits and underscores only.
bool is_word(std::string_view text);
/// `words` has a space on either side of each.
bool is_among(std::string_view word, std::string_view words);
/// A word that starts with no digit, and is no keyword.
bool is_identifier(std::string_view text);
/// The prefix of a model's macros.
std::string in_capitals(std::string name);

/// With commas between.
std::string listed(const std::vector<std::string>& parts);
/// A line of code without strings or comments, broken where it is too long, and its newline.
std::string wrapped(std::string_view line);

}  // namespace spool::detail::c
