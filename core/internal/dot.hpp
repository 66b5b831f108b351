// Writes a directed graph in Graphviz's DOT language.
#pragma once
#include <string>
#include <string_view>

#include "core/internal/fail.hpp"

namespace spool::detail {

class DotWriter {
 public:
  /// `id` is ours; `label` may hold a user's text, which stays text.
  void node(std::string_view id, std::string_view label, std::string_view shape) {
    std::string quoted;
    for (const char letter : label) {
      if (letter == '"' || letter == '\\') quoted += '\\';
      quoted += letter == '\n' ? "\\n" : letter == '&' ? "&amp;" : std::string(1, letter);
    }
    body_ += fmt::format("  {} [shape={}, label=\"{}\"];\n", id, shape, quoted);
  }
  void edge(std::string_view from, std::string_view to) { body_ += fmt::format("  {} -> {};\n", from, to); }
  std::string text() const { return "digraph spool {\n" + body_ + "}\n"; }

 private:
  std::string body_;
};

}  // namespace spool::detail
