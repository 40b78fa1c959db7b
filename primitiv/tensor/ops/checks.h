// Checks of values that only the device has. None waits for it: a failure sets the thread's error flag, and its next
// read, wait or save throws.
#pragma once

#include <optional>

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Fails if `is_bad` is anywhere not 0. The message is `operation`, a colon and `rule`, neither of which may ever be
/// freed. In the rule, `{value}` stands for one of `values` at such a place, and `{limit}` for `limit`.
void fail_where(const Tensor &is_bad, const Tensor &values, const char *operation, const char *rule, u32 limit = 0);

/// The elements of `x`, in any order, if the host has them: of a constant, or of the whole of a small upload.
std::optional<std::span<const float>> elements_on_host(const Tensor &x);

/// The index codes of U32 ids, or of indices that are numbers.
Tensor index_codes(const Tensor &indices);
/// The same, and fails unless each is at least 0 and below `limit`. That costs nothing if their bound is known.
Tensor checked_index_codes(const char *operation, const Tensor &indices, u32 limit);

/// A bound that all the indices in `x` are known to lie below, or the largest u32.
u32 index_bound(const Tensor &x);
/// Returns `indices` with that bound noted. They must be all of a value that the caller has just recorded.
Tensor with_index_bound(Tensor indices, u32 bound);

}  // namespace primitiv::ops
