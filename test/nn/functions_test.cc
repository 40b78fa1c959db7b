// The functions that 0.4 lacks: against PyTorch, against finite differences, and at their edges.
#include "test/nn/recorded.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(NewerFunctions);

template <typename Var>
Var all_comparisons(const Var &a, const Var &b) {
  return F::equal(a, b) + 2 * F::not_equal(a, b) + 4 * F::less(a, b) + 8 * F::less_equal(a, b) + 16 * F::greater(a, b) +
         32 * F::greater_equal(a, b);
}

TEST_P(NewerFunctions, MatchPyTorch) {
  const std::vector<std::pair<const char *, Form>> cases = {
      {"gelu", FORM(F::gelu(x[0]))},
      {"gelu_tanh", FORM(F::gelu_tanh(x[0]))},
      {"silu", FORM(F::silu(x[0]))},
      {"erf", FORM(F::erf(x[0]))},
      {"log1p", FORM(F::log1p(x[0]))},
      {"expm1", FORM(F::expm1(x[0]))},
      {"rsqrt", FORM(F::rsqrt(x[0]))},
      {"floor_sign", FORM(F::floor(x[0]) + 10 * F::sign(F::floor(x[0])))},
      {"clamp", FORM(F::clamp(x[0], -1, 0.5))},
      {"maximum", FORM(F::maximum(x[0], x[1]))},
      {"minimum", FORM(F::minimum(x[0], x[1]))},
      {"comparisons", FORM(all_comparisons(x[0], x[1]))},
      {"where", FORM(F::where(x[0], x[1], x[2]))},
      {"tril", FORM(F::tril(x[0], -1))},
      {"triu", FORM(F::triu(x[0], -2))},
      {"topk_values", FORM(F::topk(x[0], 3, 0).values)},
      {"topk_indices", FORM(F::topk(x[0], 2, 1).indices)},
      {"gather", FORM(F::gather(x[0], x[1], 1))},
      {"embedding", FORM(F::embedding(x[0], {2, 0, 2, 4, 1, 2}, 3))},
      {"pad", FORM(F::pad(x[0], 1, 1, 2, 7))},
      {"linear", FORM(F::linear(x[0], x[1], x[2]))},
      {"batched_matmul", FORM(F::batched_matmul(x[0], x[1]))},
      {"avg_pool2d", FORM(F::avg_pool2d(x[0], 3, 2, 1, 0, 2, 1))},
      {"avg_pool2d_tiles", FORM(F::avg_pool2d(x[0], 7, 2, 0, 0, 7, 2))},
      {"conv_transpose2d", FORM(F::conv_transpose2d(x[0], x[1], 1, 0, 2, 3, 2, 1, 1, 2))},
      {"layer_norm", FORM(F::layer_norm(x[0], x[1], x[2]))},
      {"layer_norm_2d", FORM(F::layer_norm(x[0], x[1], Var(), 0.1))},
      {"rms_norm", FORM(F::rms_norm(x[0], x[1]))},
      {"batch_norm", FORM(F::batch_norm(x[0], x[1], x[2], 2))},
      {"attention", FORM(F::attention(x[0], x[1], x[2], {.heads = 2}))},
      {"attention_causal", FORM(F::attention(x[0], x[1], x[2], {.heads = 3, .causal = true, .scale = 0.3f}))},
      {"attention_masked", FORM(F::attention(x[0], x[1], x[2], {.heads = 2}, x[3]))},
      {"mean_squared_error", FORM(F::mean_squared_error(x[0], x[1]))},
      {"sigmoid_cross_entropy", FORM(F::sigmoid_cross_entropy(x[0], x[1]))},
      {"sequence_cross_entropy", FORM(F::sequence_cross_entropy(x[0], {2, 0, 2, 4, 1, 2}, 2))},
  };
  const Recorded recorded("functions");
  for (const auto &[name, form] : cases) recorded.expect(name, form.on_nodes, form.on_tensors);
}

