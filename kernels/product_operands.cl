// What all product kernels share: their sizes, and where the elements of their operands and results lie.
//
// The host defines FORM, ENDING, HAS_FMA, the tile's TILE_M, TILE_N and TILE_K, and for each operand
// whether its elements are consecutive ALONG_K. An operand is indexed by k and by an outer index: A's row, B's column.

#define MATRIX 0
#define CONVOLUTION 1
#define KERNEL_GRADIENT 2

// k may be cut into parts, each taken by another group. Their sums are always added in the order of the parts.
#define WHOLE 0     // One part: the kernel applies the epilogue.
#define PARTIAL 1   // The kernel stores each part's sums, for `finish_product`.
#define GATHERED 2  // The last of a tile's groups to end adds the parts and applies the epilogue.

#if HAS_FMA
#define MULTIPLY_ADD(x, y, sum) fma(x, y, sum)
#else
#define MULTIPLY_ADD(x, y, sum) ((x) * (y) + (sum))
#endif

// These four mirror the structures in product_launch.h.
typedef struct {
  uint value, multiplier, shift;
} Denominator;

typedef struct {
  uint offset, outer_stride, k_stride, batch_stride0, batch_stride1;
} Strides;

typedef struct {
  uint input, origin, stride, step;
} ImageAxis;

typedef struct {
  uint m, n, k, part_k, size, channels;
  Denominator tiles_m, tiles_n, parts, batches0, pixels, outputs_x, taps, taps_x;
  Strides a, b;
  ImageAxis x, y;
} Geometry;

#define PRODUCT_PARAMETERS \
  __global const float *a, __global const float *b, __global float *partials, __global uint *arrivals, Geometry geometry
#if ENDING == PARTIAL
#define KERNEL_PARAMETERS PRODUCT_PARAMETERS
#else
#define KERNEL_PARAMETERS PRODUCT_PARAMETERS, EPILOGUE_PARAMETERS
#endif

// Divides `*number` by multiplication (Granlund and Montgomery, 1994) and returns the remainder.
ALWAYS_INLINE uint take_digit(uint *number, Denominator base) {
  const uint whole = *number;
  *number = (uint)(((ulong)mul_hi(whole, base.multiplier) + whole) >> base.shift);
  return whole - *number * base.value;
}

// One group's share of the work.
typedef struct {
  uint row, column, k_begin, k_end, part, batch;
  uint tile;  // Equal for the groups that differ in `part` alone.
  uint a_start, b_start;
} Share;

ALWAYS_INLINE Share share_of_group(const Geometry *g) {
  Share share;
  uint rest = get_group_id(0);
  const uint tile_m = take_digit(&rest, g->tiles_m), tile_n = take_digit(&rest, g->tiles_n);
  share.row = tile_m * TILE_M;
  share.column = tile_n * TILE_N;
  share.part = ENDING == WHOLE ? 0 : take_digit(&rest, g->parts);
  share.k_begin = share.part * g->part_k;
  share.k_end = share.k_begin + min(g->part_k, g->k - share.k_begin);
  share.batch = rest;
  share.tile = tile_m + g->tiles_m.value * (tile_n + g->tiles_n.value * rest);
  const uint batch0 = take_digit(&rest, g->batches0);
  share.a_start = g->a.offset + batch0 * g->a.batch_stride0 + rest * g->a.batch_stride1;
  share.b_start = g->b.offset + batch0 * g->b.batch_stride0 + rest * g->b.batch_stride1;
  return share;
}

// An element's place is the sum of the places of its two indices. x and y are image coordinates, modulo 2^32.
typedef struct {
  uint offset, x, y;
} Place;

ALWAYS_INLINE Place matrix_place(uint offset) {
  const Place place = {offset, 0, 0};
  return place;
}

ALWAYS_INLINE Place image_place(const Geometry *g, uint x, uint y, uint plane) {
  const Place place = {x + g->x.input * (y + g->y.input * plane), x, y};
  return place;
}

ALWAYS_INLINE Place pixel_place(const Geometry *g, uint index) {
  uint y = take_digit(&index, g->pixels);
  const uint x = take_digit(&y, g->outputs_x);
  return image_place(g, g->x.origin + x * g->x.stride, g->y.origin + y * g->y.stride, index * g->channels);
}

ALWAYS_INLINE Place tap_place(const Geometry *g, uint index) {
  uint y = take_digit(&index, g->taps);
  const uint x = take_digit(&y, g->taps_x);
  return image_place(g, x * g->x.step, y * g->y.step, index);
}

// The offset of a pixel of the first channel in [pixels, n, images].
ALWAYS_INLINE uint output_offset(const Geometry *g, uint index) {
  const uint pixel = take_digit(&index, g->pixels);
  return pixel + index * g->pixels.value * g->n;
}

// An outer index past the edge reads the last `width` elements again. Its results are never stored.
ALWAYS_INLINE Place a_outer_place(const Geometry *g, uint row, uint width) {
  row = min(row, g->m - width);
  if (FORM == MATRIX) return matrix_place(row * g->a.outer_stride);
  return FORM == CONVOLUTION ? pixel_place(g, row) : tap_place(g, row);
}

ALWAYS_INLINE Place a_k_place(const Geometry *g, uint k) {
  if (FORM == MATRIX) return matrix_place(a_ALONG_K ? k : k * g->a.k_stride);
  return FORM == CONVOLUTION ? tap_place(g, k) : pixel_place(g, k);
}

ALWAYS_INLINE bool a_exists(const Geometry *g, Place outer, Place k) {
  return FORM == MATRIX || ((outer.x + k.x < g->x.input) & (outer.y + k.y < g->y.input));
}

ALWAYS_INLINE Place b_outer_place(const Geometry *g, uint column, uint width) {
  return matrix_place(min(column, g->n - width) * g->b.outer_stride);
}

ALWAYS_INLINE Place b_k_place(const Geometry *g, uint k) {
  return matrix_place(FORM == KERNEL_GRADIENT ? output_offset(g, k) : b_ALONG_K ? k : k * g->b.k_stride);
}

ALWAYS_INLINE bool b_exists(const Geometry *g, Place outer, Place k) { return true; }

ALWAYS_INLINE uint result_position(const Geometry *g, uint row, uint column, uint batch) {
  const uint within = FORM == CONVOLUTION ? output_offset(g, row) + column * g->pixels.value : row + column * g->m;
  return within + batch * g->m * g->n;
}
