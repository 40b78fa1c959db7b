// A grouped product and its gradients as plain loops, to hold a device against.
#pragma once

#include <limits>
#include <numeric>

#include "primitiv/functions/functions.h"
#include "primitiv/plan/type.h"
#include "test/support/exact.h"

namespace primitiv::test {

/// Groups of these `sizes` meet matrices of m x k, which are stored `transposed` or not. If `poisoned` names a group,
/// all its data is infinite, and only the results of the others count.
inline void expect_exact_grouped_product(Device &device, std::uint32_t m, std::uint32_t k, const Floats &sizes,
                                         bool transposed = false, std::uint32_t poisoned = ~0U) {
  namespace F = functions;
  using u32 = std::uint32_t;
  const auto groups = static_cast<u32>(sizes.size()),
             n = static_cast<u32>(std::accumulate(sizes.begin(), sizes.end(), 0.F));
  Floats w = random_integers(m * k * groups, 1), x = random_integers(k * n, 2), gy = random_integers(m * n, 3);
  Floats y(gy.size()), gx(x.size()), gw(w.size());
  for (u32 group = 0, column = 0; group < groups; ++group) {
    for (const u32 end = column + static_cast<u32>(sizes[group]); column < end; ++column) {
      for (u32 at = 0; at < m * k; ++at) {
        const u32 i = at % m, j = at / m, in_w = (transposed ? j + i * k : at) + group * m * k;
        const u32 in_x = j + column * k, in_y = i + column * m;
        if (group == poisoned) w[in_w] = x[in_x] = gy[in_y] = std::numeric_limits<float>::infinity();
        y[in_y] += w[in_w] * x[in_x];
        gx[in_x] += w[in_w] * gy[in_y];
        gw[in_w] += gy[in_y] * x[in_x];
      }
    }
  }
  if (device.precision() == Precision::BF16) {
    for (Floats *numbers : {&y, &gx}) {
      for (float &number : *numbers) number = plan::rounded(plan::Type::BF16, number);
    }
  }

  Graph graph;
  const Graph::Scope scope(graph);
  const Node stored = F::input<Node>(transposed ? Shape({k, m, groups}) : Shape({m, k, groups}), w, device);
  const Node columns = F::input<Node>({k, n}, x, device);
  const Node result = F::grouped_matmul(transposed ? F::permute_dims(stored, {1, 0, 2}) : stored, columns,
                                        F::input<Node>({groups}, sizes, device));
  const Node loss = F::sum(F::flatten(result * F::input<Node>({m, n}, gy, device)), 0);
  const std::vector<Node> gradients = F::grad(loss, {stored, columns});
  EXPECT_TRUE(near(result, y, 0));
  EXPECT_TRUE(near(gradients[0], gw, 0));
  EXPECT_TRUE(near(gradients[1], gx, 0));
}

}  // namespace primitiv::test
