// The squares of floats span twice the range that a float can hold. So the gradients are summed at several scales in
// one pass, and the norm comes from the largest scale at which the sum is finite.
#include "primitiv/train/clipping.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "primitiv/tensor/device.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::detail {
namespace {

using ops::Op;

constexpr float SHRINK = 0x1p-80f, GROW = 0x1p100f;
/// This is lost in rounding where the shrunk sum counts. At other times it keeps the squares from underflowing, which
/// is slow on some processors.
constexpr float OFFSET = 0x1p18f;
/// Squares that underflow add nothing to a norm of this size or more, so only a lower threshold needs the grown sum.
constexpr float TINY_THRESHOLD = 0x1p-40f;

Tensor on(Device &device, const Tensor &x) { return &x.device() == &device ? x : device.copy_tensor(x); }

void accumulate(Tensor &total, const Tensor &x) { total = total.valid() ? ops::add(total, on(total.device(), x)) : x; }

/// The sum of the squares of `term(g)` over all gradients.
template <typename Term>
Tensor sum_of_squares(const std::vector<Parameter *> &parameters, const Term &term) {
  Tensor squares;
  for (const Device *device : devices_of(parameters)) {
    Tensor here;
    for (const Parameter *parameter : parameters) {
      if (&parameter->device() != device) continue;
      const Tensor &x = term(parameter->gradient());
      accumulate(here, ops::reduce(Op::ADD, ops::mul(x, x), 0, ops::BATCH));
    }
    accumulate(squares, here);
  }
  return squares;
}

/// The sum of the squares of the gradients, each multiplied by `scale`.
struct ScaledSum {
  Tensor sum, scale;
};

ScaledSum unless_infinite(const Tensor &sum, float scale, ops::Argument other_sum, ops::Argument other_scale) {
  const Tensor overflows = ops::map(Op::EQUAL, sum, std::numeric_limits<float>::infinity());
  return {ops::select(overflows, other_sum, sum), ops::select(overflows, other_scale, scale)};
}

/// What to multiply the gradients by, in turn. The product may be too small for a float.
std::vector<Tensor> clipping_factors(const std::vector<Parameter *> &parameters, float threshold) {
  const Tensor plain = sum_of_squares(parameters, std::identity());
  const Tensor shrunk =
      sum_of_squares(parameters, [](const Tensor &g) { return ops::mul(ops::add(g, OFFSET), SHRINK); });
  ScaledSum squares = unless_infinite(plain, 1, shrunk, SHRINK);
  const bool is_tiny = threshold < TINY_THRESHOLD;
  if (is_tiny) {
    const Tensor grown = sum_of_squares(parameters, [](const Tensor &g) { return ops::mul(g, GROW); });
    squares = unless_infinite(grown, GROW, squares.sum, squares.scale);
  }
  const Tensor norm = ops::map(Op::SQRT, squares.sum);
  const Tensor exceeds = ops::map(Op::LESS, ops::mul(threshold, squares.scale), norm);
  const auto if_exceeding = [&](ops::Argument factor) { return ops::select(exceeds, factor, 1.0f); };
  if (is_tiny) return {if_exceeding(squares.scale), if_exceeding(ops::div(1.0f, norm)), if_exceeding(threshold)};
  return {if_exceeding(squares.scale), if_exceeding(ops::div(threshold, norm))};
}

}  // namespace

std::vector<Device *> devices_of(const std::vector<Parameter *> &parameters) {
  std::vector<Device *> devices;
  for (const Parameter *parameter : parameters) {
    if (!parameter->valid()) continue;
    Device *device = &parameter->device();
    if (std::find(devices.begin(), devices.end(), device) == devices.end()) devices.push_back(device);
  }
  return devices;
}

void clip_gradients(const std::vector<Parameter *> &parameters, float threshold) {
  const ops::Origin origin("gradient clipping");
  const std::vector<Tensor> factors = clipping_factors(parameters, threshold);
  for (Device *device : devices_of(parameters)) {
    std::vector<Tensor> factors_here = factors;
    for (Tensor &factor : factors_here) factor = on(*device, factor);
    for (Parameter *parameter : parameters) {
      Tensor &g = parameter->gradient();
      if (&g.device() != device) continue;
      for (const Tensor &factor : factors_here) g = ops::mul(g, factor);
    }
  }
}

}  // namespace primitiv::detail
