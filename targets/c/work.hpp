// The memory of a function's temporaries. C lets an array hold only its own type and bytes, so each wider
// dtype has an array of its own, and i8, u8 and booleans share that of f32.
#pragma once
#include <array>

#include "compiler/internal/graph.hpp"

namespace spool::detail::c {

/// The widest first.
inline constexpr std::array work_dtypes{DType::f64, DType::i64, DType::f32, DType::i32};
/// In elements, beside work_dtypes.
using WorkSizes = std::array<int64_t, work_dtypes.size()>;

/// Makes room for `other` too.
void widen(WorkSizes& sizes, const WorkSizes& other);

struct Work {
  explicit Work(const Graph& graph);

  std::vector<int64_t> offsets;          ///< By buffer, in bytes from the start of its array.
  std::vector<int64_t> scratch_offsets;  ///< By instruction, in bytes from the start of its array.
  WorkSizes sizes{};
};

/// What the instruction's kernel needs only while it runs.
int64_t scratch_bytes(const Instruction& instruction);
/// Of the array that has those bytes.
DType scratch_dtype(const Instruction& instruction);
/// Whether its result may take the memory of an input that is needed no more.
bool works_in_place(const Instruction& instruction);
/// Of a product or a convolution, and otherwise 0.
int64_t multiply_adds(const Instruction& instruction);

}  // namespace spool::detail::c
