// A template: see formulas.h.
// Dtypes: f32 f64 i8 u8 i32 i64

// --- lt
SPOOL_FORMULA uint8_t TYPED(lt)(scalar a, scalar b) { return a < b; }
// --- le
SPOOL_FORMULA uint8_t TYPED(le)(scalar a, scalar b) { return a <= b; }
// --- eq
SPOOL_FORMULA uint8_t TYPED(eq)(scalar a, scalar b) { return a == b; }
// --- ne
SPOOL_FORMULA uint8_t TYPED(ne)(scalar a, scalar b) { return a != b; }
// --- where
SPOOL_FORMULA scalar TYPED(where)(uint8_t condition, scalar a, scalar b) {
  return (scalar)(condition != 0 ? a : b);
}
// --- at_least
// This and at_most keep a NaN in x.
SPOOL_FORMULA scalar TYPED(at_least)(scalar x, scalar low) { return (scalar)(x < low ? low : x); }
// --- at_most
SPOOL_FORMULA scalar TYPED(at_most)(scalar x, scalar high) { return (scalar)(x > high ? high : x); }
// --- clamp: at_most at_least
SPOOL_FORMULA scalar TYPED(clamp)(scalar x, scalar low, scalar high) {
  return TYPED(at_most)(TYPED(at_least)(x, low), high);
}
