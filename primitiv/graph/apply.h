// How a public function applies an operation of autodiff/, with one definition for both Nodes and Tensors:
//
//   return apply<Var>({"softmax", x.shape()}, autodiff::Softmax{dim}, {&x});
//
// On Nodes this records the operation in their graph. On Tensors it calls the operation's `forward` at once.
#pragma once

#include <initializer_list>

#include "primitiv/graph/function.h"
#include "primitiv/graph/graph.h"

namespace primitiv::detail {

/// The type of a node's value, as `typing_of` gives a tensor's. Throws if the node is invalid.
Typing typing_of(const Node &x);

/// These two write the results. Each throws, changing nothing, if the arguments are invalid, lie on different devices
/// or have types that the signature refuses.
void apply_function(const Signature &signature, NewFunction function, std::span<const Node *const> arguments,
                    std::span<Node> results);
void apply_function(const Signature &signature, const Function &function, std::span<const Tensor *const> arguments,
                    std::span<Tensor> results);

/// For an operation with several results, or with a number of arguments that varies.
template <NodeOrTensor Var, autodiff::Operation Operation>
void apply_into(std::span<Var> results, const Signature &signature, Operation operation,
                std::span<const Var *const> arguments) {
  apply_function(signature, FunctionOf<Operation>(std::move(operation)), arguments, results);
}

template <NodeOrTensor Var, autodiff::Operation Operation>
Var apply(const Signature &signature, Operation operation, std::initializer_list<const Var *> arguments) {
  Var result;
  apply_into<Var>({&result, 1}, signature, std::move(operation), {arguments.begin(), arguments.size()});
  return result;
}

}  // namespace primitiv::detail
