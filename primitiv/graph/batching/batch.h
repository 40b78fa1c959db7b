// Evaluates operations with one function as a single call, with a sample for each. scheduler.h decides which.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// Evaluates the members as one batch, in a stage of its own, and pads it to so many `rows`. `is_shared` marks the
/// arguments that have one value for all members, even where they are different outputs. The members have one
/// function, or scale their argument by different numbers.
void run_batch(GraphState &state, std::span<const u32> members, std::span<const bool> is_shared, u32 rows);

/// Sums of one shape and of any lengths. Each is the sum of a list, or the last of a chain of additions.
struct Sums {
  IndexList members;
  IndexList terms, rows_of_terms;  ///< Each term's output, and the place of its sum in `members`.
  IndexList skipped;               ///< The other additions of the chains.
};
/// Evaluates them as one batch, with the terms padded to so many `samples`.
void run_sums(GraphState &state, const Sums &sums, u32 samples);

/// These samples of `x`. One that it lacks is zero.
Tensor pick_rows(const Tensor &x, std::span<const u32> rows);
/// The same, but a tensor that is invalid or has no batch stays as it is.
Tensor pick_rows_if_batched(const Tensor &x, std::span<const u32> rows);

/// The batch as if it had only the members in these rows. Its lists lie in `arena`.
Batch with_members(const GraphState &state, const Batch &batch, std::span<const u32> rows, Arena &arena);

}  // namespace primitiv::detail
