// Workloads whose graph follows the data, which is new at each step.
#pragma once

#include "bench/workloads.h"

namespace bench {

/// A binary TreeLSTM, written node by node. A tree has from a third of the length to the length in leaves.
std::unique_ptr<Workload> make_tree(Sizes sizes);
/// A BiLSTM that tags sentences of from an eighth of the length to the length in words. It is written one sentence at a
/// time, or else batched by hand.
std::unique_ptr<Workload> make_tagger(Sizes sizes, bool padded);

}  // namespace bench
