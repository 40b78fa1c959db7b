#include "primitiv/tensor/ops/attention/dropout.h"

#include "primitiv/plan/attention_dropout.h"
#include "primitiv/tensor/ops/arithmetic.h"

namespace primitiv::ops {
namespace {

using namespace arithmetic;
using plan::DROPOUT_MODULUS;

Tensor fraction_of(const Tensor &x) { return x - map(Op::FLOOR, x); }

/// A number below 2^24 as two digits to the base 2^12, whose products a float holds exactly.
struct Digits {
  static constexpr float BASE = 0x1p12f;

  explicit Digits(const Tensor &x) : high(map(Op::FLOOR, x * (1 / BASE))), low(x - high * BASE) {}

  Tensor high, low;
};

}  // namespace

DropoutNumbers dropout_numbers(const AttentionCall &call) {
  const Shape q = call.q.shape(), k = call.k.shape();
  const Shape query_runs({1, plan::dropout_run(q[2]), q[1]}, q.batch());
  const Shape key_runs({plan::dropout_run(k[2]), 1, k[1]}, q.batch());
  const u32 middle = query_runs.size(), end = middle + key_runs.size();
  const Tensor drawn = uniform(call.q.device(), {end}, call.draw);
  const Tensor odd = map(Op::FLOOR, (drawn * DROPOUT_MODULUS - 1.f) * 0.5f) * 2.f + 1.f;
  return {slice(reshape(slice(odd, 0, 0, middle), query_runs), 1, 0, q[2]),
          slice(reshape(slice(odd, 0, middle, end), key_runs), 0, 0, k[2])};
}

// The product modulo 2^24 is computed as a fraction of 2^24. No step needs more than 24 bits, so none rounds.
Tensor kept_by_dropout(const Tensor &of_queries, const Tensor &of_keys, float rate) {
  const Digits a(of_queries), b(of_keys);
  const Tensor b_low = b.low * (1 / Digits::BASE), b_high = b.high * (1 / Digits::BASE);
  const Tensor upper = fraction_of(fraction_of(a.high * b_low) + a.low * b_high);
  const Tensor product = fraction_of((upper - 1.f) + a.low * (b_low * (1 / Digits::BASE)));
  return less(product, static_cast<float>(plan::dropout_limit(rate)) / DROPOUT_MODULUS);
}

}  // namespace primitiv::ops
