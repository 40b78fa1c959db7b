#include "primitiv/nn/key_value_cache.h"

#include <numeric>

#include "primitiv/functions/define.h"
#include "primitiv/tensor/ops/attention/call.h"

namespace primitiv::nn {
namespace {

using ops::u32;

constexpr u32 MOST_LENGTH = 1 << 28;

void require_like(const char *what, const Tensor &added, const Tensor &kept) {
  PRIMITIV_REQUIRE(added.shape().resize_dim(1, 1) == kept.shape().resize_dim(1, 1) && &added.device() == &kept.device(),
                   "KeyValueCache::append: the {} must keep their width {}, batch {} and device until clear(), got {}",
                   what, kept.shape()[0], kept.shape().batch(), added.shape().to_string());
  PRIMITIV_REQUIRE(ops::type_of(added) == ops::type_of(kept),
                   "KeyValueCache::append: the {} must keep their type {}, got {}", what, name_of(ops::type_of(kept)),
                   name_of(ops::type_of(added)));
}

/// `kept`, which may be invalid, with room for `length` positions like those of `added`.
Tensor with_room(const Tensor &kept, const Tensor &added, u32 length) {
  const u32 room = ops::key_capacity(length);
  if (!kept.valid()) return ops::constant(added.device(), added.shape().resize_dim(1, room), 0, ops::type_of(added));
  return room > kept.shape()[1] ? ops::pad(kept, 1, 0, room - kept.shape()[1], 0) : kept;
}

}  // namespace

void KeyValueCache::bind(Model &layer) {
  PRIMITIV_REQUIRE(!layer_ || layer_->get() == &layer,
                   "KeyValueCache: each attention layer needs a cache of its own, but this one holds {} position(s) of "
                   "another layer",
                   length_);
  if (!layer_) layer_.emplace(layer);
}

std::pair<Tensor, Tensor> KeyValueCache::append(const Tensor &keys, const Tensor &values) {
  const ops::Origin origin("KeyValueCache::append");
  const Shape k = keys.shape(), v = values.shape();
  PRIMITIV_REQUIRE(k.is_matrix() && k.resize_dim(0, 1) == v.resize_dim(0, 1) && &keys.device() == &values.device(),
                   "KeyValueCache::append: needs [D,n] and [E,n] of one batch and device, got {} and {}", k.to_string(),
                   v.to_string());
  PRIMITIV_REQUIRE(k[1] <= MOST_LENGTH - length_,
                   "KeyValueCache::append: it holds at most {} positions, got {} and {} more", MOST_LENGTH, length_,
                   k[1]);
  if (length_ > 0) {
    require_like("keys", keys, keys_);
    require_like("values", values, values_);
  }
  // A GPU then computes one layer while the host records the next, and all layers share a plan.
  ops::start_work(keys.device());
  const u32 length = length_ + k[1];
  std::vector<u32> places(k[1]);
  std::iota(places.begin(), places.end(), length_);
  const Tensor index = ops::indices(keys.device(), {1, k[1]}, places);
  Tensor all_keys = ops::put(with_room(keys_, keys, length), keys, index, 1);
  Tensor all_values = ops::put(with_room(values_, values, length), values, index, 1);
  keys_ = std::move(all_keys);
  values_ = std::move(all_values);
  length_ = length;
  return {ops::slice(keys_, 1, 0, length), ops::slice(values_, 1, 0, length)};
}

void KeyValueCache::reorder(const std::vector<u32> &samples) {
  const ops::Origin origin("KeyValueCache::reorder");
  PRIMITIV_REQUIRE(length_ > 0 && !samples.empty(),
                   "KeyValueCache::reorder: needs positions and samples, got {} and {}", length_, samples.size());
  PRIMITIV_REQUIRE(std::ranges::max(samples) < keys_.shape().batch(),
                   "KeyValueCache::reorder: samples must be below the batch, {}, got {}", keys_.shape().batch(),
                   std::ranges::max(samples));
  const Tensor index = ops::sample_indices(keys_.device(), samples);
  Tensor keys = ops::gather(keys_, index, ops::BATCH);
  values_ = ops::gather(values_, index, ops::BATCH);
  keys_ = std::move(keys);
}

}  // namespace primitiv::nn
