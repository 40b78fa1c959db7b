// Products with a side of one to four elements, which the back ends give to kernels of their own.
#include <fmt/format.h>

#include "primitiv/functions/functions.h"
#include "test/support/exact.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

/// The product of a batch, with an epilogue that loads. The bits of `flags` say which operands are stored transposed.
Floats product_on(Device &device, const std::array<u32, 3> &sides, u32 flags, ElementType type) {
  const auto matrix = [&](u32 rows, u32 columns, bool transposed) {
    const Shape stored = transposed ? Shape({columns, rows}, 2) : Shape({rows, columns}, 2);
    const Tensor x = F::cast(device.new_tensor_by_vector(stored, random_integers(stored.size(), rows)), type);
    return transposed ? F::transpose(x) : x;
  };
  const auto [m, n, k] = sides;
  return (F::matmul(matrix(m, k, flags % 2 == 1), matrix(k, n, flags / 2 == 1)) + matrix(m, n, true)).to_vector();
}

TEST(ThinProductsOnEigen, AgreeWithNaive) {
  const std::array<u32, 3> all_sides[] = {{1, 301, 7},  {3, 1700, 5},  {4, 131, 130},
                                          {2, 9, 5000}, {133, 3, 129}, {1, 1, 9001}};
  for (const std::array<u32, 3> &sides : all_sides) {
    for (u32 kind = 0; kind < 8; ++kind) {
      const ElementType type = kind < 4 ? ElementType::F32 : ElementType::BF16;
      EXPECT_TRUE(near(product_on(shared_device("eigen"), sides, kind % 4, type),
                       product_on(shared_device("naive"), sides, kind % 4, type), 0))
          << fmt::format("{} x {} x {}, kind {}", sides[0], sides[1], sides[2], kind);
    }
  }
}

}  // namespace
}  // namespace primitiv::test
