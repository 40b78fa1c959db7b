// Evaluates operations with one function as a single call, with a sample for each. scheduler.h decides which.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// Evaluates the members as one batch, in a stage of its own. `is_shared` marks the arguments that have one value for
/// all members, even where they are different outputs.
void run_batch(GraphState &state, std::span<const u32> members, std::span<const bool> is_shared);

/// Evaluates addition `id` as one sum of these terms, and skips the `inner` additions that would have led to it.
void run_sum(GraphState &state, u32 id, std::span<const u32> terms, std::span<const u32> inner);

/// These samples of `x`. One that it lacks is zero.
Tensor pick_rows(const Tensor &x, std::span<const u32> rows);
/// The same, but a tensor that is invalid or has no batch stays as it is.
Tensor pick_rows_if_batched(const Tensor &x, std::span<const u32> rows);

/// The batch as if it had only the members in these rows. Its lists lie in `arena`.
Batch with_members(const GraphState &state, const Batch &batch, std::span<const u32> rows, Arena &arena);

}  // namespace primitiv::detail
