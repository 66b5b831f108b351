// The formulas that are no templates: see formulas.h. ops/internal/random.hpp defines the random stream.

// --- threefry
// Threefry-2x32 with 20 rounds. The low half of each number is its first word.
SPOOL_FORMULA uint64_t threefry(uint64_t key, uint64_t counter) {
  const uint8_t rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[3] = {(uint32_t)key, (uint32_t)(key >> 32), (uint32_t)(key ^ key >> 32) ^ 0x1BD11BDAU};
  uint32_t first = (uint32_t)counter + keys[0];
  uint32_t second = (uint32_t)(counter >> 32) + keys[1];
  for (uint32_t stage = 1; stage <= 5; ++stage) {
    for (uint32_t turn = 0; turn < 4; ++turn) {
      const uint8_t rotation = rotations[(stage - 1) % 2 * 4 + turn];
      first += second;
      second = (second << rotation | second >> (32 - rotation)) ^ first;
    }
    first += keys[stage % 3];
    second += keys[(stage + 1) % 3] + stage;
  }
  return (uint64_t)second << 32 | first;
}
// --- random_stream: threefry
// The stream of a key, which is [seed, draw].
SPOOL_FORMULA uint64_t random_stream(const int64_t* key) {
  return threefry((uint64_t)key[0], (uint64_t)key[1]);
}
// --- random_word: threefry
SPOOL_FORMULA uint32_t random_word(uint64_t stream, uint64_t i) {
  return (uint32_t)(threefry(stream, i / 2) >> i % 2 * 32);
}
// --- rand_f32: random_word
SPOOL_FORMULA float rand_f32(uint64_t stream, uint64_t i) {
  return (float)(random_word(stream, i) >> 8) * 0x1p-24F;
}
// --- rand_f64: threefry
SPOOL_FORMULA double rand_f64(uint64_t stream, uint64_t i) {
  return (double)(threefry(stream, i) >> 11) * 0x1p-53;
}
// --- positive_rand_f32: random_word
SPOOL_FORMULA float positive_rand_f32(uint64_t stream, uint64_t i) {
  return (float)(random_word(stream, i) >> 1 | 1) * 0x1p-31F;
}
// --- positive_rand_f64: threefry
SPOOL_FORMULA double positive_rand_f64(uint64_t stream, uint64_t i) {
  return (double)(threefry(stream, i) >> 11 | 1) * 0x1p-53;
}
// --- randint_i64: threefry
SPOOL_FORMULA int64_t randint_i64(uint64_t stream, uint64_t i, int64_t low, uint64_t range) {
  return (int64_t)((uint64_t)low + threefry(stream, i) % range);
}
// --- floored_quotient
// Division by 0 gives 0, and the lowest value wraps around on -1.
SPOOL_FORMULA int64_t floored_quotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
// --- whole_power
SPOOL_FORMULA uint64_t whole_power(int64_t base, int64_t exponent) {
  uint64_t result = 1;
  uint64_t factor = (uint64_t)base;
  if (exponent < 0 && base != 1 && base != -1) return 0;
  for (uint64_t rest = (uint64_t)exponent; rest != 0; rest /= 2, factor *= factor) {
    if (rest % 2 != 0) result *= factor;
  }
  return result;
}
// --- quantize_f32
// Ties go to the even code, and NaN is taken as 0.
SPOOL_FORMULA int8_t quantize_f32(float x, float scale, float zero_point, float min, float max) {
  const float code = (isnan(x) ? 0 : rintf(x / scale)) + zero_point;
  return (int8_t)(code < min ? min : code > max ? max : code);
}
// --- dequantize_f32
SPOOL_FORMULA float dequantize_f32(int8_t code, float scale, float zero_point) {
  return ((float)code - zero_point) * scale;
}
// --- is_tiny_f32
SPOOL_FORMULA uint8_t is_tiny_f32(float x) { return fabsf(x) < 0x1p-126F; }
// --- is_tiny_f64
SPOOL_FORMULA uint8_t is_tiny_f64(double x) { return fabs(x) < 0x1p-1022; }
// --- update_settings
typedef struct {
  double weight_decay;     // Added to the gradient.
  double decoupled_decay;  // AdamW's.
  double beta1;            // Also the momentum of SGD and RMSprop.
  double beta2;            // Also RMSprop's alpha.
  double dampening;
  double eps;
  double rate_decay;  // Adagrad's.
  int maximize;
  int nesterov;
} update_settings;
// --- advance_bias_correction
// Keeps beta^steps as a running product, and gives 1 - beta^steps.
SPOOL_FORMULA double advance_bias_correction(double* power, double beta) {
  *power = *power < 1e-20 ? 0 : *power * beta;
  return 1 - *power;
}
