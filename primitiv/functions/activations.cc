#include "primitiv/functions/activations.h"

#include "primitiv/autodiff/activations.h"
#include "primitiv/functions/define.h"

namespace primitiv::functions {

using namespace detail;

PRIMITIV_DEFINE_UNARY(sigmoid, SIGMOID)
PRIMITIV_DEFINE_UNARY(softplus, SOFTPLUS)
PRIMITIV_DEFINE_UNARY(relu, RELU)

template <NodeOrTensor Var>
Var prelu(const Var &x, float a) {
  return a == 0 ? relu(x) : unary("prelu", x, autodiff::MapWithNumber{Op::LEAKY_RELU, 0, a});
}
PRIMITIV_FOR_BOTH(prelu, float)

template <NodeOrTensor Var>
Var lrelu(const Var &x) {
  return prelu(x, 0.01f);
}
PRIMITIV_FOR_BOTH(lrelu)

template <NodeOrTensor Var>
Var elu(const Var &x, float a) {
  return unary("elu", x, autodiff::Elu{a});
}
PRIMITIV_FOR_BOTH(elu, float)

template <NodeOrTensor Var>
Var selu(const Var &x, float a, float s) {
  return in_float32("selu", x, [=](const Var &wide) { return s * elu(wide, a); });
}
PRIMITIV_FOR_BOTH(selu, float, float)

template <NodeOrTensor Var>
Var gelu(const Var &x) {
  return unary("gelu", x, autodiff::Gelu{});
}
PRIMITIV_FOR_BOTH(gelu)

template <NodeOrTensor Var>
Var gelu_tanh(const Var &x) {
  return unary("gelu_tanh", x, autodiff::SigmoidGated{.is_gelu = true});
}
PRIMITIV_FOR_BOTH(gelu_tanh)

template <NodeOrTensor Var>
Var silu(const Var &x) {
  return unary("silu", x, autodiff::SigmoidGated{.is_gelu = false});
}
PRIMITIV_FOR_BOTH(silu)

}  // namespace primitiv::functions