TEST_P(NewerFunctions, BehaveAtTheirEdges) {
  const Array far = {{4}, {-INF, -100, 100, INF}}, ramp = {{4}, {0, 0, 100, INF}}, three = {{3}, {1, 2, 3}};
  const Array square = {{2, 2}, {1, 2, 3, 4}};
  const float nan = NOT_A_NUMBER;
  expect_results({
      {FORM(F::gelu(x[0])), {far}, ramp, {0, 0, 1, 1}},
      {FORM(F::gelu_tanh(x[0])), {far}, ramp, {0, 0, 1, 1}},
      {FORM(F::silu(x[0])), {far}, ramp, {0, 0, 1, 1}},
      {FORM(F::log1p(x[0]) * 1e10 + F::expm1(x[0]) * 1e10), {{{}, {1e-10f}}}, {{}, {2}}},
      {FORM(F::maximum(x[0], 2) * F::minimum(2, x[0])), {{{3}, {1, nan, 3}}}, {{3}, {2, nan, 6}}},
      {FORM(F::less(x[0], 2) + 2 * F::less(2, x[0])), {three}, {{3}, {1, 0, 2}}},
      {FORM(F::where(x[0] - 2, x[0], -1) + F::where(x[0] - 1, 10, x[0]) + F::where(x[0] - 3, 100, 0)),
       {three},
       {{3}, {102, 109, 13}}},
      {FORM(F::where(x[1], x[0], 0)), {{{2}, {nan, 1}}, {{2}, {0, -1}}}, {{2}, {0, 1}}, {0, 1}},
      {FORM(F::tril(x[0])), {square}, {{2, 2}, {1, 2, 0, 4}}},
      {FORM(F::triu(x[0], 1)), {square}, {{2, 2}, {0, 0, 3, 0}}},
      {FORM(F::tril(x[0], INT32_MAX) + F::tril(x[0], INT32_MIN) + F::triu(x[0], INT32_MIN)),
       {square},
       {{2, 2}, {2, 4, 6, 8}}},
      {FORM(F::topk(x[0], 5, 0).indices), {{{5}, {-INF, 3, nan, 3, -INF}}}, {{5}, {2, 1, 3, 0, 4}}},
      {FORM(F::gather(x[0], x[1], 0)), {three, {{3}, {2, 0, 2}}}, {{3}, {3, 1, 3}}, {1, 0, 2}},
      {FORM(F::layer_norm(x[0], F::ones<Var>({2}))), {{{2}, {99990, 100010}}}, {{2}, {-1, 1}}},
      {FORM(F::batch_moments(x[0], 2).variance), {{Shape({2}, 2), {9998, 9999, 10001, 10002}}}, {{}, {2.5}}},
      {FORM(F::sigmoid_cross_entropy(x[0], x[1])), {far, {{4}, {0, 1, 0, 1}}}, {{}, {50}}, {0, -0.25, 0.25, 0}},
      {FORM(F::sequence_cross_entropy(x[0], {~0U, ~0U}, ~0U)), {square}, {{}, {0}}, {0, 0, 0, 0}},
  });
}

/// `s` has three dims and a batch.
std::vector<Trial> trials(const Shape &s) {
  const Shape shared = s.resize_batch(1), row({s[0]}), channels({s[2]}), middle({s[1]});
  return {
      {FORM(F::gelu(x[0]) + F::gelu_tanh(x[0]) * F::silu(x[0]) + F::erf(x[0])), {s}},
      {FORM(F::log1p(x[0]) + F::expm1(x[0]) * F::rsqrt(x[0])), {s}, 0.5},
      {FORM(F::maximum(x[0], x[1]) * F::minimum(x[0], 0.5) + F::clamp(x[1], -1, 1)), {s, shared}},
      {FORM(F::where(F::greater(x[0], x[1]), x[0], F::tril(x[1], 1))), {shared, s}},
      {FORM(F::topk(x[0], 2, 1).values), {s}},
      {FORM(F::gather(x[0], F::topk(x[1], 2, 1).indices, 1)), {shared, Shape({1, s[1]}, s.batch())}},
      {FORM(F::pad(F::embedding(x[0], {1, 1, 0, 1}, 2), 0, 0, 3)), {{s[0], s[1]}}},
      {FORM(F::linear(x[0], x[1], x[2])), {shared, Shape({5, s[0]}, s.batch()), {5}}},
      {FORM(F::batched_matmul(x[0], x[1])), {s, {s[1], 3, s[2]}}},
      {FORM(F::batched_matmul(x[0], x[1])), {{3, s[0]}, s}},
      {FORM(F::avg_pool2d(x[0], 2, 3, 0, 2, 3, 1)), {s}},
      {FORM(F::conv_transpose2d(x[0], x[1], 0, 1, 2, 1, 1, 1)), {shared, Shape({2, 3, 2, s[2]}, 2)}},
      {FORM(F::layer_norm(x[0], x[1], x[2])), {s, row, row}},
      {FORM(F::layer_norm(x[0], x[1], x[2])), {shared, row, row.resize_batch(2)}},
      {FORM(F::rms_norm(x[0], x[1])), {s, Shape({s[0], s[1]}, s.batch())}},
      {FORM(F::batch_norm(x[0], x[1], x[2], 2)), {s, channels, channels}},
      {FORM(F::batch_moments(x[0], 1).mean * F::batch_moments(x[0], 1).variance), {s}},
      {FORM(F::batch_norm(x[0], x[1], x[2], {x[3], x[4]}, 1)), {s, middle, middle, middle, middle}, 0.5},
      {FORM(F::mean_squared_error(x[0], x[1]) + F::sigmoid_cross_entropy(x[1], x[0])), {s, shared}},
      {FORM(F::sequence_cross_entropy(x[0], random_ids(x[0].shape().size() / x[0].shape()[0], 1, 3), 1)), {s}},
  };
}

