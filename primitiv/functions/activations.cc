#include "primitiv/functions/activations.h"

#include <functional>
#include <numbers>

#include "primitiv/functions/define.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

constexpr float INVERSE_SQRT_2 = std::numbers::sqrt2_v<float> / 2;
constexpr float INVERSE_SQRT_PI = std::numbers::inv_sqrtpi_v<float>;
// (1 + tanh(u)) / 2 is sigmoid(2 u), and in gelu_tanh 2 u is x (LINEAR + CUBIC x^2).
constexpr float LINEAR = 4 * INVERSE_SQRT_2 * INVERSE_SQRT_PI, CUBIC = 0.044715f * LINEAR;

Tensor normal_cdf(const Tensor &x) { return 0.5f * map(Op::ERF, x * INVERSE_SQRT_2) + 0.5f; }
Tensor normal_density(const Tensor &x) { return INVERSE_SQRT_2 * INVERSE_SQRT_PI * exp(-0.5f * (x * x)); }
Tensor cubic(const Tensor &x, float k) { return x * (x * x * k + LINEAR); }

/// x sigmoid(u), given u and x du/dx as functions of x.
template <NodeOrTensor Var, typename U, typename Stretch>
Var gated_by_sigmoid(const char *name, const Var &x, U u, Stretch stretch) {
  const auto forward = [u](Forward &f) {
    const Tensor gate = sigmoid(u(f.x(0)));
    // Beside 16-bit values the gate would take more memory than they do, so it is computed again.
    if (!is_narrow(f.type)) f.save(gate);
    return weigh(gate, f.x(0));
  };
  return apply<Var>({name, x.shape(), KEEP_X, {}, by_sample()}, {&x}, forward, [u, stretch](Backward &b) {
    const Tensor gate = b.saved.empty() ? sigmoid(u(b.x(0))) : b.saved[0];
    b.gx(0).add(b.gy() * (gate + weigh(gate * (1 - gate), stretch(b.x(0)))));
  });
}

}  // namespace

template <NodeOrTensor Var>
Var gelu(const Var &x) {
  return unary(
      "gelu", x, KEEP_X, [](const Tensor &v) { return weigh(normal_cdf(v), v); },
      [](Backward &b) { return b.gy() * (normal_cdf(b.x(0)) + weigh(normal_density(b.x(0)), b.x(0))); });
}
PRIMITIV_FOR_BOTH(gelu)

template <NodeOrTensor Var>
Var gelu_tanh(const Var &x) {
  return gated_by_sigmoid(
      "gelu_tanh", x, [](const Tensor &v) { return cubic(v, CUBIC); },
      [](const Tensor &v) { return cubic(v, 3 * CUBIC); });
}
PRIMITIV_FOR_BOTH(gelu_tanh)

template <NodeOrTensor Var>
Var silu(const Var &x) {
  return gated_by_sigmoid("silu", x, std::identity(), std::identity());
}
PRIMITIV_FOR_BOTH(silu)

PRIMITIV_DEFINE_UNARY(erf, ERF, KEEP_X)
PRIMITIV_DEFINE_UNARY(log1p, LOG1P, KEEP_X)
PRIMITIV_DEFINE_UNARY(expm1, EXPM1, KEEP_X)
PRIMITIV_DEFINE_UNARY(rsqrt, RSQRT, KEEP_Y)
PRIMITIV_DEFINE_UNARY(floor, FLOOR, NO_GRADIENT)
PRIMITIV_DEFINE_UNARY(sign, SIGN, NO_GRADIENT)

}  // namespace primitiv::functions
