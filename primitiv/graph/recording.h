// Appends operations to a graph. Nothing is computed here, but each parameter's value is taken as it is now.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// Appends an operation, and makes `results` its Nodes. They have the signature's shape, or else those of `shapes`.
/// Throws if an argument is invalid or of another graph, or if the arguments' devices or types do not go together.
void record(GraphState &state, const Signature &signature, NewFunction function, std::span<const Node *const> arguments,
            std::span<Node> results, std::span<const Shape> shapes = {});

Node record_parameter(GraphState &state, Parameter &parameter);

struct ResultType {
  const Placement *placement;
  Typing typing;
};
/// Appends an operation that counts as evaluated though it has no values, and returns the index of its first output.
/// The caller may store values there, which stay until `clear`. Any others are computed if a backward pass needs them.
u32 record_as_evaluated(GraphState &state, const char *name, NewFunction function, std::span<const u32> arguments,
                        std::span<const ResultType> results);

/// The operations that are recorded while this lives are one region. The graph keeps only what they take from outside,
/// and the backward pass evaluates them again.
class RecomputedRegion {
 public:
  explicit RecomputedRegion(GraphState &state) : state_(state), is_outermost_(state.open_region == NONE) {
    if (is_outermost_) state.open_region = static_cast<u32>(state.operations.size());
  }
  RecomputedRegion(const RecomputedRegion &) = delete;
  RecomputedRegion &operator=(const RecomputedRegion &) = delete;
  ~RecomputedRegion() {
    if (is_outermost_) state_.open_region = NONE;
  }

 private:
  GraphState &state_;
  bool is_outermost_;
};

}  // namespace primitiv::detail
