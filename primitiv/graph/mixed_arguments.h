// Gives one readable compiler error for a call that mixes Nodes, Tensors and Parameters, such as `matmul(weight, x)`.
// Each function of several Vars has one more overload, which only such a call can select, and which may not be called.
// So the call is still ill-formed for `requires` and SFINAE, and the compiler prints advice and not every candidate.
#pragma once

#include <initializer_list>
#include <type_traits>

namespace primitiv {

class Node;
class Parameter;
class Tensor;

// clang-format off
#define PRIMITIV_MIXING_ADVICE                                                                                     \
  "Nodes, Tensors and Parameters cannot be mixed. Write F::parameter<Node>(p) for a Parameter p, and "             \
  "F::input<Node>(t) for a Tensor t. To compute with Tensors alone, write p.value() and node.value()."
// clang-format on

namespace detail {

template <typename Wanted, typename... Types>
inline constexpr int COUNT = (0 + ... + std::is_same_v<Wanted, Types>);

/// Whether there are several values among the arguments, which are neither all Nodes nor all Tensors.
constexpr bool are_mixed(int nodes, int tensors, int parameters) {
  const int values = nodes + tensors + parameters;
  return values > 1 && nodes < values && tensors < values;
}

template <typename... Types>
concept Mixed = are_mixed(COUNT<Node, Types...>, COUNT<Tensor, Types...>, COUNT<Parameter, Types...>);

/// An element of a braced list. A list of one kind has an overload that needs no conversion, and so is preferred.
struct AnyKind {
  AnyKind(const Node &);
  AnyKind(const Tensor &);
  AnyKind(const Parameter &);
};

/// The type of an argument in braces, from which no type can be deduced.
template <typename Options = int>
using Braced = Options;

struct Advice {
  char text[sizeof PRIMITIV_MIXING_ADVICE];
};

}  // namespace detail
}  // namespace primitiv

// Clang has an attribute for the purpose. GCC prints the template arguments of a deleted function, so there the advice
// is one of them. That first parameter is no type, so that `name<Node>` never refers to this overload.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a declaration.
#ifdef __clang__
#define PRIMITIV_REFUSING_TEMPLATE(...) template <int = 0 __VA_OPT__(,) __VA_ARGS__>
#define PRIMITIV_REFUSED                                                                \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wgcc-compat\"") \
  __attribute__((diagnose_if(true, PRIMITIV_MIXING_ADVICE, "error")))                   \
  _Pragma("clang diagnostic pop")
#else
#define PRIMITIV_REFUSING_TEMPLATE(...) \
  template <detail::Advice advice = detail::Advice{PRIMITIV_MIXING_ADVICE} __VA_OPT__(,) __VA_ARGS__>
#define PRIMITIV_REFUSED = delete
#endif

/// Declares the overload for a function. If that takes options, which may be given in braces, name their type too.
#define PRIMITIV_REFUSE_MIXING(name, ...)                                                                       \
  PRIMITIV_REFUSING_TEMPLATE(typename A, typename B = detail::Braced<__VA_ARGS__>,                              \
                             typename C = detail::Braced<__VA_ARGS__>, typename D = detail::Braced<__VA_ARGS__>, \
                             typename E = detail::Braced<>, typename... Rest)                                   \
  requires detail::Mixed<A, B, C, D, E, Rest...>                                                                \
  Node name(const A &, const B &, const C & = {}, const D & = {}, const E & = {}, const Rest &...) PRIMITIV_REFUSED

/// Declares it for a binary operator, which can have no further parameters.
#define PRIMITIV_REFUSE_MIXED_OPERANDS(name)                                      \
  PRIMITIV_REFUSING_TEMPLATE(typename A, typename B) requires detail::Mixed<A, B> \
  Node name(const A &, const B &) PRIMITIV_REFUSED

/// Declares it for a function that takes a braced list of Vars, and then parameters of the types that are named.
#define PRIMITIV_REFUSE_MIXED_LIST(name, ...) \
  PRIMITIV_REFUSING_TEMPLATE()                \
  Node name(std::initializer_list<detail::AnyKind> __VA_OPT__(,) __VA_ARGS__) PRIMITIV_REFUSED
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
