// The optimizers' updates, as a template: see formulas.h and ops/internal/updates.hpp.
// begin_update() runs once for a parameter, or begin_RULE() if it has a clock to advance. RULE() then runs on
// each element.

// Dtypes: f32 f64

// --- update_step begin_update: update_settings
// All of an update that does not depend on the element.
typedef struct {
  scalar rate;
  scalar sign;  // Of the gradient.
  scalar weight_decay;
  scalar shrink;
  scalar keep_first, take_first;
  scalar keep_second, take_second;
  scalar root_scale;
  scalar eps;
  int nesterov;
} TYPED(update_step);

SPOOL_FORMULA TYPED(update_step) TYPED(begin_update)(const update_settings* settings, double rate) {
  TYPED(update_step) step;
  step.rate = (scalar)rate;
  step.sign = (scalar)(settings->maximize ? -1 : 1);
  step.weight_decay = (scalar)settings->weight_decay;
  step.shrink = step.take_first = step.root_scale = 1;
  step.keep_first = (scalar)settings->beta1;
  step.keep_second = (scalar)settings->beta2;
  step.take_second = (scalar)(1 - settings->beta2);
  step.eps = (scalar)settings->eps;
  step.nesterov = settings->nesterov;
  return step;
}
// --- adjusted: update_step
SPOOL_FORMULA scalar TYPED(adjusted)(const TYPED(update_step) * step, scalar gradient, scalar parameter) {
  return step->sign * gradient + (step->weight_decay != 0 ? step->weight_decay * parameter : 0);
}
// --- blend_into: is_tiny
// A moving average. What would decay into a denormal, and slow each later step, is 0.
SPOOL_FORMULA scalar TYPED(blend_into)(scalar* average, scalar keep, scalar take, scalar value) {
  const scalar sum = keep * *average + take * value;
  return *average = TYPED(is_tiny)(sum) ? 0 : sum;
}
// --- sgd: update_step adjusted
SPOOL_FORMULA void TYPED(sgd)(const TYPED(update_step) * step, scalar gradient, scalar* parameter) {
  *parameter -= step->rate * TYPED(adjusted)(step, gradient, *parameter);
}
// --- begin_sgd_momentum: update_step update_settings
// The momentum starts as the first gradient, undamped.
SPOOL_FORMULA TYPED(update_step)
    TYPED(begin_sgd_momentum)(const update_settings* settings, double rate, double* steps) {
  TYPED(update_step) step = TYPED(begin_update)(settings, rate);
  if (steps[0]++ > 0) step.take_first = (scalar)(1 - settings->dampening);
  return step;
}
// --- sgd_momentum: update_step adjusted blend_into
SPOOL_FORMULA void TYPED(sgd_momentum)(const TYPED(update_step) * step, scalar gradient, scalar* parameter,
                                       scalar* momentum) {
  const scalar g = TYPED(adjusted)(step, gradient, *parameter);
  const scalar velocity = TYPED(blend_into)(momentum, step->keep_first, step->take_first, g);
  *parameter -= step->rate * (step->nesterov ? step->keep_first * velocity + g : velocity);
}
// --- begin_adam: update_step update_settings advance_bias_correction
// `counts` is [steps, beta1^steps, beta2^steps].
SPOOL_FORMULA TYPED(update_step)
    TYPED(begin_adam)(const update_settings* settings, double rate, double* counts) {
  TYPED(update_step) step = TYPED(begin_update)(settings, rate);
  counts[0] += 1;
  step.rate = (scalar)(rate / advance_bias_correction(&counts[1], settings->beta1));
  step.root_scale = (scalar)(1 / sqrt(advance_bias_correction(&counts[2], settings->beta2)));
  step.shrink = (scalar)(1 - rate * settings->decoupled_decay);
  step.take_first = (scalar)(1 - settings->beta1);
  return step;
}
// --- adam: update_step adjusted blend_into
SPOOL_FORMULA void TYPED(adam)(const TYPED(update_step) * step, scalar gradient, scalar* parameter,
                               scalar* exp_avg, scalar* exp_avg_sq) {
  const scalar g = TYPED(adjusted)(step, gradient, *parameter);
  const scalar first = TYPED(blend_into)(exp_avg, step->keep_first, step->take_first, g);
  const scalar second = TYPED(blend_into)(exp_avg_sq, step->keep_second, step->take_second * g, g);
  const scalar direction = first / (MATH(sqrt)(second) * step->root_scale + step->eps);
  *parameter = *parameter * step->shrink - step->rate * direction;
}
// --- begin_adagrad: update_step update_settings
SPOOL_FORMULA TYPED(update_step)
    TYPED(begin_adagrad)(const update_settings* settings, double rate, double* steps) {
  return TYPED(begin_update)(settings, rate / (1 + steps[0]++ * settings->rate_decay));
}
// --- adagrad: update_step adjusted blend_into
SPOOL_FORMULA void TYPED(adagrad)(const TYPED(update_step) * step, scalar gradient, scalar* parameter,
                                  scalar* sum) {
  const scalar g = TYPED(adjusted)(step, gradient, *parameter);
  *parameter -= step->rate * (g / (MATH(sqrt)(TYPED(blend_into)(sum, 1, g, g)) + step->eps));
}
// --- rmsprop: update_step adjusted blend_into at_least
// `momentum` and `grad_avg` are null where the settings do not need them.
SPOOL_FORMULA void TYPED(rmsprop)(const TYPED(update_step) * step, scalar gradient, scalar* parameter,
                                  scalar* square_avg, scalar* momentum, scalar* grad_avg) {
  const scalar g = TYPED(adjusted)(step, gradient, *parameter);
  scalar second = TYPED(blend_into)(square_avg, step->keep_second, step->take_second * g, g);
  if (grad_avg != NULL) {
    const scalar mean = TYPED(blend_into)(grad_avg, step->keep_second, step->take_second, g);
    second = TYPED(at_least)(second - mean * mean, 0);
  }
  const scalar scaled = g / (MATH(sqrt)(second) + step->eps);
  *parameter -=
      step->rate * (momentum != NULL ? TYPED(blend_into)(momentum, step->keep_first, 1, scaled) : scaled);
}
