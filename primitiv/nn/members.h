// What the layers' implementations share: making a parameter, and using it as a Node or a Tensor.
#pragma once

#include <cmath>

#include "primitiv/functions/functions.h"
#include "primitiv/model/model.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/train/initializers.h"

namespace primitiv::nn {

namespace F = functions;
using u32 = std::uint32_t;
using Layout = Parameter::Layout;

inline void add_new(Model &model, const std::string &name, Parameter &parameter, const Shape &shape,
                    const Initializer &initializer, Layout layout = Layout::REVERSED) {
  parameter.init(shape, initializer);
  parameter.set_pytorch_layout(layout);
  detail::ParameterState::fix_shape(parameter);
  model.add(name, parameter);
}

/// The usual first values of a layer whose outputs each see `inputs` numbers.
inline initializers::Uniform fan_in_uniform(u32 inputs) {
  const float bound = 1 / std::sqrt(static_cast<float>(inputs));
  return {-bound, bound};
}

/// The parameter as the same kind of value as `x`, and in the same graph. An invalid parameter, such as an absent bias,
/// gives an invalid value.
template <NodeOrTensor Var>
Var parameter_like(const Var &x, Parameter &parameter) {
  if (!parameter.valid()) return {};
  if constexpr (std::same_as<Var, Node>) {
    return F::parameter_node(parameter, &x.graph());
  } else {
    return F::parameter_tensor(parameter);
  }
}

}  // namespace primitiv::nn

/// Instantiates member templates for Node and Tensor; the macro's argument is their declarations in terms of V.
#define PRIMITIV_INSTANTIATE(DECLARE) DECLARE(::primitiv::Node) DECLARE(::primitiv::Tensor)
