#include "primitiv/tensor/ops/attention/fused.h"

#include <bit>

#include "primitiv/base/rounding.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using plan::Attention;

/// Plans serve all numbers of keys up to a power of two, and to at least this.
constexpr u32 LEAST_KEY_CAPACITY = 256;

/// Heads of `type` whose rows are whole vectors, where they lie if they can.
Tensor in_rows(const Tensor &heads, Type type) {
  const Tensor x = cast(heads, type);
  const Strides &strides = TensorInternals::strides(x);
  const u32 starts = TensorInternals::offset(x) | x.shape()[0] | strides[1] | strides[2] | strides[BATCH];
  return TensorInternals::has_storage(x) && strides[0] == 1 && starts % per_vector(type) == 0 ? x : in_vectors(x);
}

Attention::Strides row_strides(const Tensor &x) {
  const Strides &strides = TensorInternals::strides(x);
  return {strides[2], strides[1], strides[BATCH], 0};
}

Tensor in_floats(const Tensor &scores) {
  if (!scores.valid()) return scores;
  return TensorInternals::has_storage(scores) ? cast(scores, Type::F32) : dense(cast(scores, Type::F32));
}

Attention::Strides score_strides(const Tensor &x) {
  if (!x.valid()) return {};
  const Strides &strides = TensorInternals::strides(x);
  return {strides[1], strides[2], strides[BATCH], strides[0]};
}

/// All but the strides, and with the widths at their least.
Attention sizes_of(const AttentionCall &call) {
  const Shape q = call.q.shape(), v = call.v.shape();
  Attention a{};
  a.has_mask = call.mask.valid();
  a.has_bias = call.bias.valid();
  a.drops = call.dropout > 0;
  a.type = call.type;
  a.precision = call.q.device().precision();
  a.heads = q[1];
  a.key_heads = v[1];
  a.batch = q.batch();
  a.queries = q[2];
  a.key_width = round_up(q[0], per_vector(call.type));
  a.value_width = round_up(v[0], per_vector(call.type));
  a.most_keys = v[2];
  a.before = call.before;
  a.after = call.after;
  return a;
}

/// `y` and `gy` are invalid unless it is the gradient.
Tensor record(const AttentionCall &call, Attention a, const Tensor &y, const Tensor &gy) {
  const Tensor q = in_rows(call.q, a.type), k = in_rows(call.k, a.type), v = in_rows(call.v, a.type);
  const Tensor mask = in_floats(call.mask), bias = in_floats(call.bias);
  a.q = row_strides(q);
  a.k = row_strides(k);
  a.v = row_strides(v);
  a.mask = score_strides(mask);
  a.bias = score_strides(bias);
  if (gy.valid()) a.gy = row_strides(gy);
  std::array<u32, Attention::ARGUMENTS> words{k.shape()[2], std::bit_cast<u32>(call.scale),
                                              std::bit_cast<u32>(1 - call.dropout)};
  if (a.drops) std::ranges::copy(call.draws[0], &words[Attention::DRAW]);

  const std::uint64_t size = (a.is_gradient ? a.gradient_layout() : a.forward_layout()).size;
  PRIMITIV_REQUIRE(size <= ~u32{0}, "attention: a result must have fewer than 2^32 elements, got {}", size);
  const Shape flat{static_cast<u32>(size)};
  detail::Recording recording(q.device(), plan::Instruction::Kind::ATTENTION, flat);
  recording.instruction.type = a.type;
  recording.instruction.attention = a;
  recording.set_arguments(words);
  for (const Tensor *operand : {&q, &k, &v, &mask, &bias, &y, &gy}) {
    const Tensor &read = operand->valid() ? *operand : q;
    recording.read(read, plan::View::dense(1, TensorInternals::offset(read)));
  }
  return recording.result();
}

/// An array of a result, in the shape of `like` but for the batch.
Tensor heads_in(const Tensor &whole, Attention::Array array, const Shape &like, u32 batch) {
  Strides strides{1, array.strides.head, array.strides.position};
  strides[BATCH] = array.strides.batch;
  return strided(whole, like.resize_batch(batch), strides, array.offset);
}

}  // namespace

Attention forward_kernel(const AttentionCall &call) {
  Attention a = sizes_of(call);
  a.most_keys = std::max(std::bit_ceil(a.most_keys), LEAST_KEY_CAPACITY);
  return a;
}

Attention gradient_kernel(const AttentionCall &call, bool with_bias_gradient) {
  Attention a = sizes_of(call);
  a.is_gradient = true;
  a.wants_bias_gradient = with_bias_gradient;
  return a;
}

AttentionResult fused_attention(const AttentionCall &call) {
  const Attention a = forward_kernel(call);
  const Tensor whole = record(call, a, {}, {});
  return {heads_in(whole, a.forward_layout().y, call.q.shape().resize_dim(0, call.v.shape()[0]), a.batch), {whole}};
}

AttentionGradients fused_attention_gradients(const AttentionCall &call, const Attention &kernel, const Tensor &saved,
                                             const Tensor &gy) {
  const Tensor all = record(call, kernel, saved, in_rows(gy, kernel.type));
  const Attention::Layout layout = kernel.gradient_layout();
  AttentionGradients gradients{heads_in(all, layout.gq, call.q.shape(), kernel.batch),
                               heads_in(all, layout.gk, call.k.shape(), kernel.batch),
                               heads_in(all, layout.gv, call.v.shape(), kernel.batch),
                               {}};
  if (kernel.wants_bias_gradient) {
    const Shape scores({kernel.most_keys, kernel.queries, kernel.heads}, kernel.batch);
    gradients.bias = strided(all, scores, dense_strides(scores), layout.gbias.offset);
  }
  return gradients;
}

}  // namespace primitiv::ops
