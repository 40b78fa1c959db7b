// What all product kernels share: their sizes, and where the elements of their operands and results lie.
//
// The host defines FORM, HAS_DEPTH (a third image axis), SPLIT_K_MODE, HAS_FMA, the tile's TILE_M, TILE_N and TILE_K, and
// for each operand whether its elements are consecutive ALONG_K. An operand is indexed by k and by an outer index: A's
// row, B's column.

// The numbers of plan::Product::Form.
#define MATRIX 0
#define CONVOLUTION 1
#define KERNEL_GRADIENT 2
#define PATCHES_AS_A 3
#define PATCHES_AS_B 4
#define RAGGED_N 7
#define RAGGED_K 8
#define TRANSPOSED 9
#define HAS_IMAGES (FORM >= CONVOLUTION && FORM <= PATCHES_AS_B)
#define IS_RAGGED (FORM == RAGGED_N || FORM == RAGGED_K)
#define IS_CHANNELS_LAST (FORM == PATCHES_AS_A || FORM == PATCHES_AS_B)
#define A_IS_MATRIX (!HAS_IMAGES || FORM == PATCHES_AS_B)

// Split-K: k may be divided among several groups. Their partial sums are always added in the order of the splits.
#define SPLIT_K_NONE 0  // One split: the kernel applies the epilogue.
#define SPLIT_K_PARALLEL 1  // The kernel stores partial sums, and `finish_product` adds them.
#define SPLIT_K_FIXUP 2  // The last of a tile's groups to finish adds them and applies the epilogue.

#if HAS_FMA
#define MULTIPLY_ADD(x, y, sum) fma(x, y, sum)
#else
#define MULTIPLY_ADD(x, y, sum) ((x) * (y) + (sum))
#endif

// These four mirror the structures in matmul/geometry.h.
STRUCT(FastDivmod) {
  uint value, multiplier, shift;
};

STRUCT(Strides) {
  uint offset, outer_stride, k_stride, batch_stride0, batch_stride1;
};

STRUCT(ImageAxis) {
  uint size, origin, stride, step;
};

STRUCT(Geometry) {
  uint m, n, k, k_per_split, size, batches, channels, run_pitch, column_pitch, batch_pitch;
  FastDivmod tiles_m, tiles_n, splits, batches0, pixels, outputs_x, outputs_y, tap_run, taps_x, taps_y;
  Strides a, b;
  ImageAxis x, y, z;
  uint ends, first_group, a_is_input, prefetches;
};

AT_FILE_SCOPE(Geometry geometry;)

#if SPLIT_K_MODE == SPLIT_K_PARALLEL
#define KERNEL_PARAMETERS PRODUCT_PARAMETERS
#else
#define KERNEL_PARAMETERS PRODUCT_PARAMETERS, EPILOGUE_PARAMETERS
#endif

STRUCT(Division) { uint whole, rest; };

// By multiplication (Granlund and Montgomery, 1994).
ALWAYS_INLINE Division divide_by(uint number, FastDivmod base) {
  Division result;
  result.whole = convert_uint((convert_ulong(mul_hi(number, base.multiplier)) + number) >> base.shift);
  result.rest = number - result.whole * base.value;
  return result;
}

// The work of one group: a tile of the result, and a range of k.
STRUCT(WorkTile) {
  uint row, column, k_begin, k_end, split, batch;
  uint column_end;  // The tile's results from this column on are not stored.
  uint tile;  // Equal for the groups that differ only in `split`.
  uint a_start, b_start;
};

ALWAYS_INLINE WorkTile work_tile_of(GEOMETRY, uint group) {
  WorkTile work;
  Division by_m = divide_by(group, G.tiles_m);
  Division by_n = divide_by(by_m.whole, G.tiles_n);
  Division by_splits = divide_by(by_n.whole, G.splits);
  work.row = by_m.rest * TILE_M;
  work.column = by_n.rest * TILE_N;
  work.column_end = G.n;
  work.split = SPLIT_K_MODE == SPLIT_K_NONE ? 0u : by_splits.rest;
  work.k_begin = work.split * G.k_per_split;
  work.k_end = work.k_begin + min(G.k_per_split, G.k - work.k_begin);
  work.batch = SPLIT_K_MODE == SPLIT_K_NONE ? by_n.whole : by_splits.whole;
  work.tile = by_m.rest + G.tiles_m.value * (by_n.rest + G.tiles_n.value * work.batch);
  Division batch = divide_by(work.batch, G.batches0);
  work.a_start = G.a.offset + batch.rest * G.a.batch_stride0 + batch.whole * G.a.batch_stride1;
  work.b_start = G.b.offset + batch.rest * G.b.batch_stride0 + batch.whole * G.b.batch_stride1;
  return work;
}

ALWAYS_INLINE WorkTile work_tile_of_group(GEOMETRY) { return work_tile_of(g, G.first_group + convert_uint(get_group_id(0))); }

// An element's place is the sum of the places of its two indices. x, y and z are image coordinates, modulo 2^32.
STRUCT(Place) {
  uint offset, x, y, z;
};

