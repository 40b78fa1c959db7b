// Reductions along a dim and over the batch, softmax and its cross-entropy.
#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Reductions);

namespace B = F::batch;

float ln(float x) { return std::log(x); }

TEST_P(Reductions, Reduce) {
  const Array ms = {Shape({3, 2}, 2), {1, 5, 3, 4, 2, 6, /**/ -1, -2, -3, 0, 0, 9}};
  const Shape rows({1, 2}, 2), columns({3}, 2);
  expect_results({
      {FORM(F::sum(x[0], 0)), {ms}, {rows, {9, 12, -6, 9}}},
      {FORM(F::sum(x[0], 1)), {ms}, {columns, {5, 7, 9, -1, -2, 6}}},
      {FORM(F::mean(x[0], 0)), {ms}, {rows, {3, 4, -2, 3}}},
      {FORM(F::max(x[0], 0)), {ms}, {rows, {5, 6, -1, 9}}},
      {FORM(F::min(x[0], 1)), {ms}, {columns, {1, 2, 3, -1, -2, -3}}},
      {FORM(F::sum(F::mean(F::max(F::min(F::logsumexp(x[0], 7), 2), 3), 4), 7)), {ms}, ms},
      {FORM(F::sum(x)), {{{2}, {1, 2}}, {Shape({2}, 2), {10, 20, 30, 40}}}, {Shape({2}, 2), {11, 22, 31, 42}}},
      {FORM(F::sum(x)), {{{}, {1}}, {{}, {1e8}}, {{}, {-1e8}}}, {{}, {0}}},
      {FORM(F::mean(x)), {{{2}, {1, 2}}, {{2}, {3, 6}}}, {{2}, {2, 4}}},
      {FORM(B::sum(x[0])), {ms}, {{3, 2}, {0, 3, 0, 4, 2, 15}}},
      {FORM(B::mean(x[0])), {ms}, {{3, 2}, {0, 1.5, 0, 2, 1, 7.5}}},
      {FORM(B::normalize(x[0])), {{Shape({2}, 3), {1, 7, 3, 7, 5, 7}}}, {Shape({2}, 3), {-1, 0, 0, 0, 1, 0}}},
      {FORM(B::normalize(x[0])), {{Shape({}, 3), {10000, 10001, 10002}}}, {Shape({}, 3), {-1, 0, 1}}},
      {FORM(B::normalize(x[0])), {{{2}, {4, 5}}}, {{2}, {4, 5}}, {1, 1}},
  });
}

TEST_P(Reductions, BreakTiesByTheLowestIndexAndKeepExtremes) {
  expect_results({
      {FORM(F::max(x[0], 0)), {{{3}, {5, 5, 1}}}, {{}, {5}}, {1, 0, 0}},
      {FORM(F::min(x[0], 0)), {{{3}, {5, 1, 1}}}, {{}, {1}}, {0, 1, 0}},
      {FORM(F::max(x[0], 0)), {{{3}, {-INF, -INF, -INF}}}, {{}, {-INF}}, {1, 0, 0}},
      {FORM(F::max(x[0], 0)), {{{3}, {-3e38f, -2e38f, -INF}}}, {{}, {-2e38f}}},
      {FORM(F::min(x[0], 0)), {{{3}, {3e38f, 2e38f, INF}}}, {{}, {2e38f}}},
      {FORM(F::max(x[0], 0)), {{{3}, {1, NOT_A_NUMBER, 2}}}, {{}, {NOT_A_NUMBER}}},
      {FORM(F::min(x[0], 0)), {{{3}, {NOT_A_NUMBER, 1, 2}}}, {{}, {NOT_A_NUMBER}}},
  });
}

TEST_P(Reductions, DoNotStallOnLongSums) {
  const u32 count = 20000001;
  EXPECT_TRUE(near(F::sum(F::ones<Tensor>({count}), 0), {2e7}, 1e-6));
  const Floats tenths(1000000, 0.1f);
  EXPECT_TRUE(near(F::sum(tensor({1000000}, tenths), 0), {1e5}, 1e-4));
  EXPECT_TRUE(near(B::sum(tensor(Shape({2}, 500000), tenths)), {5e4, 5e4}, 1e-4));
}

TEST_P(Reductions, GiveSoftmaxAndCrossEntropy) {
  // Columns whose softmax is (1/4, 3/4) and (1/2, 1/2).
  const Array logits = {{2, 2}, {0, ln(3), ln(2), ln(2)}};
  expect_results({
      {FORM(F::logsumexp(x[0], 0)), {logits}, {{1, 2}, {ln(4), ln(4)}}, {0.25, 0.75, 0.5, 0.5}},
      {FORM(F::softmax(x[0], 0)), {logits}, {{2, 2}, {0.25, 0.75, 0.5, 0.5}}},
      {FORM(F::softmax(x[0], 1)), {logits}, {{2, 2}, {1 / 3.f, 0.6f, 2 / 3.f, 0.4f}}},
      {FORM(F::softmax(x[0], 5)), {logits}, {{2, 2}, {1, 1, 1, 1}}},
      {FORM(F::log_softmax(x[0], 0)), {logits}, {{2, 2}, {ln(0.25), ln(0.75), ln(0.5), ln(0.5)}}},
      {FORM(F::softmax_cross_entropy(x[0], {0, 1}, 0)),
       {logits},
       {Shape({1, 2}, 2), {ln(4), ln(2), -ln(0.75), ln(2)}},
       {-0.5, 0.5, 0, 0}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 0)),
       {logits, {{2, 2}, {1, 0, 1, 3}}},
       {{1, 2}, {ln(4), 4 * ln(2)}},
       {-0.75, 0.75, 1, -1}},
  });
}

