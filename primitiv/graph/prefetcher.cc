#include "primitiv/graph/prefetcher.h"

#include "primitiv/tensor/internals.h"

namespace primitiv::detail {

// Each loop follows pointers that the one before has prefetched, so the cache misses within a loop overlap.
void Prefetcher::fetch(u32 page) {
  is_fetched_[page] = true;
  const u32 first = page * PAGE, last = std::min<u32>(first + PAGE, state_.operations.size()) - 1;
  for (u32 id = first; id <= last; id += CACHE_LINE / sizeof(Operation)) prefetch(&state_.operations[id]);

  const u32 begin = state_.operations[first].first_output;
  const u32 end = std::min(state_.operations[last].first_output, begin + 2 * PAGE);
  for (u32 index = begin; index < end; index += CACHE_LINE / sizeof(Output)) prefetch(&state_.outputs[index]);
  for (u32 id = first; id <= last; ++id) {
    prefetch(state_.operations[id].function);
    prefetch(state_.arguments.data() + state_.operations[id].first_argument);
  }

  SmallVector<const Tensor *, 2 * PAGE> values;
  for (u32 index = begin; index < end; ++index) {
    if (state_.outputs[index].stored == NONE) continue;
    values.push_back(&state_.stored[state_.outputs[index].stored].value);
    prefetch(values.back());
    prefetch(values.back() + 1);
  }
  for (const Tensor *x : values) prefetch(TensorInternals::value(*x).get());
}

}  // namespace primitiv::detail
