#include "core/internal/op.hpp"

namespace spool::detail {
namespace {

std::vector<const Op*>& registered_ops() {
  static std::vector<const Op*> ops;
  return ops;
}

}  // namespace

void print_setting(std::string& text, int64_t value) { text += fmt::format("{}", value); }
void print_setting(std::string& text, double value) { text += fmt::format("{}", value); }
void print_setting(std::string& text, const char* value) { text += value != nullptr ? value : "none"; }
void print_setting(std::string& text, const Shape& value) { text += to_string(value); }
void print_setting(std::string& text, const Parameters& value) {
  std::string list;  // fmt::join would take seconds to compile
  for (const double number : value.values) list += fmt::format("{}{}", list.empty() ? "" : ", ", number);
  text += fmt::format("{{{}}}", list);
}

std::string Attrs::text() const {
  std::string printed;
  if (type_ != nullptr) type_->print(printed, *this);
  return printed;
}

void Attrs::refuse_type() const { fail("op", "reads its settings {} as another type", text()); }

OpRegistration::OpRegistration(std::initializer_list<const Op*> ops) {
  registered_ops().insert(registered_ops().end(), ops);
}

const std::vector<const Op*>& OpRegistration::all() { return registered_ops(); }

}  // namespace spool::detail
