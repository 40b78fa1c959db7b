// The dropout of composed attention, as plan/attention_dropout.h defines it, written with maps on floats.
#pragma once

#include "primitiv/tensor/ops/attention/call.h"

namespace primitiv::ops {

struct DropoutNumbers {
  Tensor of_queries;  ///< [1, queries, heads].
  Tensor of_keys;     ///< [keys, 1, heads of keys].
};

/// Both have the whole batch.
DropoutNumbers dropout_numbers(const AttentionCall &call);

/// For each pair of a query's and a key's number, 1 if their weight is kept and 0 if it is dropped.
Tensor kept_by_dropout(const Tensor &of_queries, const Tensor &of_keys, float rate);

}  // namespace primitiv::ops
