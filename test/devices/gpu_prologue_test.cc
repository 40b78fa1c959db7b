// A short loop within the matrix-vector product that follows it.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include "primitiv/devices/gpu/codegen/prologue.h"
#include "primitiv/primitiv.h"
#include "test/devices/kernel_forms.h"

namespace primitiv::devices::gpu {
namespace {

namespace F = functions;
using GpuPrologue = test::WithDriver;

TEST_F(GpuPrologue, ANormalisationSharesTheLaunchOfItsProduct) {
  if (hardware.group_size < 256) GTEST_SKIP() << "the groups are too small";
  Hardware large = as_gpu();
  large.units = 48;
  const auto device = open(large);
  for (const auto &[rows, columns] : {std::pair(768U, 1U), {333U, 1U}, {64U, 3U}}) {
    const u32 width = rows, count = columns;
    std::uint64_t launches = 0;
    const auto layer = [&](Device &on) {
      const auto given = [&](const Shape &shape, u32 seed) {
        return on.new_tensor_by_vector(shape, test::random_floats(shape.size(), seed, -1, 1));
      };
      const Tensor x = given({width, count}, 1), gain = given({width}, 2), bias = given({width}, 3);
      const Tensor w = given({1536, width}, 4);
      const std::uint64_t before = on.statistics().launches;
      const Tensor y = F::tanh(F::matmul(w, F::layer_norm(x, gain, bias)) / 16);
      const test::Floats values = y.to_vector();
      launches = on.statistics().launches - before;
      return values;
    };
    const test::Floats expected = layer(test::shared_device("naive"));
    EXPECT_TRUE(test::near(layer(*device), expected, 1e-5)) << width;
    EXPECT_EQ(launches, 1U) << width;
  }
}

// A group that ends early must not change what a late one still reads, nor have its results overwritten by it.
TEST(GpuPrologueOffline, SharedMemoryRulesItOut) {
  const auto suits = [](plan::Address read, plan::Address written, u32 product_offset) {
    plan::ProductStep product = plain_step(matrix_product(100, 1, 64));
    product.b = written;
    product.epilogue.stores[0].view.offset = product_offset;
    return suits_prologue(test::copying_row(read, written), {&product}, Target());
  };
  EXPECT_TRUE(suits({4, 0}, {2, 0}, 0));
  EXPECT_TRUE(suits({3, 0}, {3, 64}, 128));
  EXPECT_FALSE(suits({2, 0}, {2, 0}, 0));
  EXPECT_FALSE(suits({3, 0}, {2, 0}, 63));
  EXPECT_FALSE(suits({4, 0}, {3, 99}, 0));
  EXPECT_FALSE(suits({4, 0}, {1, 0}, 0));
}

}  // namespace
}  // namespace primitiv::devices::gpu
#endif
