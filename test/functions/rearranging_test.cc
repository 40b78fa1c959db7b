// The functions that move elements, within samples and between them.
#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Rearranging);

namespace B = F::batch;

TEST_P(Rearranging, MoveElementsWithinSamples) {
  const Array m = {{3, 2}, counting(6)}, ms = {Shape({3, 2}, 2), counting(12)}, cube = {{2, 3, 2}, counting(12)};
  expect_results({
      {FORM(F::pick(x[0], {2, 0}, 0)), {ms}, {Shape({1, 2}, 2), {3, 6, 7, 10}}},
      {FORM(F::pick(x[0], {1}, 1)), {ms}, {Shape({3}, 2), {4, 5, 6, 10, 11, 12}}},
      {FORM(F::pick(x[0], {0, 0, 2}, 0)), {m}, {Shape({1, 2}, 3), {1, 4, 1, 4, 3, 6}}, {2, 0, 1, 2, 0, 1}},
      {FORM(F::pick(x[0], {0, 0, 2}, 1)),
       {cube},
       {Shape({2, 1, 2}, 3), {1, 2, 7, 8, 1, 2, 7, 8, 5, 6, 11, 12}},
       {2, 2, 0, 0, 1, 1, 2, 2, 0, 0, 1, 1}},
      {FORM(F::pick(x[0], {0}, 7)), {m}, m},
      {FORM(F::slice(x[0], 0, 1, 3)), {m}, {{2, 2}, {2, 3, 5, 6}}, {0, 1, 1, 0, 1, 1}},
      {FORM(F::slice(x[0], 1, 1, 2)), {ms}, {Shape({3}, 2), {4, 5, 6, 10, 11, 12}}},
      {FORM(F::slice(x[0], 8, 0, 1)), {ms}, ms, Floats(12, 1)},
      {FORM(F::slice(x[0], 100, 0, 1)), {ms}, ms},
      {FORM(F::split(x[0], 0, 3)[1]), {m}, {{1, 2}, {2, 5}}, {0, 1, 0, 0, 1, 0}},
      {FORM(F::split(x[0], 3, 1)[0]), {m}, m},
      {FORM(F::concat(x, 0)), {m, {{1, 2}, {7, 8}}}, {{4, 2}, {1, 2, 3, 7, 4, 5, 6, 8}}},
      {FORM(F::concat(x, 1)),
       {{{2}, {8, 9}}, {Shape({2}, 2), counting(4)}},
       {Shape({2, 2}, 2), {8, 9, 1, 2, 8, 9, 3, 4}},
       {2, 2}},
      {FORM(F::concat({x[0], x[0]}, 3)), {{{2}, {1, 2}}}, {{2, 1, 1, 2}, {1, 2, 1, 2}}, {2, 2}},
      {FORM(F::reshape(x[0], {2, 3})), {ms}, {Shape({2, 3}, 2), counting(12)}},
      {FORM(F::reshape(x[0], Shape({1, 6}, 2))), {ms}, {Shape({1, 6}, 2), counting(12)}},
      {FORM(F::flatten(x[0])), {ms}, {Shape({6}, 2), counting(12)}},
      {FORM(F::flatten(F::transpose(x[0]))), {m}, {{6}, {1, 4, 2, 5, 3, 6}}},
      {FORM(F::transpose(x[0])), {ms}, {Shape({2, 3}, 2), {1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12}}},
      {FORM(F::transpose(x[0])), {{{2}, {1, 2}}}, {{1, 2}, {1, 2}}},
      {FORM(F::flip(x[0], 0)), {m}, {{3, 2}, {3, 2, 1, 6, 5, 4}}},
      {FORM(F::flip(x[0], 1)), {ms}, {ms.shape, {4, 5, 6, 1, 2, 3, 10, 11, 12, 7, 8, 9}}},
      {FORM(F::flip(F::flip(x[0], 8), 100)), {ms}, ms},
      {FORM(F::permute_dims(x[0], {1, 2, 0})), {cube}, {{3, 2, 2}, {1, 3, 5, 7, 9, 11, 2, 4, 6, 8, 10, 12}}},
      {FORM(F::permute_dims(x[0], Ids{2, 0, 1})), {m}, {{1, 3, 2}, counting(6)}},
      {FORM(F::permute_dims(x[0], Ids{})), {{{}, {5}}}, {{}, {5}}},
      {FORM(F::broadcast(x[0], 0, 2)), {{{1, 2}, {1, 2}}}, {{2, 2}, {1, 1, 2, 2}}, {2, 2}},
      {FORM(F::broadcast(x[0], 2, 2)), {{Shape({2}, 2), counting(4)}}, {Shape({2, 1, 2}, 2), {1, 2, 1, 2, 3, 4, 3, 4}}},
  });
  EXPECT_TRUE(holds(F::split(tensor(ms.shape, ms.values), 8, 1).at(0), ms.shape, ms.values));
  EXPECT_THROW(F::split(node(ms.shape, ms.values), 8, 1), Error);
}

TEST_P(Rearranging, MoveSamples) {
  const Array xs = {Shape({2}, 4), counting(8)};
  expect_results({
      {FORM(B::pick(x[0], {3, 0, 3})), {xs}, {Shape({2}, 3), {7, 8, 1, 2, 7, 8}}, {1, 1, 0, 0, 0, 0, 2, 2}},
      {FORM(B::pick(x[0], {0, 0})), {{{2}, {1, 2}}}, {Shape({2}, 2), {1, 2, 1, 2}}, {2, 2}},
      {FORM(B::slice(x[0], 1, 3)), {xs}, {Shape({2}, 2), {3, 4, 5, 6}}, {0, 0, 1, 1, 1, 1, 0, 0}},
      {FORM(B::split(x[0], 2)[1]), {xs}, {Shape({2}, 2), {5, 6, 7, 8}}},
      {FORM(B::concat(x)), {xs, {{2}, {9, 10}}}, {Shape({2}, 5), counting(10)}},
  });
}

