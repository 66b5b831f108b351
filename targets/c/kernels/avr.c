// Every export has this piece, which only avr-gcc sees.
#include <float.h>
#include <math.h>

// --- avr_math
// What avr-libc lacks. Its double is a float, so each serves for both.
#if defined(__AVR__) && DBL_MANT_DIG < 53
static inline float avr_rint(float x) { return fabs(x) < 0x1p23f ? copysign((float)lrint(x), x) : x; }
// The quotients take back what rounding did to u.
static inline float avr_log1p(float x) {
  const float u = 1 + x;
  return u == 1 ? x : x > 1 ? log(u) : log(u) * x / (u - 1);
}
static inline float avr_expm1(float x) {
  const float u = exp(x);
  return u == 1 ? x : fabs(x) > 1 ? u - 1 : (u - 1) * x / log(u);
}
// Abramowitz and Stegun's 7.1.26, within 2e-7.
static inline float avr_erfc(float x) {
  const float t = 1 / (1 + 0.3275911f * fabs(x));
  const float tail =
      exp(-x * x) * t *
      (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  return x < 0 ? 2 - tail : tail;
}
#define rint avr_rint
#define rintf avr_rint
#define log1p avr_log1p
#define log1pf avr_log1p
#define expm1 avr_expm1
#define expm1f avr_expm1
#define erfc avr_erfc
#define erfcf avr_erfc
#define erf(x) (1 - avr_erfc(x))
#define erff erf
#endif
