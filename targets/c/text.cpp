#include "targets/c/text.hpp"

#include <algorithm>
#include <cmath>

#include "core/internal/dtypes.hpp"

namespace spool::detail::c {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_word_letter(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

template <class T>
std::string real_literal(T value) {
  const std::string cast = sizeof(T) == sizeof(double) ? "(double)" : "";
  if (std::isnan(value)) return cast + "NAN";
  if (std::isinf(value)) return (value < 0 ? "-" : "") + cast + "INFINITY";
  std::string digits = fmt::format("{}", value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return cast.empty() ? digits + "f" : digits;
}

}  // namespace

const char* type_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return "float";
    case DType::f64: return "double";
    case DType::i8: return "int8_t";
    case DType::u8:
    case DType::boolean: return "uint8_t";
    case DType::i32: return "int32_t";
    case DType::i64: return "int64_t";
    default: fail(who, "C has no type for dtype {}; convert the model and its inputs to f32", dtype);
  }
}

const char* suffix_of(DType dtype) { return name_of(dtype == DType::boolean ? DType::u8 : dtype); }

std::string typed(std::string_view name, DType dtype) { return fmt::format("{}_{}", name, suffix_of(dtype)); }

// The lowest value is no literal, since its magnitude does not fit.
std::string literal(int64_t value) { return value == INT64_MIN ? "INT64_MIN" : fmt::format("{}", value); }

std::string literal(const std::byte* element, DType dtype) {
  return visit_dtype(dtype == DType::boolean ? DType::u8 : dtype, [&]<class T>(T value) {
    std::memcpy(&value, element, sizeof(T));
    if constexpr (std::is_floating_point_v<T>) {
      return real_literal(value);
    } else {
      return literal(int64_t{value});
    }
  });
}

std::string literal(double value, DType dtype) {
  alignas(8) std::byte element[8];
  convert(&value, DType::f64, element, dtype, 1);
  return literal(element, dtype);
}

std::string string_literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    // Question marks could start a trigraph.
    const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
    quoted += plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  }
  return quoted + '"';
}

bool is_word(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_word_letter); }

bool is_among(std::string_view word, std::string_view words) {
  return words.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

bool is_identifier(std::string_view text) {
  constexpr std::string_view keywords =
      " auto break case char const continue default do double else enum extern float for goto if inline int"
      " long register restrict return short signed sizeof static struct switch typedef union unsigned void"
      " volatile while _Bool _Complex _Imaginary ";
  return is_word(text) && !is_digit(text[0]) && !is_among(text, keywords);
}

std::string in_capitals(std::string name) {
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return name;
}

std::string listed(const std::vector<std::string>& parts) {
  std::string list;
  for (const std::string& part : parts) list.append(list.empty() ? "" : ", ").append(part);
  return list;
}

std::string wrapped(std::string_view line) {
  constexpr size_t width = 110;
  const size_t indent = std::min(line.find_first_not_of(' '), line.size());
  std::string lines;
  size_t margin = indent;
  for (line.remove_prefix(indent); margin + line.size() > width; margin = indent + 4) {
    const std::string_view fitting = line.substr(0, width - std::min(margin, width / 2));
    size_t end = fitting.rfind(", ");
    end = end != std::string_view::npos && end > fitting.size() / 2 ? end + 1 : fitting.rfind(' ');
    if (end == std::string_view::npos) break;
    lines.append(margin, ' ').append(line.substr(0, end)).append("\n");
    line.remove_prefix(end + 1);
  }
  return lines.append(margin, ' ').append(line).append("\n");
}

}  // namespace spool::detail::c
