// From products to weights: the scale, the soft cap, the bias and the exponential.

#define LOG2_E 1.44269504f
#define LOWEST -3.402823466e38f

// Scores are kept in units of log 2, unless they have a bias. That may be the lowest float, and would overflow.
#define UNIT (HAS_BIAS ? 1.0f : LOG2_E)

ALWAYS_INLINE float exponential(float x) { return power_of_two(HAS_BIAS ? x * LOG2_E : x); }
ALWAYS_INLINE float logarithm(float x) { return HAS_BIAS ? log(x) : log2(x); }

// The approximation is as exact as a 16-bit operand is.
ALWAYS_INLINE float hyperbolic_tangent(float x) {
#if HAS_PTX && NARROW
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return tanh(x);
#endif
}

// Turns the products `s` into scores. With a soft cap, `capped` gets them before their bias.
ALWAYS_INLINE void finish_scores(float *s, float *capped, const float *bias, const Sizes *g) {
  const float factor = HAS_SOFTCAP ? g->scale * g->inverse_softcap : g->scale * UNIT;
  UNROLLED for (uint i = 0; i < SCORES; ++i) {
    if (HAS_SOFTCAP) {
      capped[i] = hyperbolic_tangent(s[i] * factor) * (g->softcap * UNIT);
      s[i] = HAS_BIAS ? capped[i] + bias[i] : capped[i];
    } else {
      s[i] = HAS_BIAS ? MULTIPLY_ADD(s[i], factor, bias[i]) : s[i] * factor;
    }
  }
}

ALWAYS_INLINE float slope_of_cap(float capped, const Sizes *g) {
  const float tangent = capped * (g->inverse_softcap * (1 / UNIT));
  return MULTIPLY_ADD(-tangent, tangent, 1.0f);
}

// The statistics that the gradient needs of a query: its maximum score, and the reciprocal of its sum of exponentials.
// For 16-bit types, the first holds the log-sum-exp and the second is 1.
ALWAYS_INLINE float2 moments_of(float top, float sum) {
  return NARROW ? FLOAT2(top + logarithm(fmax(sum, 1.0f)), 1) : FLOAT2(top, 1 / fmax(sum, 1.0f));
}

ALWAYS_INLINE float weight_of(float x, float top, float share) { return exponential(x - top) * (NARROW ? 1 : share); }
