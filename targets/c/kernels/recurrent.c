// One direction of a recurrent layer, a row of the batch at a time: see ops/internal/recurrent.hpp.
#include "targets/c/kernels/matmul.h"

// --- recurrence_shape recurrence_place: SPOOL_INLINE product_shape
typedef struct {
  size_t steps, batch, inputs, hidden, gates, kept;  // The last two count floats, for one row.
  int is_lstm, is_gru, is_tanh, descends, batch_first;
  product_shape with_input, with_state;  // Each with its weight,
  product_shape of_input, of_state;      // and that weight's gradient.
} recurrence_shape;

// Of the row that is next after `done` others, among [steps, batch], and in the output.
SPOOL_INLINE size_t recurrence_place(const recurrence_shape* shape, size_t done, size_t* in_output) {
  const size_t row = done % shape->batch, step = done / shape->batch;
  const size_t t = shape->descends ? shape->steps - 1 - step : step;
  *in_output = (shape->batch_first ? row * shape->steps + t : t * shape->batch + row) * shape->hidden;
  return t * shape->batch + row;
}

// --- advance_unit: SPOOL_INLINE recurrence_shape sigmoid_f32 relu_f32
// All arrays start at the unit, and go on a gate at a time. `kept` may be null.
SPOOL_INLINE void advance_unit(const recurrence_shape* shape, const float* input, const float* own, float* h,
                               float* c, float* kept) {
  const size_t n = shape->hidden;
  float v[6] = {*h};
  if (shape->is_lstm) {
    v[1] = *c;
    for (size_t gate = 0; gate < 4; ++gate) {
      const float sum = input[gate * n] + own[gate * n];
      v[2 + gate] = gate == 2 ? tanhf(sum) : sigmoid_f32(sum);
    }
    *c = v[3] * *c + v[2] * v[4];
    *h = v[5] * tanhf(*c);
  } else if (shape->is_gru) {
    for (size_t gate = 0; gate < 2; ++gate) v[1 + gate] = sigmoid_f32(input[gate * n] + own[gate * n]);
    v[4] = own[2 * n];
    v[3] = tanhf(input[2 * n] + v[1] * v[4]);
    *h = v[3] + v[2] * (*h - v[3]);
  } else {
    *h = v[1] = shape->is_tanh ? tanhf(*input + *own) : relu_f32(*input + *own);
  }
  for (size_t i = 0; kept != NULL && i < shape->kept / n; ++i) kept[i * n] = v[i];
}

// --- recurrence: SPOOL_INLINE recurrence_place advance_unit matmul_f32
// `h` and `c` hold the first state, and get the last. `sums` has room for twice the gates.
SPOOL_INLINE void recurrence(const recurrence_shape* shape, const float* x, const float* weight_ih,
                             const float* weight_hh, const float* bias_ih, const float* bias_hh,
                             const uint8_t* live, float* output, float* kept, float* h, float* c,
                             float* sums) {
  const size_t n = shape->hidden;
  for (size_t done = 0, at; done < shape->steps * shape->batch; ++done) {
    const size_t place = recurrence_place(shape, done, &at), state = done % shape->batch * n;
    if (live != NULL && !live[place]) {
      memset(output + at, 0, n * sizeof *output);
      if (kept != NULL) memset(kept + place * shape->kept, 0, shape->kept * sizeof *kept);
      continue;
    }
    matmul_f32(&shape->with_input, x + place * shape->inputs, weight_ih, NULL, bias_ih, NULL, sums);
    matmul_f32(&shape->with_state, h + state, weight_hh, NULL, bias_hh, NULL, sums + shape->gates);
    for (size_t i = 0; i < n; ++i) {
      advance_unit(shape, sums + i, sums + shape->gates + i, h + state + i,
                   shape->is_lstm ? c + state + i : NULL,
                   kept != NULL ? kept + place * shape->kept + i : NULL);
      output[at + i] = h[state + i];
    }
  }
}

// --- retreat_unit: SPOOL_INLINE recurrence_shape
// Gives the gradients of the gates' two shares, and the part of that of h which passes no weight.
SPOOL_INLINE float retreat_unit(const recurrence_shape* shape, const float* kept, float dh, float* dc,
                                float* input, float* own) {
  const size_t n = shape->hidden;
  if (shape->is_gru) {
    const float r = kept[n], z = kept[2 * n], fresh = kept[3 * n];
    input[2 * n] = dh * (1 - z) * (1 - fresh * fresh);
    own[2 * n] = input[2 * n] * r;
    own[n] = input[n] = dh * (kept[0] - fresh) * z * (1 - z);
    own[0] = input[0] = input[2 * n] * kept[4 * n] * r * (1 - r);
    return dh * z;
  }
  if (shape->is_lstm) {
    const float c = kept[n], i = kept[2 * n], f = kept[3 * n], g = kept[4 * n], o = kept[5 * n];
    const float shown = tanhf(f * c + i * g), total = *dc + dh * o * (1 - shown * shown);
    input[0] = total * g * i * (1 - i);
    input[n] = total * c * f * (1 - f);
    input[2 * n] = total * i * (1 - g * g);
    input[3 * n] = dh * shown * o * (1 - o);
    *dc = total * f;
  } else {
    input[0] = shape->is_tanh ? dh * (1 - kept[n] * kept[n]) : kept[n] > 0 ? dh : 0;
  }
  return 0;
}

// --- recurrence_backward: SPOOL_INLINE recurrence_place retreat_unit matmul_f32
// `dh` and `dc` hold the last state's gradients, and get the first's. The other results start as zeros, and
// those of x and the weights may be null.
SPOOL_INLINE void recurrence_backward(const recurrence_shape* shape, const float* kept,
                                      const float* weight_ih, const float* weight_hh, const float* x,
                                      const float* doutput, const uint8_t* live, float* dx, float* dweight_ih,
                                      float* dweight_hh, float* dbias, float* dh, float* dc, float* sums) {
  const size_t n = shape->hidden, second = shape->is_gru ? shape->gates : 0;
  for (size_t done = 0, at; done < shape->steps * shape->batch; ++done) {
    const size_t place = recurrence_place(shape, done, &at), state = done % shape->batch * n;
    const float* step = kept + place * shape->kept;
    if (live != NULL && !live[place]) continue;
    for (size_t i = 0; i < n; ++i) {
      const float arriving = dh[state + i] + (doutput != NULL ? doutput[at + i] : 0);
      dh[state + i] = retreat_unit(shape, step + i, arriving, shape->is_lstm ? dc + state + i : NULL,
                                   sums + i, sums + second + i);
    }
    for (size_t i = 0; i < second + shape->gates; ++i) dbias[i] += sums[i];
    matmul_f32(&shape->with_state, sums + second, weight_hh, NULL, NULL, dh + state, dh + state);
    if (dx != NULL)
      matmul_f32(&shape->with_input, sums, weight_ih, NULL, NULL, NULL, dx + place * shape->inputs);
    if (dweight_ih != NULL)
      matmul_f32(&shape->of_input, sums, x + place * shape->inputs, NULL, NULL, dweight_ih, dweight_ih);
    if (dweight_hh != NULL)
      matmul_f32(&shape->of_state, sums + second, step, NULL, NULL, dweight_hh, dweight_hh);
  }
}
