#include "primitiv/tensor/ops/attention/padding.h"

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;

/// More queries than this are a prompt, which does not come again and gains from skipping hidden keys.
constexpr u32 MOST_GENERATED_QUERIES = 64;

void keep_where(Tensor &x, const Tensor &stays) { x = cast(select(stays, x, 0.f), type_of(x)); }

/// [1, 1, keys]: 1 for the keys before the end of the last query's range.
Tensor is_before_last_end(const AttentionCall &call) {
  const u32 queries = call.q.shape()[2];
  const Tensor last_end = slice(slice(call.key_ranges, 0, 1, 2), 1, queries - 1, queries);
  return map(Op::LESS, positions(call.k.device(), {1, 1, call.k.shape()[2]}, 2), last_end);
}

/// A view of `heads` that goes on to `length` positions, if its value has elements there. Otherwise invalid.
Tensor extended(const Tensor &heads, u32 length) {
  const Shape shape = heads.shape();
  const Strides &strides = TensorInternals::strides(heads);
  std::uint64_t last = TensorInternals::offset(heads) + std::uint64_t{length - 1} * strides[2];
  for (const u32 axis : {0U, 1U, BATCH}) last += std::uint64_t{extent(shape, axis) - 1} * strides[axis];
  const plan::ValuePtr &value = TensorInternals::value(heads);
  if (last >= value->size || std::uint64_t{shape.size()} / shape[2] * length > value->size) return {};
  return TensorInternals::make(heads.device(), value, shape.resize_dim(2, length), strides,
                               TensorInternals::offset(heads));
}

}  // namespace

AttentionCall with_zeros_in_padding(AttentionCall call) {
  if (call.key_ranges.valid()) {
    const Tensor is_real = is_before_last_end(call);
    for (Tensor *x : {&call.q, &call.k, &call.v}) keep_where(*x, is_real);
  }
  if (!call.mask.valid()) return call;
  const Tensor by_head = reduce(Op::MAX, call.mask, 1);
  const Shape shape = by_head.shape();
  // A key stays if any of the heads that share it sees it.
  const u32 key_heads = std::min(shape[2], call.k.shape()[1]), sharers = shape[2] / key_heads;
  const Tensor by_sharer = reshape(by_head, Shape({shape[0], sharers, key_heads}, shape.batch()));
  const Tensor is_seen = permute(reduce(Op::MAX, by_sharer, 1), std::array{1U, 2U, 0U});
  keep_where(call.k, is_seen);
  keep_where(call.v, is_seen);
  if (call.mask.shape()[1] > 1) keep_where(call.q, swap_axes(reduce(Op::MAX, call.mask, 0), 1, 2));
  return call;
}

std::optional<std::pair<Tensor, Tensor>> whole_cache(const AttentionCall &call) {
  const u32 queries = call.q.shape()[2], keys = call.k.shape()[2];
  if (queries > MOST_GENERATED_QUERIES || queries >= keys || keys >= plan::Attention::UNLIMITED) return std::nullopt;
  std::pair cache(extended(call.k, key_capacity(keys)), extended(call.v, key_capacity(keys)));
  return cache.first.valid() && cache.second.valid() ? std::optional(std::move(cache)) : std::nullopt;
}

std::optional<AttentionCall> padded_to_capacity(const AttentionCall &call) {
  const u32 queries = call.q.shape()[2], keys = call.k.shape()[2];
  const bool is_plain = !call.mask.valid() && !call.bias.valid() && !call.key_ranges.valid() && call.dropout == 0;
  const auto cache = is_plain && detail::context.trace == nullptr ? whole_cache(call) : std::nullopt;
  if (!cache) return std::nullopt;
  AttentionCall padded = call;
  std::tie(padded.k, padded.v) = *cache;

  std::vector<u32> ranges;
  for (u32 own = keys - queries; own < keys; ++own)
    ranges.insert(ranges.end(), {own - std::min(own, call.before), std::min(own + call.after + 1, keys)});
  padded.key_ranges = indices(call.q.device(), {2, queries}, ranges);
  padded.before = padded.after = plan::Attention::UNLIMITED;
  // The scores of hidden keys are replaced, so only the values need zeros.
  keep_where(padded.v, is_before_last_end(padded));
  return padded;
}

}  // namespace primitiv::ops