TEST_P(Reductions, CopeWithExtremeLogits) {
  const Array masked = {{3}, {-INF, 0, 0}}, hidden = {{3}, {-INF, -INF, -INF}};
  expect_results({
      {FORM(F::softmax(x[0], 0)), {masked}, {{3}, {0, 0.5, 0.5}}, {0, 0, 0}},
      {FORM(F::softmax(x[0], 0)), {{{3}, {0, -INF, 0}}}, {{3}, {0.5, 0, 0.5}}, {0, 0, 0}},
      {FORM(F::softmax(x[0], 0)), {{{2}, {1000, 1000}}}, {{2}, {0.5, 0.5}}, {0, 0}},
      {FORM(F::softmax(x[0], 0)), {{{2}, {1e30f, 1e30f}}}, {{2}, {0.5, 0.5}}},
      {FORM(F::softmax(x[0], 0)), {hidden}, {{3}, Floats(3, NOT_A_NUMBER)}},
      {FORM(F::log_softmax(x[0], 0)), {{{2}, {1e8, 1e8}}}, {{2}, {-ln(2), -ln(2)}}},
      {FORM(F::logsumexp(x[0], 0)), {masked}, {{}, {ln(2)}}, {0, 0.5, 0.5}},
      {FORM(F::logsumexp(x[0], 0)), {hidden}, {{}, {-INF}}},
      {FORM(F::logsumexp(x[0], 0)), {{{3}, {0, INF, 1}}}, {{}, {INF}}},
      {FORM(F::softmax_cross_entropy(x[0], {1}, 0)), {{{2}, {0, -200}}}, {{}, {200}}, {1, -1}},
      {FORM(F::softmax_cross_entropy(x[0], {1}, 0)), {{{2}, {1e8, 1e8}}}, {{}, {ln(2)}}, {0.5, -0.5}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 0)), {masked, {{3}, {0, 1, 0}}}, {{}, {ln(2)}}, {0, -0.5, 0.5}},
  });
}

TEST_P(Reductions, RefuseBadArguments) {
  const Shape m({3, 2}, 2);
  expect_errors({
      {FORM(F::sum(x[0], 8)), {m}},
      {FORM(F::mean(x[0], 8)), {m}},
      {FORM(F::max(x[0], 8)), {m}},
      {FORM(F::min(x[0], 8)), {m}},
      {FORM(F::logsumexp(x[0], 8)), {m}},
      {FORM(F::softmax(x[0], 8)), {m}},
      {FORM(F::log_softmax(x[0], 9)), {m}},
      {FORM(F::sum(x)), {}},
      {FORM(F::mean(x)), {}},
      {FORM(F::sum(x)), {{2}, {3}}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 0)), {m, {3}}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 0)), {m, {}}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 0)), {m, Shape({3, 2}, 3)}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 8)), {m, m}},
      {FORM(F::softmax_cross_entropy(x[0], Ids{}, 0)), {m}},
      {FORM(F::softmax_cross_entropy(x[0], {3}, 0)), {m}},
      {FORM(F::softmax_cross_entropy(x[0], {0, 1, 2}, 0)), {m}},
      {FORM(F::softmax_cross_entropy(x[0], {0}, 8)), {m}},
  });
}

/// `shape` has two dims and a batch of 3.
std::vector<Trial> trials(const Shape &shape) {
  const Shape shared = shape.resize_batch(1);
  return {
      {FORM(F::sum(x[0], 0)), {shape}},
      {FORM(F::mean(x[0], 1)), {shape}},
      {FORM(F::max(x[0], 0)), {shape}},
      {FORM(F::min(x[0], 1)), {shape}},
      {FORM(F::logsumexp(x[0], 1)), {shape}},
      {FORM(F::sum(x) * F::mean(x)), {shape, shared}},
      {FORM(F::softmax(x[0], 0)), {shape}},
      {FORM(F::log_softmax(x[0], 1)), {shape}},
      {FORM(F::softmax_cross_entropy(x[0], {1, 0, 1}, 0)), {shape}},
      {FORM(F::softmax_cross_entropy(x[0], {1, 0, 1}, 1)), {shared}},
      {FORM(F::softmax_cross_entropy(x[0], {1}, 0)), {shape}},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 0)), {shape, shared}, 0, 1},
      {FORM(F::softmax_cross_entropy(x[0], x[1], 1)), {shared, shape}, 0, 1},
      {FORM(B::sum(x[0]) * B::mean(x[0])), {shape}},
      {FORM(B::normalize(x[0])), {shape.resize_batch(7)}},
  };
}

TEST_P(Reductions, HaveRightGradients) { expect_right_gradients(trials(Shape({5, 3}, 3))); }
TEST_P(Reductions, AgreeWithNaive) { expect_agreement_with_naive(trials(Shape({257, 35}, 3))); }

TEST_P(Reductions, AgreeWithNaiveOnLongRows) {
  expect_agreement_with_naive({{FORM(F::sum(x[0], 0)), {{100003}}, 0},
                               {FORM(F::max(x[0], 1)), {{3, 70001}}},
                               {FORM(F::softmax_cross_entropy(x[0], {70000, 3}, 0)), {Shape({70001}, 2)}},
                               {FORM(B::mean(x[0])), {Shape({3}, 50021)}}});
}

}  // namespace
}  // namespace primitiv::test
