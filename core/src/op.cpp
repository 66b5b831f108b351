#include "core/internal/op.hpp"

namespace spool::detail {
namespace {

std::vector<const Op*>& registered_ops() {
  static std::vector<const Op*> ops;
  return ops;
}

}  // namespace

OpRegistration::OpRegistration(std::initializer_list<const Op*> ops) {
  registered_ops().insert(registered_ops().end(), ops);
}

const std::vector<const Op*>& OpRegistration::all() { return registered_ops(); }

}  // namespace spool::detail
