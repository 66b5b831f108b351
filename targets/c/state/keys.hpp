// What an image knows each member of the state by. A key follows from the model as it was written, and from
// its tensors at export, but not from the other steps, the optimizer, or any pass. Saved images hold keys, so
// the way they are made never changes.
#pragma once
#include "targets/c/tensors.hpp"

namespace spool::detail::c {

struct Identity {
  /// One for each step that it may have been learned in. An image holds the first.
  std::vector<uint64_t> keys;
  /// A model without a place for it is another model. The rest is an optimizer's, or may start anew.
  bool is_learned = false;
};

struct ImageKeys {
  ImageKeys(const std::vector<Function>& functions, const Tensors& tensors,
            const std::map<std::string, Tensor>& named);

  std::vector<Identity> identities;  ///< Beside Tensors::variables().
  uint64_t model = 0;  ///< The first learned key, or for want of one a hash of the steps' outputs.
};

}  // namespace spool::detail::c
