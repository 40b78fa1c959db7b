#include "primitiv/tensor/ops/attention/mask_check.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "primitiv/base/require.h"
#include "primitiv/tensor/ops/attention/call.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::ops {
namespace {

constexpr const char *ONLY_0_AND_1 =
    "a mask must be 1 where a key is seen and 0 where it is hidden, got {value}; for an additive mask, pass "
    "equal(mask, 0) instead";
constexpr const char *SOME_1 =
    "a mask must show at least one key, got all zeros; for an additive mask, pass equal(mask, 0) instead";

/// The elements as a matrix that is about square, if their number allows. Reducing its columns and then the results is
/// quicker on a GPU than one reduction, which a single work-group would make.
Tensor as_square(const Tensor &x) {
  const u32 size = x.shape().size(), rows = std::gcd(size, 1U << (std::bit_width(size) + 1) / 2);
  return rows >= 16 ? reshape(x, {rows, size / rows}) : x;
}

}  // namespace

void check_mask(const Tensor &mask) {
  if (const std::optional<std::span<const float>> numbers = elements_on_host(mask)) {
    const auto bad = std::ranges::find_if(*numbers, [](float x) { return x != 0 && x != 1; });
    PRIMITIV_REQUIRE(bad == numbers->end(), "attention: {}",
                     fmt::format(fmt::runtime(ONLY_0_AND_1), fmt::arg("value", *bad)));
    PRIMITIV_REQUIRE(std::ranges::max(*numbers) == 1, "attention: {}", SOME_1);
    return;
  }
  const Tensor square = as_square(without_repeats(mask)), is_bad = select(square, map(Op::NOT_EQUAL, square, 1.f), 0.f);
  const Tensor bad_values = select(is_bad, square, -std::numeric_limits<float>::infinity());
  fail_where(reduce(Op::MAX, is_bad, 0), reduce(Op::MAX, bad_values, 0), "attention", ONLY_0_AND_1);
  const Tensor largest = reduce(Op::MAX, reduce(Op::MAX, square, 0), 0, BATCH);
  fail_where(map(Op::EQUAL, largest, 0.f), largest, "attention", SOME_1);
}

}  // namespace primitiv::ops
