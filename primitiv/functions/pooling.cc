#include "primitiv/functions/pooling.h"

#include "primitiv/autodiff/pooling.h"
#include "primitiv/autodiff/resampling.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/reductions.h"
#include "primitiv/functions/windows.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using Filter = autodiff::Resample::Filter;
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
  // Pooling is separable, so the third dim takes a turn of its own.
  return in_float32(name, x, [&](const Var &wide) {
    const u32 area = shape[0] * shape[1];
    return pool_planes(pooled, pool_planes(pooled, wide, planes, {w[0], w[1]}, shape), {area, shape[2], shape[3]},
                       {{{area, area, 1, 0, 1, 1}, w[2]}}, shape.resize_dim(2, w[2].output));
  });
}

Shape with_sizes(Shape shape, const Sizes &sizes) {
  for (u32 dim = 0; dim < sizes.size(); ++dim) shape.update_dim(dim, 1);
  for (u32 dim = 0; dim < sizes.size(); ++dim) shape.update_dim(dim, sizes[dim]);
  return shape;
}

template <NodeOrTensor Var>
Var adapt(const char *name, Pooled pooled, const Var &x, const Sizes &sizes) {
  const u32 rank = rank_of(name, sizes);
  if (std::ranges::max(sizes) == 1) {
    return in_float32(name, x, [&](Var y) {
      for (u32 dim = 0; dim < rank; ++dim) {
        if (y.shape()[dim] > 1) y = pooled == Pooled::MEAN ? mean(y, dim) : max(y, dim);
      }
      return y;
    });
  }
  const Signature signature{name, with_sizes(x.shape(), sizes)};
  if (pooled == Pooled::MAXIMUM) return apply<Var>(signature, autodiff::AdaptiveMaxPool{sizes}, {&x});
  return apply<Var>(signature, autodiff::Resample{Filter::WINDOW_MEAN, sizes}, {&x});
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
  const Sizes sizes{size0, size1};
  rank_of("resize", sizes);
  const Filter filter = interpolation == Interpolation::NEAREST ? Filter::NEAREST : Filter::LINEAR;
  return apply<Var>({"resize", with_sizes(x.shape(), sizes)}, autodiff::Resample{filter, sizes}, {&x});
}
PRIMITIV_FOR_BOTH(resize, u32, u32, Interpolation)

}  // namespace primitiv::functions
