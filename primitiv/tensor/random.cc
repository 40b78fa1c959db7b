#include "primitiv/tensor/random.h"

#include <cmath>
#include <numbers>

#include "primitiv/base/require.h"
#include "primitiv/tensor/ops/arithmetic.h"

namespace primitiv::ops {
namespace {

using namespace arithmetic;

// A weighted mean of the bounds cannot overflow, but rounding may still land on one or past it.
Tensor uniform_between(Device &device, const Shape &shape, float lower, float upper) {
  const Tensor u = uniform(device, shape);
  const Tensor x = map(Op::MAX, (1 - u) * lower + u * upper, std::nextafter(lower, upper));
  return map(Op::MIN, x, upper);
}

// The Box-Muller transform.
Tensor normal(Device &device, const Shape &shape, float mean, float sd) {
  const Tensor radius = map(Op::SQRT, -2 * log(uniform(device, shape)));
  const Tensor angle = 2 * std::numbers::pi_v<float> * uniform(device, shape);
  return mean + sd * radius * map(Op::COS, angle);
}

}  // namespace

const char *name_of(Distribution distribution) {
  constexpr std::array NAMES{"random::bernoulli", "random::uniform", "random::normal", "random::log_normal",
                             "random::gumbel"};
  return NAMES.at(static_cast<std::size_t>(distribution));
}

void check_distribution(Distribution distribution, float a, float b) {
  const char *name = name_of(distribution);
  if (distribution == Distribution::BERNOULLI) {
    PRIMITIV_REQUIRE(a >= 0 && a <= 1, "{}: p must be in [0, 1], got {}", name, a);
  } else if (distribution == Distribution::UNIFORM) {
    PRIMITIV_REQUIRE(a <= b, "{}: lower must not exceed upper, got {} and {}", name, a, b);
    PRIMITIV_REQUIRE(std::isfinite(a) && std::isfinite(b), "{}: the bounds must be finite, got {} and {}", name, a, b);
  } else if (distribution != Distribution::GUMBEL) {
    PRIMITIV_REQUIRE(b > 0 && std::isfinite(b), "{}: sd must be positive and finite, got {}", name, b);
  }
}

Tensor sample(Device &device, const Shape &shape, Distribution distribution, float a, float b) {
  check_distribution(distribution, a, b);
  const Origin origin(name_of(distribution));
  switch (distribution) {
    case Distribution::BERNOULLI: return less_equal(uniform(device, shape), a);
    case Distribution::UNIFORM: return uniform_between(device, shape, a, b);
    case Distribution::NORMAL: return normal(device, shape, a, b);
    case Distribution::LOG_NORMAL: return exp(normal(device, shape, a, b));
    default: return a - b * log(-log(uniform_between(device, shape, 0, 0.9999999f)));
  }
}

}  // namespace primitiv::ops
