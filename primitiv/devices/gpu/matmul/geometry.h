// Where a product's elements lie, in the form that its kernels read.
#pragma once

#include "primitiv/plan/plan.h"

namespace primitiv::devices::gpu {

using plan::u32;

// These four mirror the structures in kernels/matmul/operands.cl.
struct Denominator {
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
  u32 m, n, k, part_k, size, channels;
  Denominator tiles_m, tiles_n, parts, batches0, pixels, outputs_x;
  Denominator tap_run, taps_x;  ///< A patch starts with a run of a planar image's taps, or of interleaved channels.
  Strides a, b;
  ImageAxis x, y;
  u32 first_group;  ///< Of this launch, if a product takes several.
  u32 a_is_given;   ///< Whether A was there before the run, so that a kernel may read it before its turn.
};

/// For groups that each take a tile of the result and one of `parts` stretches of k. The operands' offsets are left 0.
Geometry geometry_of(const plan::Product &p, u32 tile_m, u32 tile_n, u32 parts, u32 part_k);

/// How many elements of a product's arrays can be accessed at a time.
struct Alignment {
  u32 a, b;     ///< 1 or 4, or 8 of 16 bits.
  bool result;  ///< Whether four can.
  bool lines;   ///< Whether each row or column of both operands starts at a multiple of 16 bytes, wherever it ends.
  bool a_splits_sectors, b_splits_sectors;  ///< Whether some start at an odd multiple.
};
Alignment alignment_of(const plan::ProductStep &step);

}  // namespace primitiv::devices::gpu
