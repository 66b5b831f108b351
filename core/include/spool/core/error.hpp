#pragma once
#include <stdexcept>

namespace spool {

/// Every misuse throws this, in release builds too, before anything is changed.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace spool
