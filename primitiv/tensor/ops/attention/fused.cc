#include "primitiv/tensor/ops/attention/fused.h"

#include <bit>

#include "primitiv/base/rounding.h"
#include "primitiv/plan/attention_dropout.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/attention/padding.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using plan::Attention;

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
  const Tensor floats = cast(without_repeats(scores), Type::F32);
  return TensorInternals::has_storage(floats) ? floats : dense(floats);
}

/// A bias as `Attention::Varies` describes it.
Tensor bias_operand(const Tensor &bias) {
  const Tensor floats = in_floats(bias);
  return bias.shape()[0] > 1 ? in_rows(expand(floats, floats.shape().resize_dim(0, bias.shape()[0])), Type::F32)
                             : floats;
}

Attention::Varies variation_of(const Shape &scores) { return {scores[0] > 1, scores[1] > 1}; }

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
  if (a.has_mask) a.mask_varies = variation_of(without_repeats(call.mask).shape());
  if (a.has_bias) a.bias_varies = variation_of(call.bias.shape());
  a.is_packed = call.key_ranges.valid();
  a.has_softcap = call.softcap > 0;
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
  // If a cache must be rounded or padded, all of it is, or each token would need a new plan.
  const auto [keys, values] = (a.is_gradient ? std::nullopt : whole_cache(call)).value_or(std::pair(call.k, call.v));
  const Tensor q = in_rows(call.q, a.type), k = in_rows(keys, a.type), v = in_rows(values, a.type);
  const Tensor mask = a.has_mask ? in_floats(call.mask) : Tensor();
  const Tensor bias = a.has_bias ? bias_operand(call.bias) : Tensor();
  const Tensor packing = a.is_packed ? dense(call.key_ranges) : Tensor();
  a.q = row_strides(q);
  a.k = row_strides(k);
  a.v = row_strides(v);
  a.mask = score_strides(mask);
  a.bias = score_strides(bias);
  a.packing = score_strides(packing);
  if (gy.valid()) a.gy = row_strides(gy);
  std::array<u32, Attention::ARGUMENTS> words{call.k.shape()[2], std::bit_cast<u32>(call.scale),
                                              std::bit_cast<u32>(call.softcap), plan::dropout_limit(call.dropout),
                                              std::bit_cast<u32>(plan::dropout_factor(call.dropout))};
  std::ranges::copy(call.draw, &words[Attention::DRAW]);

  const std::uint64_t size = (a.is_gradient ? a.gradient_layout() : a.forward_layout()).size;
  PRIMITIV_REQUIRE(size <= ~u32{0}, "attention: a result must have fewer than 2^32 elements, got {}", size);
  const Shape flat{static_cast<u32>(size)};
  detail::Recording recording(q.device(), plan::Instruction::Kind::ATTENTION, flat);
  recording.instruction.type = a.type;
  recording.instruction.attention = a;
  recording.set_arguments(words);
  for (const Tensor *operand : {&q, &k, &v, &mask, &bias, &packing, &y, &gy}) {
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
  a.most_keys = key_capacity(a.most_keys);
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
    const auto [offset, given] = layout.gbias;
    Strides strides{given.key, given.position, given.head};
    strides[BATCH] = given.batch;
    const Shape shape({kernel.most_keys, call.bias.shape()[1], kernel.heads}, kernel.batch);
    gradients.bias = strided(all, shape, strides, offset);
  }
  return gradients;
}

}  // namespace primitiv::ops
