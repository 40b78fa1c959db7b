// Convolutions over one to three dims and in groups, against their definition.
#include "test/support/convolution_cases.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Convolutions);

const ConvolutionCase VOLUMES{{{18, 3, 1}, {4, 2, 1, 1, 2}, {5, 3, 2, 2}}, 2, 3, 7, 2};

TEST_P(Convolutions, AgreeWithTheirDefinition) {
  std::vector<ConvolutionCase> cases{VOLUMES};
  // The other devices take a second to build the kernels of each case.
  if (spec() == "naive" || spec() == "eigen") {
    cases.insert(cases.end(), {{{{37, 5, 4, 2, 2}}, 3, 2, 5, 2},
                               {{{40, 19, 9}}, 6, 1, 1, 2},
                               {{{21, 4, 3, 2}}, 5, 1, 1, 3},
                               {{{9, 3, 1}, {7, 2, 0, 3}}, 4, 4, 4, 3},
                               {{{6, 3, 1}, {5, 3, 1}}, 3, 1, 2},
                               {{{32, 3, 1}, {5, 3, 1}, {4, 3, 1}}, 1, 13, 8, 2},
                               {{{4, 1, 0}, {1, 1, 1}, {6, 4, 1, 3}}, 2, 2, 3, 2}});
  }
  for (const ConvolutionCase &each : cases) {
    SCOPED_TRACE(&each - cases.data());
    each.expect_exact(device());
  }
}

TEST_P(Convolutions, KeepAnInfinityWithinItsGroup) { VOLUMES.expect_groups_apart(device()); }

TEST(ConvolutionsOnEigen, TakeKernelsWithABatchInThreeDims) {
  Device &device = shared_device("eigen");
  const Shape images({4, 3, 5, 2}, 2), kernels({2, 2, 3, 2, 3}, 2);
  const Tensor x = device.new_tensor_by_vector(images, random_floats(images.size(), 1));
  const Tensor w = device.new_tensor_by_vector(kernels, random_floats(kernels.size(), 2));
  const auto alone = [&](std::uint32_t i) { return F::conv3d(F::batch::pick(x, {i}), F::batch::pick(w, {i})); };
  EXPECT_TRUE(near(F::conv3d(x, w), F::batch::concat({alone(0), alone(1)}).to_vector()));
}

TEST(ConvolutionsOnEigen, AreOneStepForAnyDimsAndGroups) {
  Device &device = shared_device("eigen");
  const auto ones = [&](const Shape &shape) { return device.new_tensor_by_vector(shape, Floats(shape.size(), 1)); };
  const Tensor x = ones({8, 8, 8, 32}), w = ones({3, 3, 3, 4, 32});
  device.wait();
  const std::uint64_t before = device.statistics().launches;
  const Tensor y = F::conv3d(x, w, {.groups = 8});
  device.wait();
  EXPECT_EQ(device.statistics().launches - before, 1U);
  EXPECT_TRUE(near(y, Floats(6 * 6 * 6 * 32, 27 * 4)));
}

}  // namespace
}  // namespace primitiv::test
