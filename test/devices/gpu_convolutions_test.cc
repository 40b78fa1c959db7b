// The GPU back end's kernels on channels-last convolutions, grouped products and thin products.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <fmt/format.h>

#include <random>

#include "primitiv/devices/make_device.h"
#include "test/devices/gpu_support.h"
#include "test/support/convolution_cases.h"
#include "test/support/grouped_cases.h"

namespace primitiv::test {
namespace {

using u32 = std::uint32_t;

struct GpuShapes : WithDriver {
  std::unique_ptr<Device> open_in(Precision precision) const {
    std::unique_ptr<Device> device = devices::open(hardware.serial ? as_gpu() : hardware);
    device->set_precision(precision);
    return device;
  }

  /// A CPU driver takes a second to build each kernel, so there the seeded cases are for `./run check-all
  /// kernel-forms`.
  u32 seeded_cases(u32 count) const {
    return !hardware.serial || std::getenv("PRIMITIV_TEST_ALL_FORMS") != nullptr ? count : 0;
  }
};

// The seeded cases come in parts that processes can share.
struct GpuSeededShapes : GpuShapes, ::testing::WithParamInterface<u32> {
  u32 draw(u32 bound) { return static_cast<u32>(random() % bound); }
  u32 one_of(std::initializer_list<u32> choices) { return choices.begin()[draw(static_cast<u32>(choices.size()))]; }
  static Precision precision() {
    constexpr Precision PRECISIONS[] = {Precision::BF16, Precision::TF32, Precision::BF16, Precision::FP32};
    return PRECISIONS[GetParam() % 4];
  }

  std::mt19937 random{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, GpuSeededShapes, ::testing::Range(0U, 8U));

TEST_F(GpuShapes, NarrowGroupsAreExactAndStayApart) {
  const auto device = open_in(Precision::BF16);
  const ConvolutionCase narrow{{{11, 3, 1}, {9, 3, 1}}, 8, 4, 4, 3};
  narrow.expect_exact(*device);
  narrow.expect_groups_apart(*device);
}

TEST_F(GpuShapes, DepthwiseVolumesAreExact) {
  ConvolutionCase{{{9, 3, 1}, {6, 3, 1}, {5, 3, 1}}, 16, 1, 1, 2}.expect_exact(*open_in(Precision::BF16));
}

TEST_P(GpuSeededShapes, ConvolutionsAreExact) {
  const auto device = open_in(precision());
  for (u32 i = 0; i < seeded_cases(6); ++i) {
    ConvolutionCase c{{}, one_of({1, 1, 2, 3, 8, 12}), one_of({1, 2, 3, 4, 8, 16, 24, 32}), 0, 1 + draw(3)};
    c.outputs = draw(2) == 0 ? c.inputs : one_of({1, 4, 5, 16, 32, 72});
    const u32 rank = 1 + draw(3);
    std::string text = fmt::format("{} groups of {} to {}", c.groups, c.inputs, c.outputs);
    for (u32 axis = 0; axis < rank; ++axis) {
      const u32 taps = 1 + draw(4), dilation = one_of({1, 1, 2});
      const ConvolutionCase::Axis a{taps * dilation + draw(rank == 1 ? 300 : 40 / rank), taps, draw(3),
                                    one_of({1, 1, 2, 3}), dilation};
      c.axes.push_back(a);
      text += fmt::format(", {} {} {} {} {}", a.size, a.taps, a.padding, a.stride, a.dilation);
    }
    SCOPED_TRACE(text);
    c.expect_exact(*device);
    if (c.groups > 1) c.expect_groups_apart(*device);
  }
}

TEST_P(GpuSeededShapes, GroupedProductsAreExact) {
  const auto device = open_in(precision());
  for (u32 i = 0; i < seeded_cases(3); ++i) {
    Floats sizes(1 + draw(12));
    for (float &size : sizes) size = static_cast<float>(draw(one_of({1, 10, 300, 900})));
    sizes[0] += 1;
    const u32 m = one_of({5, 64, 200, 512}), k = one_of({3, 64, 136, 256});
    SCOPED_TRACE(fmt::format("{} x {} in {} groups", m, k, sizes.size()));
    expect_exact_grouped_product(*device, m, k, sizes, draw(2) == 0, draw(20));
  }
}

TEST_P(GpuSeededShapes, ThinProductsAreExact) {
  const auto device = open_in(precision()), naive = make_device("naive");
  naive->set_precision(precision());
  for (u32 i = 0; i < seeded_cases(8); ++i) {
    std::array<u32, 3> sides{1 + draw(4), one_of({2, 4, 32, 61, 64, 520}), one_of({3, 16, 1000, 4099, 20000})};
    std::ranges::shuffle(sides, random);
    const u32 m = sides[0], n = sides[1], k = sides[2], flags = draw(4), batch = one_of({1, 1, 3});
    SCOPED_TRACE(fmt::format("{} x {} x {}, flags {}, batch {}", m, n, k, flags, batch));
    const auto product = [&](Device &on) {
      const auto matrix = [&](u32 rows, u32 columns, bool transposed) {
        const Shape stored = transposed ? Shape({columns, rows}, batch) : Shape({rows, columns}, batch);
        const Tensor x = on.new_tensor_by_vector(stored, random_integers(stored.size(), rows));
        return transposed ? F::transpose(x) : x;
      };
      return (F::matmul(matrix(m, k, flags % 2 == 1), matrix(k, n, flags / 2 == 1)) + matrix(m, n, false)).to_vector();
    };
    EXPECT_TRUE(near(product(*device), product(*naive), 0));
  }
}

}  // namespace
}  // namespace primitiv::test
#endif
