// Finds the range of a ragged product (a grouped GEMM) that a tile belongs to. The ends of the ranges are data, so the
// host launches enough tiles for any of them.

#if IS_RAGGED

// How a function is given the ends. GLSL has no pointers, and defines these otherwise.
#ifndef ENDS
#define ENDS __global const float *ends
#define ENDS_DATA ends
#endif

ALWAYS_INLINE uint range_end(GEOMETRY, ENDS, uint range) { return as_uint(ENDS_DATA[G.ends + range]) - INDEX_BIAS; }

ALWAYS_INLINE uint range_begin(GEOMETRY, ENDS, uint range) { return range == 0u ? 0u : range_end(g, ends, range - 1u); }

#if FORM == RAGGED_N

// Range r takes the columns of tiles from `range_begin(r) / TILE_N + r` on, so a binary search finds it. Its last
// column of tiles may be empty.
ALWAYS_INLINE WorkTile in_range(GEOMETRY, ENDS, WorkTile work) {
  uint index = work.column / TILE_N, range = 0u, begin = 0u;
  for (uint beyond = G.batches; beyond - range > 1u;) {
    uint middle = (range + beyond) / 2u, start = range_end(g, ends, middle - 1u);
    if (start / TILE_N + middle <= index) {
      range = middle;
      begin = start;
    } else {
      beyond = middle;
    }
  }
  work.column = begin + (index - begin / TILE_N - range) * TILE_N;
  work.column_end = range_end(g, ends, range);
  work.batch = range;
  work.a_start += range * G.a.batch_stride1;
  return work;
}

#else

// The splits share out the range, so some of them may be empty.
ALWAYS_INLINE WorkTile in_range(GEOMETRY, ENDS, WorkTile work) {
  uint begin = range_begin(g, ends, work.batch), count = range_end(g, ends, work.batch) - begin;
  uint each = (divide_by(max(count, 1u) - 1u, G.splits).whole / TILE_K + 1u) * TILE_K;
  work.k_begin = begin + min(count, work.split * each);
  work.k_end = begin + min(count, (work.split + 1u) * each);
  return work;
}

#endif

#define ENDS_PARAMETER ENDS,
#define ENDS_ARGUMENT ends,
#define IN_RANGE(work) in_range(g, ends, work)

#else

#define ENDS_PARAMETER
#define ENDS_ARGUMENT
#define IN_RANGE(work) (work)

#endif

#define IS_EMPTY(work) (FORM == RAGGED_N && (work).column >= (work).column_end)

// For kernels whose groups take one tile each.
#define FIND_RANGE(work)   \
  if (IS_RAGGED) {         \
    AWAIT_EARLIER_KERNELS  \
    work = IN_RANGE(work); \
  }                        \
  if (IS_EMPTY(work)) return;
