// Where a product's elements lie, in the form that its kernels read.
#pragma once

#include "primitiv/plan/plan.h"

namespace primitiv::devices::gpu {

using plan::u32;

// These four mirror the structures in kernels/matmul/operands.cl.
struct FastDivmod {
  u32 value, multiplier, shift;
};

struct Strides {
  u32 offset, outer_stride, k_stride, batch_stride0, batch_stride1;
};

struct ImageAxis {
  u32 input;
  plan::i32 origin, stride, step;
};

struct Geometry {
  u32 m, n, k, k_per_split, size, batches;
  u32 channels;                              ///< Of all groups together.
  u32 run_pitch, column_pitch, batch_pitch;  ///< Of the result. For KERNEL_GRADIENT, the first is that of B's images.
  FastDivmod tiles_m, tiles_n, splits, batches0, pixels, outputs_x, outputs_y;
  /// A patch starts with a run of taps if the images are planar, and with a run of channels if they are channels-last.
  FastDivmod tap_run, taps_x, taps_y;
  Strides a, b;
  ImageAxis x, y, z;
  u32 ends;         ///< Where the ends of a ragged product's ranges start in their buffer.
  u32 first_group;  ///< The first group of this launch, if a product takes several launches.
  u32 a_is_input;   ///< Whether a kernel may read A before earlier kernels have ended.
  u32 prefetches;   ///< Whether the GEMV kernel should prefetch A into the cache.
};

/// How many columns of tiles a product takes. Each range of a RAGGED_N product may need a partly filled one.
u32 tiles_along_n(const plan::Product &p, u32 tile_n);

/// The geometry for groups that each take one tile of the result and one of the splits of k. The offsets of the
/// operands are left at 0.
Geometry geometry_of(const plan::Product &p, u32 tile_m, u32 tile_n, u32 splits, u32 k_per_split);

/// How many elements of a product's arrays can be accessed at a time.
struct Alignment {
  u32 a, b;     ///< 1 or 4, or 8 of 16 bits.
  bool result;  ///< Whether four elements of the result can.
  bool lines;   ///< Whether each row or column of both operands starts at a multiple of 16 bytes, wherever it ends.
  bool a_splits_sectors, b_splits_sectors;  ///< Whether some lines start at an odd multiple of 16 bytes.
  /// Whether the product is a depthwise convolution, whose operands can be read for four neighbouring groups at a time.
  bool across_groups;
};
Alignment alignment_of(const plan::ProductStep &step);

}  // namespace primitiv::devices::gpu
