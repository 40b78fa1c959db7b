// Functions that make a new value from data, a parameter or random numbers. Name the kind of value, as in
// `input<Node>(...)`. A Node goes to the default graph, and an absent or null device or graph means the default one.
#pragma once

#include "primitiv/graph/graph.h"
#include "primitiv/model/parameter.h"
#include "primitiv/tensor/device.h"

// NOLINTBEGIN(bugprone-macro-parentheses): declares NAME_tensor, NAME_node and the two overloads of NAME<Var>.
#define PRIMITIV_UNWRAP(...) __VA_ARGS__
#define PRIMITIV_SOURCE(name, parameters, arguments)                                       \
  template <NodeOrTensor Var>                                                              \
  Var name(PRIMITIV_UNWRAP parameters, Device *device = nullptr);                          \
  /** As the function without this suffix, giving a Tensor. */                             \
  PRIMITIV_API Tensor name##_tensor(PRIMITIV_UNWRAP parameters, Device *device);           \
  /** As the function without this suffix, giving a Node in `graph`. */                    \
  PRIMITIV_API Node name##_node(PRIMITIV_UNWRAP parameters, Device *device, Graph *graph); \
  template <NodeOrTensor Var>                                                              \
  Var name(PRIMITIV_UNWRAP parameters, Device *device) {                                   \
    if constexpr (std::same_as<Var, Node>) {                                               \
      return name##_node(PRIMITIV_UNWRAP arguments, device, nullptr);                      \
    } else {                                                                               \
      return name##_tensor(PRIMITIV_UNWRAP arguments, device);                             \
    }                                                                                      \
  }                                                                                        \
  template <NodeOrTensor Var>                                                              \
  Var name(PRIMITIV_UNWRAP parameters, Device &device) {                                   \
    return name<Var>(PRIMITIV_UNWRAP arguments, &device);                                  \
  }

namespace primitiv::functions {

/// A value with a copy of the data, in storage order. Throws unless there are `shape.size()` numbers.
PRIMITIV_SOURCE(input, (const Shape &shape, const std::vector<float> &data), (shape, data))
/// As `input<Node>(value)`, giving a Node in `graph`.
PRIMITIV_API Node input_node(const Tensor &value, Graph *graph);
/// A tensor as it is, with no copy. No gradient flows back into it. Throws if it is invalid.
template <NodeOrTensor Var>
Var input(const Tensor &value) {
  if constexpr (std::same_as<Var, Node>) {
    return input_node(value, nullptr);
  } else {
    value.check_valid();
    return value;
  }
}
/// As `input`, for bytes, which are stored as U8.
PRIMITIV_SOURCE(input_bytes, (const Shape &shape, const std::vector<std::uint8_t> &data), (shape, data))
/// As `input`, for ids, which are stored as U32. An id must be below 2,130,706,432.
PRIMITIV_SOURCE(input_ids, (const Shape &shape, const std::vector<std::uint32_t> &data), (shape, data))
/// A value of that shape in which every element is `k`.
PRIMITIV_SOURCE(constant, (const Shape &shape, float k), (shape, k))
/// A value of that shape in which every element is 0.
PRIMITIV_SOURCE(zeros, (const Shape &shape), (shape))
/// A value of that shape in which every element is 1.
PRIMITIV_SOURCE(ones, (const Shape &shape), (shape))
/// The {size, size} unit matrix; throws if size is 0.
PRIMITIV_SOURCE(identity, (std::uint32_t size), (size))

/// The same as `parameter<Tensor>`.
PRIMITIV_API Tensor parameter_tensor(Parameter &parameter);
/// As `parameter<Node>`, giving a Node in `graph`.
PRIMITIV_API Node parameter_node(Parameter &parameter, Graph *graph);
/// The parameter's value, on its device. Throws if it is invalid. A Node stands for the parameter itself: an operation
/// takes the value that it has when that operation is recorded, and a read gives the present one.
template <NodeOrTensor Var>
Var parameter(Parameter &parameter) {
  if constexpr (std::same_as<Var, Node>) {
    return parameter_node(parameter, nullptr);
  } else {
    return parameter_tensor(parameter);
  }
}

/// Random values. Each call draws once from its device's sequence; a Node draws when it is evaluated.
namespace random {

/// Elements that are 1 with probability `p`, and else 0. Throws unless 0 <= p <= 1.
PRIMITIV_SOURCE(bernoulli, (const Shape &shape, float p), (shape, p))
/// Elements that are uniform in (lower, upper]. Throws if upper < lower.
PRIMITIV_SOURCE(uniform, (const Shape &shape, float lower, float upper), (shape, lower, upper))
/// Gaussian elements with that mean and standard deviation. Throws unless sd > 0.
PRIMITIV_SOURCE(normal, (const Shape &shape, float mean, float sd), (shape, mean, sd))
/// The exponentials of Gaussian elements with that mean and standard deviation. Throws unless sd > 0.
PRIMITIV_SOURCE(log_normal, (const Shape &shape, float mean, float sd), (shape, mean, sd))
/// Elements from the Gumbel distribution: mu - beta log(-log u), for a uniform u.
PRIMITIV_SOURCE(gumbel, (const Shape &shape, float mu, float beta), (shape, mu, beta))

}  // namespace random
}  // namespace primitiv::functions

#undef PRIMITIV_SOURCE
#undef PRIMITIV_UNWRAP
// NOLINTEND(bugprone-macro-parentheses)
