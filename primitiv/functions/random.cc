#include "primitiv/functions/random.h"

#include "primitiv/autodiff/random.h"
#include "primitiv/functions/define.h"

namespace primitiv::functions {

using namespace detail;

template <NodeOrTensor Var>
Var dropout(const Var &x, float rate, bool enabled) {
  const u32 batch = x.shape().batch();
  if (!enabled) return x;
  PRIMITIV_REQUIRE(rate >= 0 && rate <= 1, "dropout: the rate must be in [0, 1], got {}", rate);
  return unary("dropout", x, autodiff::Dropout{rate, batch});
}
PRIMITIV_FOR_BOTH(dropout, float, bool)

namespace random {

template <NodeOrTensor Var>
Var categorical(const Var &logits, u32 dim, const SamplingOptions &options) {
  constexpr const char *NAME = "random::categorical";
  check_dim(NAME, dim);
  require_numbers(NAME, typing_of(logits).type);
  PRIMITIV_REQUIRE(options.temperature >= 0 && std::isfinite(options.temperature),
                   "{}: the temperature must be 0 or more, and finite, got {}", NAME, options.temperature);
  PRIMITIV_REQUIRE(options.top_p > 0 && options.top_p <= 1, "{}: top_p must be in (0, 1], got {}", NAME, options.top_p);
  const Signature signature{NAME, logits.shape().resize_dim(dim, 1), TypeRule::exactly({Type::U32})};
  return apply<Var>(signature, autodiff::Categorical{dim, options.temperature, options.top_k, options.top_p},
                    {&logits});
}
PRIMITIV_FOR_BOTH(categorical, u32, const SamplingOptions &)

template <NodeOrTensor Var>
Var categorical(const Var &logits, u32 dim) {
  return categorical(logits, dim, {});
}
PRIMITIV_FOR_BOTH(categorical, u32)

}  // namespace random

}  // namespace primitiv::functions
