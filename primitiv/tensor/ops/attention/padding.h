// Prepares attention's padding. Padding may hold anything, and a weight of 0 does not cancel a NaN.
#pragma once

#include "primitiv/tensor/ops/attention/call.h"

namespace primitiv::ops {

/// The call with zeros in the keys that no query sees, and in the queries that see no key.
AttentionCall with_zeros_in_padding(AttentionCall call);

/// If the keys and values are the first positions of a key-value cache, views of them with the cache's whole capacity.
/// Those have the same shape at the next token. What lies past the call's keys may be anything.
std::optional<std::pair<Tensor, Tensor>> whole_cache(const AttentionCall &call);

/// If there is such a cache, a call with the same result over all of it. The number of keys is data there, so the next
/// token has the same plan. It serves only the forward pass.
std::optional<AttentionCall> padded_to_capacity(const AttentionCall &call);

}  // namespace primitiv::ops
