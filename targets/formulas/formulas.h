// The elementwise ops, the updates and the random stream, one element at a time, in C99. Exported C and CUDA
// are made of these; the CPU has vector code for the same formulas.
//
// A formula is named after its op and dtype, as in relu_f32 and add_i64. It takes the op's inputs and then
// its Parameters. Booleans are computed as u8. Define SPOOL_FORMULA to give the functions other qualifiers.
//
// The other headers here are templates, written for the element type `scalar`: TYPED(name) appends the dtype,
// and MATH(name) is libm's function for it. Their "---" and "Dtypes:" lines are for export_c: see
// targets/c/library.hpp.
#ifndef SPOOL_FORMULAS_H
#define SPOOL_FORMULAS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifndef SPOOL_FORMULA
#define SPOOL_FORMULA static inline
#endif

#ifdef __cplusplus
namespace spool::formulas {
#endif

#include "targets/formulas/untyped.h"

#define scalar float
#define TYPED(name) name##_f32
#define MATH(name) name##f
#include "targets/formulas/reals.h"
#include "targets/formulas/updates.h"
#undef scalar
#undef TYPED
#undef MATH

#define scalar double
#define TYPED(name) name##_f64
#define MATH(name) name
#include "targets/formulas/reals.h"
#include "targets/formulas/updates.h"
#undef scalar
#undef TYPED
#undef MATH

#define scalar int8_t
#define TYPED(name) name##_i8
#include "targets/formulas/integers.h"
#undef scalar
#undef TYPED

#define scalar uint8_t
#define TYPED(name) name##_u8
#include "targets/formulas/integers.h"
#undef scalar
#undef TYPED

#define scalar int32_t
#define TYPED(name) name##_i32
#include "targets/formulas/integers.h"
#undef scalar
#undef TYPED

#define scalar int64_t
#define TYPED(name) name##_i64
#include "targets/formulas/integers.h"
#undef scalar
#undef TYPED

#ifdef __cplusplus
}  // namespace spool::formulas
#endif

#endif
