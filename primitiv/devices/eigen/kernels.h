// The leaf routines that are compiled once for each instruction set. They see only pointers and sizes; all that
// decides what to run is compiled once, for the baseline.
#pragma once

#include <cstddef>
#include <vector>

#include "primitiv/plan/geometry.h"

namespace primitiv::cpu {

using plan::u32;

/// Floats in the widest packet. Kernels read whole packets, so this many must be readable past the end of any array.
inline constexpr u32 MAX_LANES = 16;
inline constexpr u32 OP_COUNT = sizeof(plan::OPS) / sizeof(plan::OPS[0]);

/// A product is computed in tiles of up to `Kernels::panel_packets` packets by PANEL_COLUMNS columns.
inline constexpr u32 MAX_PANEL_PACKETS = 4;
inline constexpr u32 PANEL_COLUMNS = 6;

/// Lines of floats. Element i of line j is `data[i * step + j * pitch]`; a stride of zero broadcasts.
struct Grid {
  float *data;
  std::ptrdiff_t step, pitch;
};

/// What the microkernel prefetches as it works: the first eight elements of `depth / 16` lines in each of `count`
/// grids. The grids lie `gap` apart.
struct Prefetch {
  Grid first;
  u32 count;
  std::ptrdiff_t gap;
};

/// One tile of a product: `sums` is set to, or increased by, the product of `a` and `b`.
struct Panels {
  Grid a, b, sums;  ///< Each line is a column. Only `b` may have a step other than 1.
  u32 depth;
  bool adds;
  float *packed_a;  ///< Unless null, gets a dense copy of `a`, and nothing is fetched.
  Prefetch ahead;
};

/// Consecutive columns of a convolution's patch matrix. Those that lie `taps` apart differ in their channel alone.
struct PatchColumns {
  static constexpr u32 MOST = 384;

  u32 count, taps;
  bool has_depth;
  /// For each of the first `taps`: how far from tap 0 it reads along each axis, modulo 2^32, and in memory.
  u32 dx[MOST], dy[MOST], dz[MOST];
  std::int64_t offsets[MOST];
  std::int64_t lowest, highest;  ///< Bounds of the offsets of all columns.
  std::int64_t image_floats;     ///< From the first element of the group's images to their last.
};

/// Lines of narrow elements, as a Grid of step 1.
struct NarrowLines {
  plan::Type type;
  void *array;
  std::size_t first, pitch;  ///< In elements.
};

/// The dropout of a tile of attention weights; see plan/attention_dropout.h.
struct Dropout {
  const u32 *of_lanes, *of_lines;  ///< The numbers of the queries and of the keys.
  u32 limit;
  float factor;
};

/// A row of sums of a depthwise convolution or its gradient, for one packet of channels. Sum i gains the products of
/// the `width` x `height` factors with the inputs that lie `i * hop` floats further on. Each element is a packet.
struct Correlation {
  Grid inputs, factors;
  u32 width, height;
  std::ptrdiff_t hop;
  float *sums;
  std::ptrdiff_t sum_step;
  u32 count;
  bool adds;  ///< Otherwise the sums start from zero.
};

struct Kernels {
  const char *name;
  u32 lanes, panel_packets;

  /// For each Op. Inputs have a step of 1 or 0, and if all have 0 the width is 1. Writes whole packets, at step 1.
  void (*apply[OP_COUNT])(const Grid &output, const Grid *inputs, u32 width, u32 height);
  /// ADD, MAX or MIN of a grid of step 1: `along` each line, or else across the lines into whole packets.
  void (*fold)(plan::Op op, bool along, float *output, const Grid &input, u32 width, u32 height);
  /// Takes any strides, and touches nothing outside the two grids.
  void (*copy)(const Grid &to, const Grid &from, u32 width, u32 height);
  /// Copies contiguous lines that start anywhere to a grid of step 1. A null line gives zeros.
  void (*gather_lines)(const Grid &to, float *const *lines, u32 width, u32 height);
  /// Adds or writes a grid of step 0 or 1 to contiguous lines that start anywhere, in order. It skips a null line.
  void (*scatter_lines)(float *const *lines, const Grid &from, bool adds, u32 width, u32 height);
  /// `count` elements of a draw from position `4 * counter` on, rounded up to whole pairs of packets.
  void (*draw)(float *output, const u32 *draw, u32 counter, u32 count);
  /// Between narrow lines and a grid of step 1. They write nothing outside.
  void (*widen)(const Grid &to, const NarrowLines &from, u32 width, u32 height);
  void (*narrow)(const NarrowLines &to, const Grid &from, u32 width, u32 height);

  /// The microkernels, indexed by the number of packets minus one and the number of columns minus one.
  void (*multiply[MAX_PANEL_PACKETS][PANEL_COLUMNS])(const Panels &panels);
  /// Writes part of the patch matrix, with a line for each column, in whole packets.
  void (*gather_patches)(const Grid &output, const plan::Product &product, const float *images, u32 first_row, u32 rows,
                         const PatchColumns &columns);
  /// Adds an F32 or 16-bit matrix of `rows` x `depth` times a vector to `sums`. Its lines are columns, or if
  /// `transposed` rows.
  void (*multiply_vector)(float *sums, const NarrowLines &matrix, bool transposed, const float *vector, u32 rows,
                          u32 depth);
  /// Applies attention's dropout to a grid of step 1, in whole packets.
  void (*drop)(const Grid &weights, const Dropout &dropout, u32 width, u32 height) = nullptr;
  /// The innermost loop of depthwise convolutions.
  void (*correlate)(const Correlation &correlation) = nullptr;
};

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

/// The sets that this processor can run, the fastest last.
std::vector<const Kernels *> available_kernels();

}  // namespace primitiv::cpu
