// Rematerialisation: computes again what a backward function reads and the graph has not kept. That is so inside
// `recompute`, for gradients with respect to values that depend on no parameter, and for higher derivatives.
#pragma once

#include <unordered_map>

#include "primitiv/graph/values.h"

namespace primitiv::detail {

/// The tensors of the forward pass that a backward function gets. Those that it does not read may be invalid.
struct ForwardValues {
  TensorPointers arguments, results;
  std::span<const Tensor> saved;
};

/// Serves one backward pass, and remembers what it has computed. It changes no value of the graph.
class Rematerializer {
 public:
  explicit Rematerializer(GraphState &state) : state_(state) {}

  /// The values stay valid until the next call. Work inside `recompute` is held back until `gradient` is there.
  ForwardValues values_for(u32 id, const Tensor &gradient);

 private:
  /// Invalid if neither this nor the graph has it.
  const Tensor &find(u32 index);
  /// Evaluates these operations, and those whose results they need and nobody has.
  void evaluate_again(IndexList wanted, const Tensor &gradient);
  void evaluate_one(u32 id, const Tensor &gradient);

  GraphState &state_;
  u32 region_ = NONE;                          ///< The latest that it has worked in.
  std::unordered_map<u32, Tensor> values_;     ///< By output.
  std::unordered_map<u32, TensorList> saved_;  ///< By operation, for each that it has evaluated.
};

}  // namespace primitiv::detail
