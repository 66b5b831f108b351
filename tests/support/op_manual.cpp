#include "tests/support/op_manual.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/paths.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

constexpr const char* name_letters = "abcdefghijklmnopqrstuvwxyz0123456789_";

std::string leading_name(const std::string& text) {
  return text.substr(0, text.find_first_not_of(name_letters));
}

std::vector<std::string> pieces_of(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) {
    piece.erase(0, piece.find_first_not_of(' '));
    pieces.push_back(piece.erase(piece.find_last_not_of(' ') + 1));
  }
  return pieces;
}

/// In the words of docs/reference/ops.md.
std::string describe_dtypes(const std::vector<DType>& dtypes) {
  std::string list;
  for (const DType dtype : dtypes) list += std::string(list.empty() ? "" : ", ") + name_of(dtype);
  const std::string floating = "f32, f64, f16, bf16";
  const std::string numbers = floating + ", i8, u8, i32, i64";
  return dtypes.size() == 9 ? "all" : list == numbers ? "numbers" : list == floating ? "floating" : list;
}

/// Functions are declared from the first column, as "Type name(".
std::set<std::string> public_op_names() {
  std::set<std::string> names;
  for (const auto& header : std::filesystem::directory_iterator(source_path("ops/include/spool/ops"))) {
    std::ifstream file(header.path());
    for (std::string line; std::getline(file, line);) {
      const size_t parenthesis = line.find('(');
      if (parenthesis == std::string::npos || line[0] == ' ' || line[0] == '/') continue;
      const size_t start = line.rfind(' ', parenthesis) + 1;
      const std::string name = line.substr(start, parenthesis - start);
      if (!name.starts_with("operator")) names.insert(name);
    }
  }
  return names;
}

}  // namespace

DtypeProbes::DtypeProbes() {
  std::ifstream file(source_path("docs/reference/ops.md"));
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> cells = pieces_of(line, '|');
    if (!line.starts_with("| `") || cells.size() < 5) continue;
    const std::vector<std::string> quoted = pieces_of(cells[1], '`');
    for (size_t i = 1; i < quoted.size(); i += 2) manual_[leading_name(quoted[i])] = {cells[2], cells[3]};
  }
}

Tensor DtypeProbes::attempt(Expression expression, DType given, bool sparse) {
  dtype = given;
  t = longs({0, 1, 3, 2}, {2, 2}).to(dtype);
  u = longs({2, 1, 1, 3}, {2, 2}).to(dtype);
  v = longs({2, 1}).to(dtype);
  if (sparse) t = t.to_sparse();
  manual_seed(1);
  try {
    return expression();
  } catch (const Error&) {
    return {};
  }
}

std::vector<DType> DtypeProbes::compare_dtypes(const std::string& python, Expression expression,
                                               bool all_of_pytorch) {
  std::vector<DType> taken;
  Tensor digests = python.empty() ? Tensor() : reference_for("dtypes", python);
  for (int code = 0; code <= static_cast<int>(DType::boolean); ++code) {
    const Tensor result = attempt(expression, static_cast<DType>(code));
    if (result.defined()) taken.push_back(dtype);
    if (python.empty()) continue;
    INFO(python, " in ", std::string(name_of(dtype)));
    if (select(digests, 0, 0).item<int>() < 0) {
      digests = slice(digests, 0, 1, digests.numel());
      continue;
    }
    const Verdict verdict = matches_digest(result, digests, false);
    if (result.defined() || all_of_pytorch || is_floating(dtype)) CHECK(verdict);
  }
  return taken;
}

void DtypeProbes::promotes(const std::string& python, Expression expression) {
  compare_dtypes(python, expression, true);
}

void DtypeProbes::probe(const std::string& python, const std::string& source, Expression expression) {
  const std::string name = leading_name(source);
  probed_.insert(name);
  const std::vector<DType> taken = compare_dtypes(python, expression, false);
  INFO("docs/reference/ops.md, row of ", name);
  REQUIRE(!taken.empty());
  CHECK(manual_[name].dtypes == describe_dtypes(taken));

  const bool takes_matrix = source.find("(t") != std::string::npos || source.find("{t") != std::string::npos;
  const Tensor of_csr = takes_matrix ? attempt(expression, taken[0], true) : Tensor();
  const std::string layout = !of_csr.defined() ? "" : of_csr.is_sparse() ? "CSR" : "dense";
  CHECK(manual_[name].csr == layout);
  if (of_csr.defined()) CHECK(is_close(of_csr, attempt(expression, taken[0])));
}

void DtypeProbes::check_manual_is_complete(const std::set<std::string>& exempt) {
  const std::set<std::string> declared = public_op_names();
  for (const std::string& name : declared) {
    CHECK_MESSAGE(manual_.contains(name), name, " has no row in docs/reference/ops.md");
    if (probed_.contains(name) || exempt.contains(name)) continue;
    const auto row =
        std::ranges::find(table(), name, [](const Row& each) { return leading_name(each.name); });
    REQUIRE_MESSAGE(row != table().end(), name, " has no row in the op table");
    probe("", name, [&] { return row->call(draw(row->cases.at(0), dtype)); });
  }
  for (const auto& row : manual_)
    CHECK_MESSAGE(declared.contains(row.first), "docs/reference/ops.md lists ", row.first,
                  ", which no header has");
}

}  // namespace spool::test
