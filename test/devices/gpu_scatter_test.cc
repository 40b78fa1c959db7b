// The kernel for large scatters, with and without the order that sorts their indices.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include "primitiv/primitiv.h"
#include "test/devices/gpu_support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

using GpuScatter = WithDriver;

TEST_F(GpuScatter, SumsGatheredRowsBeforeAndAfterTheIndicesAreSorted) {
  constexpr u32 WIDTH = 1028, VERTICES = 300, EDGES = 4099;
  const auto device = devices::open(as_gpu());
  // Small whole numbers have exact sums in any order.
  const Ids numbers = random_ids(std::size_t{WIDTH} * VERTICES, 1, 9), from = random_ids(EDGES, 2, VERTICES);
  Ids to = random_ids(EDGES, 3, VERTICES);
  std::fill_n(to.begin() + 1000, 500, 7);
  Floats expected(numbers.size());
  for (u32 edge = 0; edge < EDGES; ++edge) {
    for (u32 i = 0; i < WIDTH; ++i)
      expected[to[edge] * WIDTH + i] += 2 * static_cast<float>(numbers[from[edge] * WIDTH + i]);
  }

  const Tensor x = F::input<Tensor>({WIDTH, VERTICES}, Floats(numbers.begin(), numbers.end()), *device);
  const Tensor sources = F::input_ids<Tensor>({1, EDGES}, from, *device);
  const Tensor targets = F::input_ids<Tensor>({1, EDGES}, to, *device);
  device->wait();
  std::vector<std::uint64_t> launches;
  for (int use = 0; use < 4; ++use) {
    const std::uint64_t before = device->statistics().launches;
    const Tensor sums = F::scatter_add(2 * F::gather(x, sources, 1), targets, 1, VERTICES);
    EXPECT_TRUE(near(sums, expected, 0)) << use;
    launches.push_back(device->statistics().launches - before);
  }
  // Only the second use sorts.
  EXPECT_GT(launches[1], launches[0]);
  EXPECT_EQ(launches[2], launches[0]);
  EXPECT_EQ(launches[3], launches[0]);
}

}  // namespace
}  // namespace primitiv::test
#endif