TEST_P(Rearranging, RefuseBadArguments) {
  const Shape m({3, 2}, 2);
  expect_errors({
      {FORM(F::pick(x[0], {}, 0)), {m}},
      {FORM(F::pick(x[0], {3}, 0)), {m}},
      {FORM(F::pick(x[0], {0, 1}, 2)), {m}},
      {FORM(F::pick(x[0], {0, 0, 0}, 0)), {m}},
      {FORM(F::pick(x[0], {0}, 8)), {m}},
      {FORM(F::slice(x[0], 0, 1, 1)), {m}},
      {FORM(F::slice(x[0], 0, 2, 1)), {m}},
      {FORM(F::slice(x[0], 0, 0, 4)), {m}},
      {FORM(F::slice(x[0], 8, 0, 2)), {m}},
      {FORM(F::split(x[0], 0, 0)[0]), {m}},
      {FORM(F::split(x[0], 0, 2)[0]), {m}},
      {FORM(F::split(x[0], 8, 2)[0]), {m}},
      {FORM(F::concat(x, 0)), {}},
      {FORM(F::concat(x, 0)), {m, {3, 3}}},
      {FORM(F::concat(x, 0)), {m, {3, 2}, Shape({3, 2}, 3)}},
      {FORM(F::concat(x, 8)), {m, m}},
      {FORM(F::concat(x, 0)), {{1U << 31}, {1U << 31}, {2}}},
      {FORM(F::reshape(x[0], {5})), {m}},
      {FORM(F::reshape(x[0], {12})), {m}},
      {FORM(F::reshape(x[0], Shape({6}, 3))), {m}},
      {FORM(F::reshape(x[0], Shape({6}, 2))), {{6}}},
      {FORM(F::transpose(x[0])), {{2, 1, 2}}},
      {FORM(F::permute_dims(x[0], {0})), {m}},
      {FORM(F::permute_dims(x[0], {0, 0})), {m}},
      {FORM(F::permute_dims(x[0], {0, 2})), {m}},
      {FORM(F::permute_dims(x[0], {0, 1, 2, 3, 4, 5, 6, 7, 8})), {m}},
      {FORM(F::broadcast(x[0], 0, 3)), {m}},
      {FORM(F::broadcast(x[0], 2, 0)), {m}},
      {FORM(F::broadcast(x[0], 8, 2)), {m}},
      {FORM(B::pick(x[0], {})), {m}},
      {FORM(B::pick(x[0], {0, 2})), {m}},
      {FORM(B::slice(x[0], 1, 1)), {m}},
      {FORM(B::slice(x[0], 0, 3)), {m}},
      {FORM(B::split(x[0], 0)[0]), {m}},
      {FORM(B::split(x[0], 3)[0]), {m}},
      {FORM(B::concat(x)), {}},
      {FORM(B::concat(x)), {m, {3}}},
      {FORM(B::concat(x)), {Shape({}, 1U << 31), Shape({}, 1U << 31), {}}},
  });
}

/// `shape` has three dims, the first a multiple of 3, and a batch of 3.
std::vector<Trial> trials(const Shape &shape) {
  const Shape shared = shape.resize_batch(1), matrices = shape.resize_dim(2, 1);
  return {
      {FORM(F::pick(x[0], {1, 0, 1}, 0)), {shape}},
      {FORM(F::pick(x[0], {1, 0, 1}, 1)), {shared}},
      {FORM(F::pick(x[0], {1}, 2)), {shape}},
      {FORM(F::pick(x[0], {1, 1}, 2) * F::pick(x[0], {0, 1}, 2)), {shared}},
      {FORM(F::slice(x[0], 0, 1, 3) * F::slice(x[0], 0, 0, 2)), {shape}},
      {FORM(F::slice(x[0], 1, 1, 2) * F::sum(x[0], 1)), {shape}},
      {FORM(F::sum(F::split(x[0], 0, 3))), {shape}},
      {FORM(F::split(x[0], 0, 3)[2]), {shape}},
      {FORM(F::concat({x[0], x[1], x[0]}, 0)), {shape, shared}},
      {FORM(F::concat(x, 2)), {matrices, shape}},
      {FORM(F::reshape(F::flatten(x[0]), {3, x[0].shape().volume() / 3})), {shape}},
      {FORM(F::flatten(F::transpose(x[0]))), {matrices}},
      {FORM(F::flip(F::flip(x[0], 0), 2)), {shape}},
      {FORM(F::permute_dims(x[0], {2, 0, 3, 1})), {shape}},
      {FORM(F::broadcast(x[0], 1, 5)), {shape.resize_dim(1, 1)}},
      {FORM(F::broadcast(x[0], 2, 3)), {matrices}},
      {FORM(B::pick(x[0], {2, 0, 2, 2})), {shape}},
      {FORM(B::slice(x[0], 1, 3) * B::slice(x[0], 0, 1)), {shape}},
      {FORM(F::sum(B::split(x[0], 3))), {shape}},
      {FORM(B::concat(x)), {shape, shared}},
  };
}

TEST_P(Rearranging, HaveRightGradients) { expect_right_gradients(trials(Shape({3, 3, 2}, 3))); }
TEST_P(Rearranging, AgreeWithNaive) { expect_agreement_with_naive(trials(Shape({129, 17, 7}, 3))); }

}  // namespace
}  // namespace primitiv::test
