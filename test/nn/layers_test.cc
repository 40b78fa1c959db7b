// The layers: against PyTorch, and their modes, states and errors.
#include "test/nn/recorded.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Layers);

template <typename Var>
Var last_cell(nn::LSTM &lstm, const std::vector<Var> &x) {
  nn::RecurrentState<Var> state = {{x[1]}, {x[2]}};
  lstm(x[0], state);
  return state.c.at(0);
}

TEST_P(Layers, MatchPyTorch) {
  const Recorded recorded("layers");
  EXPECT_LIKE_PYTORCH("linear", nn::Linear(4, 4), layer(x[0]));
  EXPECT_LIKE_PYTORCH("conv2d", nn::Conv2d(3, 2, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}}),
                      layer(x[0]));
  EXPECT_LIKE_PYTORCH("embedding", nn::Embedding(4, 4), layer.lookup<Var>({2, 0, 2, 3, 1, 2}, 3));
  EXPECT_LIKE_PYTORCH("layer_norm", nn::LayerNorm(4), layer(x[0]));
  EXPECT_LIKE_PYTORCH("batch_norm", nn::BatchNorm(3), layer(x[0]));
  EXPECT_LIKE_PYTORCH("batch_norm_evaluating", nn::BatchNorm(3), layer.set_training(false), layer(x[0]));
  EXPECT_LIKE_PYTORCH("batch_norm_sequences", nn::BatchNorm(4, {.dim = 0, .momentum = 0.3f, .eps = 0.01f}),
                      layer(x[0]));
  EXPECT_LIKE_PYTORCH("lstm", nn::LSTM(4, 3, {.layers = 2, .bidirectional = true}), layer(x[0]));
  EXPECT_LIKE_PYTORCH("lstm_state", nn::LSTM(4, 3), last_cell(layer, x));
  EXPECT_LIKE_PYTORCH("gru", nn::GRU(4, 3, {.layers = 2}), layer(x[0]));
  EXPECT_LIKE_PYTORCH("self_attention", nn::MultiHeadAttention(4, 2), layer(x[0]));
  EXPECT_LIKE_PYTORCH("cross_attention", nn::MultiHeadAttention(4, 2), layer.attend(x[0], x[1], x[2]));
  EXPECT_LIKE_PYTORCH("gpt_block", nn::TransformerBlock(4, 2, {.causal = true}), layer(x[0]));
  const nn::TransformerOptions original = {
      .hidden = 6, .activation = nn::Activation::RELU, .norm_first = false, .bias = false};
  EXPECT_LIKE_PYTORCH("encoder_block", nn::TransformerBlock(4, 2, original), layer(x[0]));
}

TEST_P(Layers, DropOutInTrainingModeAlone) {
  nn::Dropout dropout;
  nn::GRU gru(4, 4, {.layers = 2, .dropout = 0.5});
  nn::MultiHeadAttention attention(4, 2, {.dropout = 0.5});
  Model all;
  all.add("dropout", dropout);
  all.add("gru", gru);
  all.add("attention", attention);
  const Tensor x = tensor(Shape({4, 3}, 2), random_floats(24, 1));
  for (const bool training : {true, false}) {
    all.set_training(training);
    EXPECT_EQ(dropout(x).to_vector() != x.to_vector(), training);
    EXPECT_EQ(gru(x).to_vector() != gru(x).to_vector(), training);
    EXPECT_EQ(attention(x).to_vector() != attention(x).to_vector(), training);
  }
}

TEST_P(Layers, CarryStateAcrossCalls) {
  nn::LSTM lstm(4, 3, {.layers = 2});
  const Tensor x = tensor(Shape({4, 3}, 2), random_floats(24, 1));
  nn::RecurrentState<Tensor> state;
  Tensors steps;
  for (const Tensor &step : F::split(x, 1, 3)) steps.push_back(lstm(step, state));
  EXPECT_TRUE(holds(F::concat(steps, 1), Shape({3, 3}, 2), lstm(x).to_vector()));
  EXPECT_ERROR(lstm(F::ones<Tensor>(Shape({4}, 3)), state), "each state");
  state.c.pop_back();
  EXPECT_ERROR(lstm(x, state), "a state for each");
  EXPECT_EQ(state.h.at(1).to_vector(), steps.back().to_vector());
}

TEST_P(Layers, SaveRunningStatisticsButNeverTrainThem) {
  nn::BatchNorm norm(1, {.momentum = 0.5}), twin(1);
  norm.set_frozen(true);
  norm.set_frozen(false);
  EXPECT_EQ(norm.get_trainable_parameters().size(), 2U);
  optimizers::AdamW optimizer(0.1, 0.9, 0.999, 1e-8, 0.5);
  optimizer.add(norm);
  norm(node({2}, {2, 6})).backward();
  optimizer.update();
  const TemporaryFolder folder;
  norm.save(folder / "norm");
  twin.load(folder / "norm");
  EXPECT_TRUE(near(twin.running_mean.value(), {2}));
  EXPECT_TRUE(near(twin.running_var.value(), {4.5}));

  Variable x({3}, {1, 2, 4});
  const auto report = check_gradients([&] { return F::exp(norm(x())); }, {&x.parameter(), &norm.weight});
  EXPECT_TRUE(report.ok()) << report;
  EXPECT_TRUE(near(norm.running_mean.value(), {2}));
}

TEST_P(Layers, StayInTheGraphOfTheirArgument) {
  Graph other;
  nn::LSTM lstm(4, 4);
  nn::TransformerBlock block(4, 2, {.dropout = 0.1f});
  EXPECT_EQ(&block(lstm(F::ones_node({4, 2}, nullptr, &other))).graph(), &other);
  EXPECT_EQ(graph().num_operators(), 0U);
}

TEST_P(Layers, RefuseBadSettingsAndArguments) {
  EXPECT_THROW(nn::Linear(0, 1), Error);
  EXPECT_THROW(nn::Conv2d(1, 1, 3, {.stride = 0}), Error);
  EXPECT_THROW(nn::Dropout(1.5), Error);
  EXPECT_THROW(nn::BatchNorm(1, {.momentum = 2}), Error);
  EXPECT_THROW(nn::GRU(1, 1, {.layers = 0}), Error);
  EXPECT_ERROR(nn::TransformerBlock(10, 3), "must divide");
  const Tensor x = F::ones<Tensor>({3});
  EXPECT_THROW(nn::Linear(4, 1)(x), Error);
  EXPECT_THROW(nn::LayerNorm(4)(x), Error);
  EXPECT_THROW(nn::LSTM(4, 1)(x), Error);
  EXPECT_THROW(nn::Embedding(3, 1).lookup<Node>({3}), Error);
  EXPECT_ERROR(nn::BatchNorm(3, {.dim = 0})(x), "several elements");
}

}  // namespace
}  // namespace primitiv::test
