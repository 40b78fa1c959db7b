// Functions that make a value from nothing. `Var` is explicit, as in `input<Node>(...)`, and Nodes go to the default
// graph. An absent or null device or graph is the default one.
#pragma once

#include "primitiv/graph/graph.h"
#include "primitiv/model/parameter.h"
#include "primitiv/tensor/device.h"

// NOLINTBEGIN(bugprone-macro-parentheses): declares NAME_tensor, NAME_node and the two overloads of NAME<Var>.
#define PRIMITIV_UNWRAP(...) __VA_ARGS__
#define PRIMITIV_SOURCE(name, parameters, arguments)                          \
  Tensor name##_tensor(PRIMITIV_UNWRAP parameters, Device *device);           \
  Node name##_node(PRIMITIV_UNWRAP parameters, Device *device, Graph *graph); \
  template <NodeOrTensor Var>                                                 \
  Var name(PRIMITIV_UNWRAP parameters, Device *device = nullptr) {            \
    if constexpr (std::same_as<Var, Node>) {                                  \
      return name##_node(PRIMITIV_UNWRAP arguments, device, nullptr);         \
    } else {                                                                  \
      return name##_tensor(PRIMITIV_UNWRAP arguments, device);                \
    }                                                                         \
  }                                                                           \
  template <NodeOrTensor Var>                                                 \
  Var name(PRIMITIV_UNWRAP parameters, Device &device) {                      \
    return name<Var>(PRIMITIV_UNWRAP arguments, &device);                     \
  }

namespace primitiv::functions {

/// The data, copied at once; throws unless there are `shape.size()` numbers.
PRIMITIV_SOURCE(input, (const Shape &shape, const std::vector<float> &data), (shape, data))
/// A tensor as it is, with no copy. No gradient flows back into it. Throws if it is invalid.
Node input_node(const Tensor &value, Graph *graph);
template <NodeOrTensor Var>
Var input(const Tensor &value) {
  if constexpr (std::same_as<Var, Node>) {
    return input_node(value, nullptr);
  } else {
    value.check_valid();
    return value;
  }
}
/// Data as U8 and as U32. An id must be below 2,130,706,432.
PRIMITIV_SOURCE(input_bytes, (const Shape &shape, const std::vector<std::uint8_t> &data), (shape, data))
PRIMITIV_SOURCE(input_ids, (const Shape &shape, const std::vector<std::uint32_t> &data), (shape, data))
/// Filled with k, 0 and 1.
PRIMITIV_SOURCE(constant, (const Shape &shape, float k), (shape, k))
PRIMITIV_SOURCE(zeros, (const Shape &shape), (shape))
PRIMITIV_SOURCE(ones, (const Shape &shape), (shape))
/// The {size, size} unit matrix; throws if size is 0.
PRIMITIV_SOURCE(identity, (std::uint32_t size), (size))

/// The parameter's value, on its device; throws if it is invalid. The Node stands for the parameter: an
/// operation takes the value that it has when that operation is recorded, and a read gives the present one.
Tensor parameter_tensor(Parameter &parameter);
Node parameter_node(Parameter &parameter, Graph *graph);
template <NodeOrTensor Var>
Var parameter(Parameter &parameter) {
  if constexpr (std::same_as<Var, Node>) {
    return parameter_node(parameter, nullptr);
  } else {
    return parameter_tensor(parameter);
  }
}

/// Each draws once from its device's sequence; a Node draws when it is evaluated.
namespace random {

/// 1 with probability p, else 0; throws outside [0, 1].
PRIMITIV_SOURCE(bernoulli, (const Shape &shape, float p), (shape, p))
/// In (lower, upper]; throws if upper < lower.
PRIMITIV_SOURCE(uniform, (const Shape &shape, float lower, float upper), (shape, lower, upper))
/// A Gaussian, and its exponential; throw unless sd > 0.
PRIMITIV_SOURCE(normal, (const Shape &shape, float mean, float sd), (shape, mean, sd))
PRIMITIV_SOURCE(log_normal, (const Shape &shape, float mean, float sd), (shape, mean, sd))
/// mu - beta log(-log u), for a uniform u.
PRIMITIV_SOURCE(gumbel, (const Shape &shape, float mu, float beta), (shape, mu, beta))

}  // namespace random
}  // namespace primitiv::functions

#undef PRIMITIV_SOURCE
#undef PRIMITIV_UNWRAP
// NOLINTEND(bugprone-macro-parentheses)
