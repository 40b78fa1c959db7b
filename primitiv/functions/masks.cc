#include "primitiv/functions/masks.h"

#include <set>

#include "primitiv/core/access.h"
#include "primitiv/core/checking.h"
#include "primitiv/core/rehearsal.h"

namespace primitiv::detail {
namespace {

using ops::Op;

/// The mildest number that additive masks use for -infinity.
constexpr float HIDING = -1e4f;

void refuse_additive(std::span<const float> numbers) {
  const auto found = std::ranges::find_if(numbers, [](float x) { return x <= HIDING; });
  PRIMITIV_REQUIRE(found == numbers.end(),
                   "attention: a mask is 1 where a key is seen and 0 where it is hidden, but this one holds {}, as an "
                   "additive mask does; pass equal(mask, 0) instead",
                   *found);
}

/// Reads the first mask of each shape, for a few dozen shapes. Those steps need a new plan anyway.
void inspect_if_new(const Tensor &mask) {
  constexpr std::size_t MOST_SHAPES = 64;
  thread_local std::set<std::pair<const Device *, std::string>> passed;
  if (Rehearsal::is_on() || (passed.size() == MOST_SHAPES && !is_checking())) return;
  const std::pair<const Device *, std::string> key(&mask.device(), mask.shape().to_string());
  if (passed.contains(key) && !is_checking()) return;
  refuse_additive(mask.to_vector());
  if (passed.size() < MOST_SHAPES) passed.insert(key);
}

}  // namespace

Tensor visibility(const Tensor &mask) {
  const Value &value = *Access::value(mask);
  if (value.state == Value::State::CONSTANT) {
    refuse_additive({&value.constant, 1});
    return mask;
  }
  if (value.state == Value::State::HOST && Access::view(mask).is_identity(value.size)) {
    refuse_additive(value.host);
    return mask;
  }
  inspect_if_new(mask);
  const Tensor is_additive = ops::map(Op::LESS_EQUAL, ops::reduce(Op::MIN, mask, 0, ops::BATCH), HIDING);
  return ops::select(is_additive, ops::map(Op::LESS, HIDING, mask), mask);
}

}  // namespace primitiv::detail
