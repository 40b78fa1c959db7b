// The keys and values of the tokens that a model has seen, for generating the next.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "primitiv/model/model.h"
#include "primitiv/tensor/tensor.h"

namespace primitiv::nn {

/// The cached keys and values of one attention layer. Its capacity doubles when it is full; until then an append moves
/// nothing and needs no new plan. A copy is independent of the original. A layer throws if it is given a cache that
/// another layer has used since the last `clear`.
class PRIMITIV_API KeyValueCache {
 public:
  /// Appends `keys` {D, n} and `values` {E, n}, and gives all keys and values so far. Release those before the next
  /// call, or it must copy them. Throws, and changes nothing, unless the two have one length, batch and device, and the
  /// widths, batch, device and types of the earlier ones.
  std::pair<Tensor, Tensor> append(const Tensor &keys, const Tensor &values);
  /// Sample i becomes what sample `samples[i]` was, as beam search needs; the batch becomes their number. Throws if
  /// there are none, if one is not below the batch, or if the cache is empty.
  void reorder(const std::vector<std::uint32_t> &samples);
  /// Forgets all but the first `length` positions, so that the next append continues those.
  void truncate(std::uint32_t length) {
    if (length < length_) length_ = length;
    if (length_ == 0) clear();
  }
  /// Empties the cache, for a new sequence or another layer.
  void clear() { *this = {}; }
  /// How many positions it holds, which is also the index of the next one.
  std::uint32_t length() const { return length_; }

 private:
  friend class MultiHeadAttention;

  /// Makes it the cache of `layer`, and throws if it is another's.
  void bind(Model &layer);

  std::optional<detail::Handle<Model>> layer_;
  Tensor keys_, values_;  ///< At their full capacity.
  std::uint32_t length_ = 0;
};

}  // namespace primitiv::nn
