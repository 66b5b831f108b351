// The random ops. Each is a pure function of a key, the i64 [seed, draw] that next_key() gives.
//
// With threefry(key, counter) for Threefry-2x32 at 20 rounds on 64-bit numbers, low word first:
//   block(j) = threefry(threefry(seed, draw), j)
//   word(i)  = the low half of block(i / 2) for an even i, and the high half for an odd one
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct RandomAttrs {
  Shape shape;
  int64_t dtype;
  int64_t low = 0;     ///< Of randint.
  uint64_t range = 0;  ///< Of randint.
};

/// (key), RandomAttrs. f32: `(word(i) >> 8) * 2^-24`. f64: `(block(i) >> 11) * 2^-53`.
extern const Op rand_op;
/// (key), RandomAttrs. Elements 2j and 2j + 1 are `sqrt(-2 log(u))` times the cos and the sin of `2 pi v`,
/// where v is rand_op's element 2j + 1. In f32 u is `(word(2j) >> 1 | 1) * 2^-31`, and in f64
/// `(block(2j) >> 11 | 1) * 2^-53`.
extern const Op randn_op;
/// (key), RandomAttrs. i64: `low + block(i) % range`.
extern const Op randint_op;

struct DropoutAttrs {
  int64_t threshold;  ///< From -1 to 2^31 - 1.
  double scale;
};
/// For a probability from 0 to 1 of dropping an element.
DropoutAttrs dropout_attrs(double p);
/// (x, key), DropoutAttrs: `x[i] * (word(i) >> 1 > threshold ? scale : 0)`, compared as signed numbers. It is
/// its own backward op, so no mask is kept.
extern const Op dropout_op;

}  // namespace spool::detail
