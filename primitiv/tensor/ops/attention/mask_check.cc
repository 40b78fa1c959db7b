#include "primitiv/tensor/ops/attention/mask_check.h"

#include <algorithm>

#include "primitiv/base/require.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::ops {
namespace {

constexpr const char *ONLY_0_AND_1 =
    "a mask must be 1 where a key is seen and 0 where it is hidden, got {value}; for an additive mask, pass "
    "equal(mask, 0) instead";
constexpr const char *SOME_1 =
    "a mask must show at least one key, got all zeros; for an additive mask, pass equal(mask, 0) instead";

}  // namespace

void check_mask(const Tensor &mask) {
  if (const std::optional<std::span<const float>> numbers = elements_on_host(mask)) {
    const auto bad = std::ranges::find_if(*numbers, [](float x) { return x != 0 && x != 1; });
    PRIMITIV_REQUIRE(bad == numbers->end(), "attention: {}",
                     fmt::format(fmt::runtime(ONLY_0_AND_1), fmt::arg("value", *bad)));
    PRIMITIV_REQUIRE(std::ranges::max(*numbers) == 1, "attention: {}", SOME_1);
    return;
  }
  const Tensor is_bad = select(mask, map(Op::NOT_EQUAL, mask, 1.f), 0.f);
  fail_where(is_bad, mask, "attention", ONLY_0_AND_1);
  const Tensor largest = reduce(Op::MAX, mask, 0, BATCH);
  fail_where(map(Op::EQUAL, largest, 0.f), largest, "attention", SOME_1);
}

}  // namespace primitiv::ops
