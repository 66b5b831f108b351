// A template: see formulas.h. Signed overflow is undefined, so integers wrap as unsigned ones.
// Dtypes: i8 u8 i32 i64
#include "targets/formulas/relations.h"

// --- add
SPOOL_FORMULA scalar TYPED(add)(scalar a, scalar b) { return (scalar)((uint64_t)a + (uint64_t)b); }
// --- sub
SPOOL_FORMULA scalar TYPED(sub)(scalar a, scalar b) { return (scalar)((uint64_t)a - (uint64_t)b); }
// --- mul
SPOOL_FORMULA scalar TYPED(mul)(scalar a, scalar b) { return (scalar)((uint64_t)a * (uint64_t)b); }
// --- maximum
SPOOL_FORMULA scalar TYPED(maximum)(scalar a, scalar b) { return (scalar)(a < b ? b : a); }
// --- minimum
SPOOL_FORMULA scalar TYPED(minimum)(scalar a, scalar b) { return (scalar)(b < a ? b : a); }
// --- is_nan
SPOOL_FORMULA uint8_t TYPED(is_nan)(scalar x) {
  (void)x;
  return 0;
}
// --- floor_divide: floored_quotient
SPOOL_FORMULA scalar TYPED(floor_divide)(scalar a, scalar b) { return (scalar)floored_quotient(a, b); }
// --- remainder: floored_quotient
SPOOL_FORMULA scalar TYPED(remainder)(scalar a, scalar b) {
  return (scalar)((uint64_t)(b == 0 ? 0 : a) - (uint64_t)floored_quotient(a, b) * (uint64_t)b);
}
// --- pow: whole_power
SPOOL_FORMULA scalar TYPED(pow)(scalar base, scalar exponent) { return (scalar)whole_power(base, exponent); }
