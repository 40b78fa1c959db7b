// Alike operations of a graph that run as one, with a sample for each. Their lists lie in an arena.
#pragma once

#include "primitiv/graph/function.h"

namespace primitiv::detail {

using Numbers = RecycledVector<ops::u32>;

/// The part of a feed that comes from one stack.
struct Share {
  ops::u32 stack;
  std::span<const ops::u32> rows;    ///< In the stack.
  std::span<const ops::u32> places;  ///< In the feed.
};

/// The outputs of the graph that make up one argument of a batch: one for each sample, or one for all.
struct Feed {
  std::span<const ops::u32> outputs;
  ops::u32 samples;
  std::span<const Share> shares = {};  ///< By stack, if there are several outputs. Those that lie in none come last.
};

struct Batch {
  const Function *function;
  std::span<const ops::u32> members;  ///< Operations.
  std::span<Feed> feeds;
  ops::u32 first_stack = 0;
  /// What the backward function reads. It is held here, and not by the members.
  TensorList arguments = {}, results = {}, saved = {};
  bool is_differentiated = false;
};

/// One result of a batch. A member's output is one of its samples, which are called rows here.
struct Stack {
  Tensor value;
  ops::u32 batch, rows;
  ops::u32 holders = 0;  ///< The rows that are in use. At 0 the value goes.
};

/// These samples of `x`. One that it lacks is zero.
Tensor pick_samples(const Tensor &x, std::span<const ops::u32> samples);

}  // namespace primitiv::detail
