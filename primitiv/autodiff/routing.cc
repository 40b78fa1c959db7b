#include "primitiv/autodiff/routing.h"

namespace primitiv::autodiff {
namespace {

Tensor move_columns(bool combines, u32 choices, const Tensor &x, const Tensor &tokens, const Tensor &places) {
  if (!combines) return ops::gather(x, tokens, 1);
  const Tensor grid = ops::reshape(places, {choices, places.shape().size() / choices});
  Tensor total;
  for (u32 choice = 0; choice < choices; ++choice) {
    const Tensor term = ops::gather(x, ops::slice(grid, 0, choice, choice + 1), 1);
    total = total.valid() ? ops::add(total, term) : term;
  }
  return total;
}

}  // namespace

void SortAssignments::forward(Forward &f, std::span<Tensor> results) {
  Device &device = f.device();
  const Shape grid = f.x(0).shape(), row{1, grid.size()};
  const Tensor chosen = ops::reshape(f.x(0), row), order = ops::order(chosen, 1, grid.size(), false);
  const Tensor tokens = ops::gather(ops::reshape(ops::positions(device, grid, 1), row), order, 1);
  const Tensor places = ops::put(ops::constant(device, row, 0), ops::positions(device, row, 1), order, 1);
  results[ORDER] = order;
  results[TOKENS] = tokens;
  results[PLACES] = places;
}

Tensor Dispatch::forward(Forward &f) const { return move_columns(combines, choices, f.x(0), f.x(1), f.x(2)); }

void Dispatch::backward(Backward &b) const {
  if (b.wants(0)) b.gx(0).add(move_columns(!combines, choices, b.gy(), b.x(1), b.x(2)));
}

}  // namespace primitiv::autodiff
