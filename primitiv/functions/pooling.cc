#include "primitiv/functions/pooling.h"

#include "primitiv/autodiff/pooling.h"
#include "primitiv/base/rounding.h"
#include "primitiv/functions/comparison.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/indexing.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/reductions.h"
#include "primitiv/functions/windows.h"

namespace primitiv::functions {
namespace {

// Pooling over three dims, adaptive pooling and resizing are separable, so they take one or two dims at a time.

using namespace detail;
using Sizes = std::vector<u32>;

enum class Pooled { MAXIMUM, MEAN };

u32 rank_of(const char *name, const Sizes &sizes) {
  PRIMITIV_REQUIRE(!sizes.empty() && sizes.size() <= 3, "{}: needs one to three sizes, got {}", name, sizes.size());
  PRIMITIV_REQUIRE(std::ranges::min(sizes) > 0, "{}: each size must be at least 1, got 0", name);
  return static_cast<u32>(sizes.size());
}

/// The windows of a pooling over two dims, with its sizes checked.
ops::Windows pooling_windows(const char *name, const Shape &x, u32 window0, u32 window1, u32 padding0, u32 padding1,
                             u32 stride0, u32 stride1) {
  PRIMITIV_REQUIRE(x.depth() <= 3, "{}: the depth must be at most 3, got {}", name, x.to_string());
  PRIMITIV_REQUIRE(padding0 != SAME && padding1 != SAME,
                   "{}: the padding must be a number of cells; max_pool and avg_pool take SAME", name);
  return {window_over(name, x[0], window0, padding0, stride0, 1),
          window_over(name, x[1], window1, padding1, stride1, 1)};
}

template <NodeOrTensor Var, typename Pool>
Var apply_pool(const char *name, const Var &x, const Pool &pool) {
  const Shape shape({pool.windows[0].output, pool.windows[1].output, x.shape()[2]}, x.shape().batch());
  return apply<Var>({name, shape}, pool, {&x});
}

/// Pools dims 0 and 1 of `x` seen as `planes`, and gives the `result`. The padding at the end may be a cell more.
template <NodeOrTensor Var>
Var pool_planes(Pooled pooled, const Var &x, const Shape &planes, const ops::Windows &windows, const Shape &result) {
  const auto &[w0, w1] = windows;
  Var cells = x.shape().has_same_dims(planes) ? x : reshape(x, planes);
  for (const u32 dim : {0, 1}) {
    const plan::Window &w = windows[dim];
    const bool needs_more = (w.output - 1ULL) * w.stride + w.taps > w.input + 2ULL * -w.origin;
    if (needs_more) cells = pad(cells, dim, 0, 1, pooled == Pooled::MEAN ? 0 : -std::numeric_limits<float>::infinity());
  }
  const auto pool = pooled == Pooled::MEAN ? avg_pool2d<Var> : max_pool2d<Var>;
  const Var y = pool(cells, w0.taps, w1.taps, -w0.origin, -w1.origin, w0.stride, w1.stride);
  return y.shape().has_same_dims(result) ? y : reshape(y, result);
}

template <NodeOrTensor Var>
Var pool(const char *name, Pooled pooled, const Var &x, const Sizes &window, const PoolingOptions &options) {
  const Shape given = x.shape();
  const u32 rank = rank_of(name, window);
  PRIMITIV_REQUIRE(given.depth() <= rank + 1, "{}: a window of {} dim(s) needs a depth of at most {}, got {}", name,
                   rank, rank + 1, given.to_string());
  check_sides(name, options.stride.value_or(1), rank);
  check_sides(name, options.padding, rank);
  constexpr plan::Window SINGLE{1, 1, 1, 0, 1, 1};
  std::array<plan::Window, 3> w{SINGLE, SINGLE, SINGLE};
  for (u32 i = 0; i < rank; ++i) {
    const u32 stride = options.stride ? options.stride->sizes[i] : window[i];
    w[i] = window_over(name, given[i], window[i], options.padding.sizes[i], stride, 1);
  }
  const Shape planes{w[0].input, w[1].input, w[2].input * given[rank]};
  Shape shape = given.resize_batch(1).resize_dim(0, w[0].output);
  if (rank > 1) shape.update_dim(1, w[1].output);
  if (rank < 3) return pool_planes(pooled, x, planes, {w[0], w[1]}, shape);
  return in_float32(name, x, [&](const Var &wide) {
    const u32 area = shape[0] * shape[1];
    return pool_planes(pooled, pool_planes(pooled, wide, planes, {w[0], w[1]}, shape), {area, shape[2], shape[3]},
                       {{{area, area, 1, 0, 1, 1}, w[2]}}, shape.resize_dim(2, w[2].output));
  });
}

/// Numbers along `dim`, to meet `x`.
template <NodeOrTensor Var>
Var along(const Var &x, u32 dim, const std::vector<float> &numbers) {
  return input_beside(x, input_tensor(Shape().resize_dim(dim, numbers.size()), numbers, &x.device()));
}

template <NodeOrTensor Var>
Var take(const Var &x, u32 dim, const Sizes &cells) {
  return gather(x, input_beside(x, input_ids_tensor(Shape().resize_dim(dim, cells.size()), cells, &x.device())), dim);
}

template <NodeOrTensor Var>
Var adapt_along(Pooled pooled, const Var &x, u32 dim, u32 outputs) {
  const Shape shape = x.shape();
  const std::uint64_t inputs = shape[dim];
  const Shape result = shape.resize_dim(dim, outputs);
  if (outputs == inputs) return x;
  if (outputs == 1) return pooled == Pooled::MEAN ? mean(x, dim) : max(x, dim);
  // Windows differ in length. A shorter one repeats its last cell, which a mean then leaves out.
  const auto longest = static_cast<u32>(divide_up(inputs, outputs) + (inputs % outputs != 0 ? 1 : 0));
  Sizes cells;
  std::vector<float> counts, lengths;
  for (u32 i = 0; i < outputs; ++i) {
    const std::uint64_t first = i * inputs / outputs, end = divide_up((i + 1) * inputs, outputs);
    lengths.push_back(static_cast<float>(end - first));
    for (std::uint64_t cell = first; cell < first + longest; ++cell) {
      cells.push_back(static_cast<u32>(std::min(cell, end - 1)));
      counts.push_back(cell < end ? 1 : 0);
    }
  }
  const Shape windows{shape.lower_volume(dim), longest, result.volume() / shape.lower_volume(dim)};
  const Var taken = take(x, dim, cells);
  if (pooled == Pooled::MAXIMUM) return reshape(max(reshape(taken, windows), 1), result);
  return reshape(sum(reshape(where(along(x, dim, counts), taken, 0), windows), 1), result) / along(x, dim, lengths);
}

template <NodeOrTensor Var>
Var adapt(const char *name, Pooled pooled, const Var &x, const Sizes &sizes) {
  const u32 rank = rank_of(name, sizes);
  return in_float32(name, x, [&](Var y) {
    for (u32 dim = 0; dim < rank; ++dim) y = adapt_along(pooled, y, dim, sizes[dim]);
    return y;
  });
}

template <NodeOrTensor Var>
Var resize_along(const Var &x, u32 dim, u32 outputs, Interpolation interpolation) {
  const u32 inputs = x.shape()[dim];
  if (outputs == inputs) return x;
  Sizes lower(outputs), upper(outputs);
  if (interpolation == Interpolation::NEAREST) {
    for (u32 i = 0; i < outputs; ++i) lower[i] = static_cast<u32>(std::uint64_t{i} * inputs / outputs);
    return take(x, dim, lower);
  }
  std::vector<float> shares(outputs);
  for (u32 i = 0; i < outputs; ++i) {
    const double centre = std::max((i + 0.5) * inputs / outputs - 0.5, 0.0);
    lower[i] = static_cast<u32>(centre);
    upper[i] = std::min(lower[i] + 1, inputs - 1);
    shares[i] = static_cast<float>(centre - lower[i]);
  }
  const Var share = along(x, dim, shares), before = take(x, dim, lower) * (1 - share);
  return before + take(x, dim, upper) * share;
}

}  // namespace

template <NodeOrTensor Var>
Var max_pool2d(const Var &x, u32 window0, u32 window1, u32 padding0, u32 padding1, u32 stride0, u32 stride1) {
  constexpr const char *NAME = "max_pool2d";
  const ops::Windows windows = pooling_windows(NAME, x.shape(), window0, window1, padding0, padding1, stride0, stride1);
  return apply_pool(NAME, x, autodiff::MaxPool{windows});
}
PRIMITIV_FOR_BOTH(max_pool2d, u32, u32, u32, u32, u32, u32)

template <NodeOrTensor Var>
Var avg_pool2d(const Var &x, u32 window0, u32 window1, u32 padding0, u32 padding1, u32 stride0, u32 stride1) {
  constexpr const char *NAME = "avg_pool2d";
  const ops::Windows windows = pooling_windows(NAME, x.shape(), window0, window1, padding0, padding1, stride0, stride1);
  return apply_pool(NAME, x, autodiff::AveragePool{windows});
}
PRIMITIV_FOR_BOTH(avg_pool2d, u32, u32, u32, u32, u32, u32)

template <NodeOrTensor Var>
Var max_pool(const Var &x, const Sizes &window, const PoolingOptions &options) {
  return pool("max_pool", Pooled::MAXIMUM, x, window, options);
}
PRIMITIV_FOR_BOTH(max_pool, const Sizes &, const PoolingOptions &)

template <NodeOrTensor Var>
Var avg_pool(const Var &x, const Sizes &window, const PoolingOptions &options) {
  return pool("avg_pool", Pooled::MEAN, x, window, options);
}
PRIMITIV_FOR_BOTH(avg_pool, const Sizes &, const PoolingOptions &)

template <NodeOrTensor Var>
Var adaptive_max_pool(const Var &x, const Sizes &sizes) {
  return adapt("adaptive_max_pool", Pooled::MAXIMUM, x, sizes);
}
PRIMITIV_FOR_BOTH(adaptive_max_pool, const Sizes &)

template <NodeOrTensor Var>
Var adaptive_avg_pool(const Var &x, const Sizes &sizes) {
  return adapt("adaptive_avg_pool", Pooled::MEAN, x, sizes);
}
PRIMITIV_FOR_BOTH(adaptive_avg_pool, const Sizes &)

template <NodeOrTensor Var>
Var resize(const Var &x, u32 size0, u32 size1, Interpolation interpolation) {
  rank_of("resize", {size0, size1});
  const Shape shape = x.shape().resize_dim(0, size0).resize_dim(1, size1);
  return in_float32("resize", x, [&](const Var &wide) {
    return resize_along(resize_along(wide, 0, shape[0], interpolation), 1, shape[1], interpolation);
  });
}
PRIMITIV_FOR_BOTH(resize, u32, u32, Interpolation)

}  // namespace primitiv::functions
