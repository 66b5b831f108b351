// The gates of one step of a recurrent layer, for one row of the batch. recurrence.hpp says what is kept.
#pragma once
#include <cstdint>

namespace spool::kernels {

struct CellForward {
  const float* from_input;
  const float* from_state;
  float* h;  ///< Updated, as is the next.
  float* c;
  float* output;
  float* kept;             ///< May be null.
  const float* next_kept;  ///< Of the next step, or null. It is fetched into L2 meanwhile.
};

/// All but `kept` are gradients.
struct CellBackward {
  const float* kept;
  const float* next_kept;
  const float* output;  ///< May be null.
  float* h;             ///< Becomes that of the earlier h, apart from what passes through the product.
  float* c;
  float* from_input;
  float* from_state;  ///< Written for a GRU. Otherwise it equals `from_input`.
};

struct CellKernels {
  void (*forward)(CellForward row, int64_t hidden);
  void (*backward)(CellBackward row, int64_t hidden);
};

/// In the order of detail::Cell.
const CellKernels* cell_kernels();

}  // namespace spool::kernels