TEST_P(NewerFunctions, HaveRightGradients) { expect_right_gradients(trials(Shape({5, 3, 2}, 3))); }
TEST_P(NewerFunctions, AgreeWithNaive) { expect_agreement_with_naive(trials(Shape({67, 13, 7}, 3))); }

TEST_P(NewerFunctions, RefuseBadArguments) {
  const Shape m({4, 3}, 2), clash({4, 3}, 3), image({4, 4, 2});
  expect_errors({
      {FORM(F::maximum(x[0], x[1])), {m, {3}}},
      {FORM(F::less(x[0], x[1])), {m, clash}},
      {FORM(F::where(x[0], x[1], x[2])), {{3}, {}, m}},
      {FORM(F::clamp(x[0], 1, 0)), {m}},
      {FORM(F::topk(x[0], 0, 0).values), {m}},
      {FORM(F::topk(x[0], 5, 0).values), {m}},
      {FORM(F::topk(x[0], 1, 8).values), {m}},
      {FORM(F::gather(x[0], x[1], 0)), {m, {4, 2}}},
      {FORM(F::gather(x[0], x[1], 0)), {m, {4, 3, 2}}},
      {FORM(F::gather(x[0], x[1], 0)), {m, clash}},
      {FORM(F::embedding(x[0], {0})), {m}},
      {FORM(F::embedding(x[0], {3})), {{4, 3}}},
      {FORM(F::embedding(x[0], {})), {{4, 3}}},
      {FORM(F::embedding(x[0], {0, 1, 2}, 2)), {{4, 3}}},
      {FORM(F::embedding(x[0], {0}, 0)), {{4, 3}}},
      {FORM(F::pad(x[0], 0, ~0U, 1)), {m}},
      {FORM(F::pad(x[0], 8, 1, 1)), {m}},
      {FORM(F::linear(x[0], x[1])), {m, {2, 3}}},
      {FORM(F::linear(x[0], x[1], x[2])), {m, {2, 4}, {4}}},
      {FORM(F::batched_matmul(x[0], x[1])), {m, {4, 3}}},
      {FORM(F::batched_matmul(x[0], x[1])), {image, {4, 4, 3}}},
      {FORM(F::avg_pool2d(x[0], 5, 1, 0, 0, 1, 1)), {image}},
      {FORM(F::avg_pool2d(x[0], 1, 1, 0, 0, 0, 1)), {image}},
      {FORM(F::conv_transpose2d(x[0], x[1], 0, 0, 1, 1, 1, 1)), {image, {3, 3, 2, 5}}},
      {FORM(F::conv_transpose2d(x[0], x[1], 3, 0, 1, 1, 1, 1)), {image, {3, 3, 5, 2}}},
      {FORM(F::conv_transpose2d(x[0], x[1], 0, 0, 2, 2, 1, 1, 0, 2)), {image, {3, 3, 5, 2}}},
      {FORM(F::conv_transpose2d(x[0], x[1], 0, 0, 1, 1, 0, 1)), {image, {3, 3, 5, 2}}},
      {FORM(F::conv_transpose2d(x[0], x[1], 0, 0, 1U << 31, 1, 1, 1)), {image, {3, 3, 5, 2}}},
      {FORM(F::layer_norm(x[0], x[1])), {m, {3}}},
      {FORM(F::layer_norm(x[0], x[1], x[2])), {m, {4}, {4, 3}}},
      {FORM(F::rms_norm(x[0], x[1], -1)), {m, {4}}},
      {FORM(F::batch_norm(x[0], x[1], x[1], 1)), {m, {4}}},
      {FORM(F::batch_norm(x[0], x[1], x[1], {x[1], x[2]}, 0)), {m, {4}, Shape({4}, 2)}},
      {FORM(F::mean_squared_error(x[0], x[1])), {m, {}}},
      {FORM(F::sigmoid_cross_entropy(x[0], x[1])), {m, clash}},
      {FORM(F::sequence_cross_entropy(x[0], {0, 1, 2})), {m}},
      {FORM(F::sequence_cross_entropy(x[0], {0, 1, 2, 3, 4, 5}, 5)), {m}},
  });
}

}  // namespace
}  // namespace primitiv::test
