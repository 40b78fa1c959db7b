// Functions that are recorded in another form where that is cheaper: products as loops, and powers as products.
#include <cmath>

#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Spellings);

// Naive always takes the product.
TEST_P(Spellings, ProductsAsLoopsAgreeWithNaive) {
  expect_agreement_with_naive({
      {FORM(F::batched_matmul(x[0], x[1])), {{3, 2, 300}, {2, 4, 300}}},
      {FORM(F::batched_matmul(x[0], x[1])), {Shape({2, 11, 1, 20}, 5), {11, 2, 3, 20}}},
      {FORM(F::einsum("ijk,kij->jik", x[0], x[1])), {{5, 6, 7}, {7, 5, 6}}},
      {FORM(F::einsum("ij,ij->i", x[0], x[1])), {Shape({5, 33}, 2), {5, 33}}},
      {FORM(F::einsum("i,j->ij", x[0], x[1])), {{17}, {5}}},
  });
}

TEST(SpellingsOnEigen, AProductWithNoSumFusesLikeAnyMap) {
  Device &device = shared_device("eigen");
  Device::set_default(device);
  const Shape shape{40, 30};
  const Tensor a = tensor(shape, random_floats(shape.size(), 1)), b = tensor(shape, random_floats(shape.size(), 2));
  const Floats expected = F::exp(F::exp(a) * b).to_vector();
  const std::uint64_t before = device.statistics().launches;
  const Tensor result = F::exp(F::einsum("ij,ij->ij", F::exp(a), b));
  device.wait();
  EXPECT_EQ(device.statistics().launches - before, 1U);
  EXPECT_TRUE(near(result, expected, 0));
}

TEST_P(Spellings, PowersOfCommonExponentsAgreeWithTheStandardLibrary) {
  const Floats bases{-INF, -2.5f, -1, 0, 1e-3f, 0.7f, 1, 3, 1e3f, INF, NOT_A_NUMBER};
  for (const float exponent : {-8.0f, -1.0f, -0.5f, 0.0f, 0.5f, 1.0f, 2.0f, 7.0f, 9.0f}) {
    Floats expected;
    for (const float base : bases) {
      // As in PyTorch, -infinity has no square root.
      expected.push_back(base == -INF && std::abs(exponent) == 0.5f ? NOT_A_NUMBER : std::pow(base, exponent));
    }
    EXPECT_TRUE(near(F::pow(tensor({11}, bases), exponent), expected)) << exponent;
  }
}

}  // namespace
}  // namespace primitiv::test
