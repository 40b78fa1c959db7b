#include "primitiv/nn/layers.h"

#include <algorithm>

#include "primitiv/base/require.h"
#include "primitiv/functions/define.h"
#include "primitiv/graph/apply.h"
#include "primitiv/nn/members.h"

namespace primitiv::nn {
namespace {

using detail::ParameterState;
using initializers::Constant;

const Tensor &value_of(const Tensor &x) { return x; }
const Tensor &value_of(const Node &x) { return x.graph().forward(x); }

u32 checked_rank(u32 rank) {
  PRIMITIV_REQUIRE(rank > 0, "LoRA: the rank must be at least 1, got {}", rank);
  return rank;
}

}  // namespace

Linear::Linear(u32 inputs, u32 outputs, bool with_bias) {
  add_new(*this, "weight", weight, {outputs, inputs}, fan_in_uniform(inputs), Layout::MATRIX);
  if (with_bias) add_new(*this, "bias", bias, {outputs}, fan_in_uniform(inputs));
}

template <NodeOrTensor Var>
Var Linear::operator()(const Var &x) {
  Var y = F::linear(x, parameter_like(x, weight), parameter_like(x, bias));
  if (LoRA *adapter = adapter_.get()) return y + adapter->lora_B(adapter->scale_ * adapter->lora_A(x));
  return y;
}

LoRA::LoRA(Linear &layer, u32 rank, float alpha)
    : lora_A(layer.weight.shape()[1], checked_rank(rank), false),
      lora_B(rank, layer.weight.shape()[0], false),
      layer_(layer),
      scale_(alpha / static_cast<float>(rank)) {
  PRIMITIV_REQUIRE(std::isfinite(alpha), "LoRA: alpha must be finite, got {}", alpha);
  PRIMITIV_REQUIRE(layer.adapter_.get() == nullptr, "LoRA: a layer takes one adapter at a time, and this one has one");
  Device &home = layer.weight.device();
  lora_A.weight.init(lora_A.weight.shape(), fan_in_uniform(layer.weight.shape()[1]), home);
  lora_B.weight.init(lora_B.weight.shape(), Constant(0), home);
  ParameterState::set_lora_alpha(lora_B.weight, alpha);
  add("lora_A", lora_A);
  add("lora_B", lora_B);
  layer.set_frozen(true);
  layer.adapter_ = *this;
}

void LoRA::merge() {
  const ops::Origin origin("LoRA::merge");
  Parameter &weight = layer_->weight;
  for (const Parameter *parameter : {&weight, &lora_A.weight, &lora_B.weight}) {
    ParameterState::check("LoRA::merge", *parameter);
    ParameterState::check_not_averaged("LoRA::merge", *parameter);
  }
  const auto is_average = [](const auto &entry) { return entry.first.starts_with(ParameterState::AVERAGE_PREFIX); };
  const Tensor change = ops::mul(scale_, ops::matmul(lora_B.weight.value(), lora_A.weight.value()));
  ParameterState merged = ParameterState::of(weight);
  merged.value = ops::resident(detail::with_result_type(ops::add(merged.value, change), {ops::Type::F32, true}));
  merged.stats.erase(ParameterState::MASTER_WEIGHT);
  // The change moves from the adapter to the weight in their moving averages too, or a Scope would count it twice.
  for (auto &entry : merged.stats) {
    if (is_average(entry)) entry.second = ops::resident(ops::add(entry.second, change));
  }
  std::move(merged).move_into(weight);
  lora_B.weight.value().reset(0);
  std::erase_if(ParameterState::statistics(lora_B.weight), is_average);
}

Embedding::Embedding(u32 vocabulary, u32 width) {
  add_new(*this, "weight", weight, {width, vocabulary}, initializers::Normal(0, 1));
  ParameterState::pytorch_axes(weight) = 2;
}

template <NodeOrTensor Var>
Var Embedding::lookup(const std::vector<u32> &ids, u32 length) {
  return F::embedding(F::parameter<Var>(weight), ids, length);
}

template <NodeOrTensor Var>
Var Embedding::operator()(const Var &ids) {
  return F::embedding(parameter_like(ids, weight), ids);
}

LayerNorm::LayerNorm(u32 width, bool with_bias, float eps) : eps_(eps) {
  detail::check_eps("LayerNorm", eps);
  add_new(*this, "weight", weight, {width}, Constant(1));
  if (with_bias) add_new(*this, "bias", bias, {width}, Constant(0));
}

template <NodeOrTensor Var>
Var LayerNorm::operator()(const Var &x) {
  return F::layer_norm(x, parameter_like(x, weight), parameter_like(x, bias), eps_);
}

RMSNorm::RMSNorm(u32 width, float eps) : eps_(eps) {
  detail::check_eps("RMSNorm", eps);
  add_new(*this, "weight", weight, {width}, Constant(1));
}

template <NodeOrTensor Var>
Var RMSNorm::operator()(const Var &x) {
  return F::rms_norm(x, parameter_like(x, weight), eps_);
}

GroupNorm::GroupNorm(u32 groups, u32 channels, float eps) : groups_(groups), eps_(eps) {
  PRIMITIV_REQUIRE(groups > 0 && channels % groups == 0,
                   "GroupNorm: the groups must divide the channels, got {} and {}", groups, channels);
  detail::check_eps("GroupNorm", eps);
  add_new(*this, "weight", weight, {channels}, Constant(1));
  add_new(*this, "bias", bias, {channels}, Constant(0));
}

template <NodeOrTensor Var>
Var GroupNorm::operator()(const Var &x) {
  return F::group_norm(x, groups_, parameter_like(x, weight), parameter_like(x, bias), eps_);
}

BatchNorm::BatchNorm(u32 channels, const BatchNormOptions &options) : options_(options) {
  PRIMITIV_REQUIRE(options.momentum >= 0 && options.momentum <= 1, "BatchNorm: the momentum must be in [0, 1], got {}",
                   options.momentum);
  detail::check_dim("BatchNorm", options.dim);
  detail::check_eps("BatchNorm", options.eps);
  add_new(*this, "weight", weight, {channels}, Constant(1));
  add_new(*this, "bias", bias, {channels}, Constant(0));
  add_new(*this, "running_mean", running_mean, {channels}, Constant(0));
  add_new(*this, "running_var", running_var, {channels}, Constant(1));
  ParameterState::freeze_for_good(running_mean);
  ParameterState::freeze_for_good(running_var);
}

template <NodeOrTensor Var>
Var BatchNorm::operator()(const Var &x) {
  const auto [dim, momentum, eps] = options_;
  const Var gain = parameter_like(x, weight), shift = parameter_like(x, bias);
  if (!training())
    return F::batch_norm(x, gain, shift, {parameter_like(x, running_mean), parameter_like(x, running_var)}, dim, eps);

  for (const Parameter *running : {&running_mean, &running_var}) ParameterState::check("BatchNorm", *running);
  const F::Moments<Var> moments = F::batch_moments(x, dim);
  Var y = F::batch_norm(x, gain, shift, moments, dim, eps);
  const u32 count = x.shape().size() / x.shape()[dim];
  PRIMITIV_REQUIRE(count > 1,
                   "BatchNorm: training needs several elements for each channel, got {}; call "
                   "set_training(false) to use the running statistics",
                   x.shape().to_string());
  const float unbiased = static_cast<float>(count) / static_cast<float>(count - 1);
  const Tensor mean = value_of(moments.mean), variance = value_of(moments.variance);
  std::array<ops::Replacement, 2> changes{
      {{running_mean.value(), running_mean.value()}, {running_var.value(), running_var.value()}}};
  Tensor new_mean = (1 - momentum) * running_mean.value() + momentum * mean;
  running_var.value() = (1 - momentum) * running_var.value() + momentum * unbiased * variance;
  running_mean.value() = std::move(new_mean);
  ops::make_revocable(changes);
  return y;
}

Dropout::Dropout(float rate) : rate_(rate) {
  PRIMITIV_REQUIRE(rate >= 0 && rate <= 1, "Dropout: the rate must be in [0, 1], got {}", rate);
}

template <NodeOrTensor Var>
Var Dropout::operator()(const Var &x) {
  return F::dropout(x, rate_, training() && rate_ > 0);
}

#define DECLARE(V)                                                \
  template V Linear::operator()(const V &);                       \
  template V RMSNorm::operator()(const V &);                      \
  template V GroupNorm::operator()(const V &);                    \
  template V Embedding::lookup<V>(const std::vector<u32> &, u32); \
  template V Embedding::operator()(const V &);                    \
  template V LayerNorm::operator()(const V &);                    \
  template V BatchNorm::operator()(const V &);                    \
  template V Dropout::operator()(const V &);
PRIMITIV_INSTANTIATE(DECLARE)

}  // namespace primitiv::nn