ALWAYS_INLINE Place matrix_place(uint offset) {
  Place place;
  place.offset = offset;
  place.x = place.y = place.z = 0u;
  return place;
}

// The coordinates of a pixel or of a tap, given how many of them lie along the first two axes.
ALWAYS_INLINE Place coordinates_of(uint index, FastDivmod along_x, FastDivmod along_y) {
  Division by_line = divide_by(index, along_x), by_plane = divide_by(by_line.whole, along_y);
  Place place = matrix_place(0u);
  place.x = by_line.rest;
  place.y = HAS_DEPTH == 1 ? by_plane.rest : by_line.whole;
  place.z = HAS_DEPTH == 1 ? by_plane.whole : 0u;
  return place;
}

ALWAYS_INLINE Place image_place(GEOMETRY, uint x, uint y, uint z, uint channel, uint image) {
  uint volume = IS_CHANNELS_LAST ? image : channel + G.channels * image;
  uint plane = HAS_DEPTH == 1 ? z + G.z.size * volume : volume, pixel = x + G.x.size * (y + G.y.size * plane);
  Place place = matrix_place(IS_CHANNELS_LAST ? channel + G.channels * pixel : pixel);
  place.x = x;
  place.y = y;
  place.z = HAS_DEPTH == 1 ? z : 0u;
  return place;
}

ALWAYS_INLINE Place pixel_place(GEOMETRY, uint index) {
  Division by_image = divide_by(index, G.pixels);
  Place at = coordinates_of(by_image.rest, G.outputs_x, G.outputs_y);
  return image_place(g, G.x.origin + at.x * G.x.stride, G.y.origin + at.y * G.y.stride, G.z.origin + at.z * G.z.stride, 0u,
                     by_image.whole);
}

ALWAYS_INLINE Place tap_place(GEOMETRY, uint index) {
  Division by_run = divide_by(index, G.tap_run);
  Place at = coordinates_of(IS_CHANNELS_LAST ? by_run.whole : by_run.rest, G.taps_x, G.taps_y);
  return image_place(g, at.x * G.x.step, at.y * G.y.step, at.z * G.z.step, IS_CHANNELS_LAST ? by_run.rest : by_run.whole, 0u);
}

ALWAYS_INLINE bool is_in_image(GEOMETRY, Place outer, Place k) {
  bool is_in_plane = BOTH(outer.x + k.x < G.x.size, outer.y + k.y < G.y.size);
  return HAS_DEPTH == 1 ? BOTH(is_in_plane, outer.z + k.z < G.z.size) : is_in_plane;
}

// The offset of a pixel of the first channel in [pixels, n, groups, images].
ALWAYS_INLINE uint output_offset(GEOMETRY, uint index) {
  Division by_image = divide_by(index, G.pixels);
  return by_image.rest + by_image.whole * G.run_pitch;
}

// An outer index past the edge reads the last chunk of `width` elements again. Its results are never stored.
ALWAYS_INLINE Place a_outer_place(GEOMETRY, uint row, uint width) {
  row = min(row, (G.m - 1u) / width * width);
  if (A_IS_MATRIX) return matrix_place(row * G.a.outer_stride);
  return FORM == CONVOLUTION ? pixel_place(g, row) : tap_place(g, row);
}

ALWAYS_INLINE Place a_k_place(GEOMETRY, uint k) {
  if (A_IS_MATRIX) return matrix_place(a_ALONG_K == 1 ? k : k * G.a.k_stride);
  return FORM == CONVOLUTION ? tap_place(g, k) : pixel_place(g, k);
}

ALWAYS_INLINE bool a_exists(GEOMETRY, Place outer, Place k) { return A_IS_MATRIX || is_in_image(g, outer, k); }

ALWAYS_INLINE Place b_outer_place(GEOMETRY, uint column, uint width) {
  column = min(column, (G.n - 1u) / width * width);
  if (FORM == PATCHES_AS_B) return pixel_place(g, column);
  return matrix_place(column * G.b.outer_stride);
}

ALWAYS_INLINE Place b_k_place(GEOMETRY, uint k) {
  if (FORM == PATCHES_AS_B) return tap_place(g, k);
  return matrix_place(FORM == KERNEL_GRADIENT ? output_offset(g, k) : b_ALONG_K == 1 ? k : k * G.b.k_stride);
}

ALWAYS_INLINE bool b_exists(GEOMETRY, Place outer, Place k) { return FORM != PATCHES_AS_B || is_in_image(g, outer, k); }

ALWAYS_INLINE uint result_position(GEOMETRY, uint row, uint column, uint batch) {
  if (FORM == CONVOLUTION) return output_offset(g, row) + column * G.column_pitch + batch * G.batch_pitch;
  if (FORM == PATCHES_AS_B) return row + column * G.column_pitch + batch * G.batch_pitch;
  uint within = FORM == TRANSPOSED ? column + row * G.n : row + column * G.m;
  return FORM == RAGGED_N ? within : within + batch * G.m * G.n;
}
