#include "primitiv/autodiff/activations.h"

#include <numbers>

#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/ops/arithmetic.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::map;

constexpr float INVERSE_SQRT_2 = std::numbers::sqrt2_v<float> / 2;
constexpr float INVERSE_SQRT_PI = std::numbers::inv_sqrtpi_v<float>;
// (1 + tanh(v)) / 2 is sigmoid(2 v), and in the approximation of GELU 2 v is x (LINEAR + CUBIC x^2).
constexpr float LINEAR = 4 * INVERSE_SQRT_2 * INVERSE_SQRT_PI, CUBIC = 0.044715f * LINEAR;

Tensor normal_cdf(const Tensor &x) { return 0.5f * map(Op::ERF, x * INVERSE_SQRT_2) + 0.5f; }
Tensor normal_density(const Tensor &x) { return INVERSE_SQRT_2 * INVERSE_SQRT_PI * exp(-0.5f * (x * x)); }
Tensor cubic(const Tensor &x, float k) { return x * (x * x * k + LINEAR); }

Tensor gate_of(const Tensor &x, bool is_gelu) { return sigmoid(is_gelu ? cubic(x, CUBIC) : x); }

Tensor where_positive(const Tensor &x, const Tensor &yes, const Tensor &no) {
  return ops::select(less(0.f, x), yes, no);
}

/// At 0, the slope is that of the left branch and, as in PyTorch, the higher derivatives are those of the right one.
Tensor elu_gradient(const Tensor &x, float alpha, const Tensor &gy) {
  const Tensor power = with_gradient(
      x, [&] { return exp(x); },
      [x](const Tensor &y, const Tensor &g) { return ops::select(less(x, 0.f), g * y, 0.f); });
  return where_positive(x, gy, alpha * gy * power);
}

}  // namespace

Tensor Elu::forward(Forward &f) const {
  const Tensor &x = f.x(0);
  return with_gradient(
      x, [&] { return where_positive(x, x, alpha * map(Op::EXPM1, x)); },
      [x, a = alpha](const Tensor &, const Tensor &gy) { return elu_gradient(x, a, gy); });
}

void Elu::backward(Backward &b) const { b.gx(0).add(elu_gradient(b.x(0), alpha, b.gy())); }

Tensor Gelu::forward(Forward &f) { return mul_no_nan(normal_cdf(f.x(0)), f.x(0)); }

void Gelu::backward(Backward &b) {
  const Tensor &x = b.x(0);
  b.gx(0).add(b.gy() * (normal_cdf(x) + mul_no_nan(normal_density(x), x)));
}

Tensor SigmoidGated::forward(Forward &f) const {
  const Tensor gate = gate_of(f.x(0), is_gelu);
  // Beside 16-bit values the gate would take more memory than they do, so it is computed again.
  if (!is_narrow(f.type)) f.save(gate);
  return mul_no_nan(gate, f.x(0));
}

void SigmoidGated::backward(Backward &b) const {
  const Tensor &x = b.x(0);
  const Tensor gate = b.saved.empty() ? gate_of(x, is_gelu) : b.saved[0];
  const Tensor x_times_slope_of_u = is_gelu ? cubic(x, 3 * CUBIC) : x;
  b.gx(0).add(b.gy() * (gate + mul_no_nan(gate * (1 - gate), x_times_slope_of_u)));
}

}  // namespace primitiv::autodiff
