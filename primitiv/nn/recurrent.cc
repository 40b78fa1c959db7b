#include "primitiv/nn/recurrent.h"

#include "primitiv/base/require.h"
#include "primitiv/functions/define.h"
#include "primitiv/nn/members.h"

namespace primitiv::detail {
namespace {

namespace F = functions;
using nn::parameter_like;
using nn::u32;

/// `count` states of `shape`: those given, or zeros beside `x` if there are none.
template <NodeOrTensor Var>
std::vector<Var> starting_states(const std::vector<Var> &given, std::size_t count, const Shape &shape, const Var &x) {
  if (given.empty()) return std::vector<Var>(count, constant_beside(x, 0, shape));
  PRIMITIV_REQUIRE(given.size() == count, "recurrent layer: needs a state for each of {} layers and directions, got {}",
                   count, given.size());
  for (const Var &state : given) {
    PRIMITIV_REQUIRE(state.shape().has_same_dims(shape) && state.shape().has_compatible_batch(shape),
                     "recurrent layer: each state must be {}, got {}", shape.to_string(), state.shape().to_string());
  }
  return given;
}

}  // namespace

Recurrent::Recurrent(Cell cell, u32 inputs, u32 hidden, const nn::RecurrentOptions &options)
    : cell_(cell), hidden_(hidden), directions_(options.bidirectional ? 2 : 1), dropout_(options.dropout) {
  PRIMITIV_REQUIRE(options.layers > 0, "recurrent layer: needs at least one layer");
  const u32 gates = Shape({hidden, cell == Cell::LSTM ? 4U : 3U}).volume();
  const auto initializer = nn::fan_in_uniform(hidden);
  for (u32 layer = 0; layer < options.layers; ++layer) {
    for (u32 direction = 0; direction < directions_; ++direction) {
      const std::string suffix = "_l" + std::to_string(layer) + (direction == 0 ? "" : "_reverse");
      Weights &weights = weights_.emplace_back();
      const u32 below = layer == 0 ? inputs : hidden * directions_;
      nn::add_new(*this, "weight_ih" + suffix, weights.input, {gates, below}, initializer, nn::Layout::MATRIX);
      nn::add_new(*this, "weight_hh" + suffix, weights.state, {gates, hidden}, initializer, nn::Layout::MATRIX);
      nn::add_new(*this, "bias_ih" + suffix, weights.input_bias, {gates}, initializer);
      nn::add_new(*this, "bias_hh" + suffix, weights.state_bias, {gates}, initializer);
    }
  }
  add("dropout", dropout_);
}

template <NodeOrTensor Var>
Var Recurrent::run_direction(Weights &weights, const Var &x, bool backwards, Var &h, Var &c) const {
  const u32 length = x.shape()[1];
  const Var w = parameter_like(x, weights.state), state_bias = parameter_like(x, weights.state_bias);
  Var bias = parameter_like(x, weights.input_bias);
  if (cell_ == Cell::LSTM) bias = bias + state_bias;
  // The inputs' share of the gates is one product for all steps.
  const std::vector<Var> inputs = F::split(F::linear(x, parameter_like(x, weights.input), bias), 1, length);
  std::vector<Var> outputs(length);
  for (u32 step = 0; step < length; ++step) {
    const u32 t = backwards ? length - 1 - step : step;
    if (cell_ == Cell::LSTM) {
      const std::vector<Var> gates = F::split(inputs[t] + F::matmul(w, h), 0, 4);
      c = F::sigmoid(gates[1]) * c + F::sigmoid(gates[0]) * F::tanh(gates[2]);
      h = F::sigmoid(gates[3]) * F::tanh(c);
    } else {
      const std::vector<Var> now = F::split(inputs[t], 0, 3), past = F::split(F::linear(h, w, state_bias), 0, 3);
      const Var candidate = F::tanh(now[2] + F::sigmoid(now[0] + past[0]) * past[2]);
      h = candidate + F::sigmoid(now[1] + past[1]) * (h - candidate);
    }
    outputs[t] = h;
  }
  return F::concat(outputs, 1);
}

template <NodeOrTensor Var>
Var Recurrent::operator()(const Var &x, nn::RecurrentState<Var> &state) {
  const u32 inputs = weights_[0].input.shape()[1];
  PRIMITIV_REQUIRE(x.shape().is_matrix() && x.shape()[0] == inputs, "recurrent layer: needs [{},length], got {}",
                   inputs, x.shape().to_string());
  const Shape shape({hidden_}, x.shape().batch());
  std::vector<Var> h = starting_states(state.h, weights_.size(), shape, x), c(h.size());
  if (cell_ == Cell::LSTM) c = starting_states(state.c, weights_.size(), shape, x);

  Var y = x;
  for (std::size_t i = 0; i < weights_.size(); i += directions_) {
    const Var below = i == 0 ? x : dropout_(y);
    y = run_direction(weights_[i], below, false, h[i], c[i]);
    if (directions_ == 2) y = F::concat({y, run_direction(weights_[i + 1], below, true, h[i + 1], c[i + 1])}, 0);
  }
  state.h = std::move(h);
  if (cell_ == Cell::LSTM) state.c = std::move(c);
  return y;
}

#define DECLARE(V) template V Recurrent::operator()(const V &, nn::RecurrentState<V> &);
PRIMITIV_INSTANTIATE(DECLARE)

}  // namespace primitiv::detail
