#include "primitiv/model/pytorch_layout.h"

#include <algorithm>

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::detail {
namespace {

using Layout = Parameter::Layout;

io::Sizes without_trailing_ones(io::Sizes dims) {
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  return dims;
}

/// Row-major data is column-major data with its axes reversed.
io::Sizes dims_in_layout(const io::Sizes &entry, Layout layout) {
  return without_trailing_ones(layout == Layout::MATRIX ? entry : io::Sizes(entry.rbegin(), entry.rend()));
}

}  // namespace

Layout pytorch_layout_of(std::size_t axes, Layout stated, bool is_named_weight) {
  if (stated == Layout::KERNEL && axes >= 3) return stated;
  const Layout possible = axes == 2 ? Layout::MATRIX : axes == 4 ? Layout::KERNEL : Layout::REVERSED;
  return stated == possible || (stated == Layout::UNSTATED && is_named_weight) ? possible : Layout::REVERSED;
}

bool fits_in_layout(const io::Sizes &entry, Layout layout, const Shape &shape) {
  return std::ranges::equal(dims_in_layout(entry, layout), shape.dims());
}

bool fits_as_it_is(const io::Sizes &entry, const Shape &shape) {
  return std::ranges::equal(without_trailing_ones(entry), shape.dims());
}

bool layout_matters(const io::Sizes &entry, Layout layout) {
  if (layout == Layout::MATRIX) return false;
  const auto long_axes = std::ranges::count_if(entry, [](std::size_t size) { return size > 1; });
  return long_axes > (layout == Layout::KERNEL ? 0 : 1) ||
         dims_in_layout(entry, layout) != without_trailing_ones(entry);
}

Tensor rearranged(Tensor x, Layout layout, std::size_t axes) {
  if (layout == Layout::MATRIX) return ops::swap_axes(x, 0, 1);
  for (std::uint32_t dim = 0; layout == Layout::KERNEL && dim + 2 < axes && dim < ops::BATCH; ++dim)
    x = ops::flip(x, dim);
  return x;
}

}  // namespace primitiv::detail
