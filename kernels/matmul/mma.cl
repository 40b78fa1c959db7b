// The tiled product's arithmetic on tensor cores, with TENSOR products for each pair of operands: 3 for TF32X3, and
// otherwise 1. A warp holds (8 WORK_M) x (4 WORK_N) sums, in blocks of 16 x 8, and takes 32 bytes of k at a time.

#define STEP_K (2 * VECTOR_CELLS)

typedef struct {
  float a[2][a_BLOCKS], b[2][b_BLOCKS];
} Fragments;

typedef struct {
  float4 blocks[WORK_N / 2][WORK_M / 2];
} Accumulators;

ALWAYS_INLINE uint2 thread_coord_of(uint item) {
  const uint warp = item / 32, lane = item % 32;
  return UINT2(warp % (ITEMS_M / 8) * 8 + lane / 4, warp / (ITEMS_M / 8) * 4 + lane % 4);
}

ALWAYS_INLINE uint column_of(uint thread_coord, uint j) { return thread_coord / 4 * 4 * WORK_N + b_member(j / 2, thread_coord % 4 * 2 + j % 2); }

ALWAYS_INLINE void clear(Accumulators *sums) {
  UNROLLED for (uint j = 0; j < WORK_N / 2; ++j) {
    UNROLLED for (uint i = 0; i < WORK_M / 2; ++i) sums->blocks[j][i] = 0;
  }
}

ALWAYS_INLINE void read_fragments(Fragments *f, __local float *a, __local float *b, uint2 thread_coord, uint k, uint k_step) {
  a_read_blocks(f->a, a, thread_coord.x / 8 * 8 * WORK_M, k, k_step);
  b_read_blocks(f->b, b, thread_coord.y / 4 * 4 * WORK_N, k, k_step);
}

#define UNBIASED(x) (TENSOR == 1 && !MMA16 ? UNBIASED_TF32(x) : (x))

ALWAYS_INLINE void advance(Fragments *now, const Fragments *next) {
  UNROLLED for (uint side = 0; side < 2; ++side) {
    UNROLLED for (uint i = 0; i < a_BLOCKS; ++i) now->a[side][i] = UNBIASED(next->a[side][i]);
    UNROLLED for (uint j = 0; j < b_BLOCKS; ++j) now->b[side][j] = UNBIASED(next->b[side][j]);
  }
}

ALWAYS_INLINE float high_part(float x) { return as_float((as_uint(x) + 0x1000u) & 0xffffe000u); }

ALWAYS_INLINE void multiply(Accumulators *sums, const Fragments *f) {
  UNROLLED for (uint i = 0; i < WORK_M / 2; ++i) {
    const float4 a = FLOAT4(f->a[0][2 * i], f->a[0][2 * i + 1], f->a[1][2 * i], f->a[1][2 * i + 1]);
    UNROLLED for (uint j = 0; j < WORK_N / 2; ++j) {
      const float2 b = FLOAT2(f->b[0][j], f->b[1][j]);
#if TENSOR == 1
      sums->blocks[j][i] = tensor_multiply_add(a, b, sums->blocks[j][i]);
#else
      // Tensor cores also truncate their sums, so the long sum is kept outside them.
      const float4 a_high = FLOAT4(high_part(a.x), high_part(a.y), high_part(a.z), high_part(a.w));
      const float4 a_low = FLOAT4(a.x - a_high.x, a.y - a_high.y, a.z - a_high.z, a.w - a_high.w);
      const float2 b_high = FLOAT2(high_part(b.x), high_part(b.y)), b_low = FLOAT2(b.x - b_high.x, b.y - b_high.y);
      float4 block = tensor_multiply_add(a_low, b_high, (float4)0);
      block = tensor_multiply_add(a_high, b_low, block);
      sums->blocks[j][i] += tensor_multiply_add(a_high, b_high, block);
#endif
    }
  }
}

// Writes this work-item's rows of its column j.
ALWAYS_INLINE void write_column(const Accumulators *sums, uint j, uint2 thread_coord, __local float *column) {
  column += thread_coord.x / 8 * 8 * WORK_M + a_member(0, thread_coord.x % 8);
  UNROLLED for (uint i = 0; i < WORK_M; i += 4) {
    const float4 first = sums->blocks[j / 2][i / 2], second = sums->blocks[j / 2][i / 2 + 1];
    const float4 rows =
        j % 2 == 0 ? FLOAT4(first.x, first.z, second.x, second.z) : FLOAT4(first.y, first.w, second.y, second.w);
#if a_ALONG_K || MMA16
    column[8 * i] = rows.x;
    column[8 * i + 8] = rows.y;
    column[8 * i + 16] = rows.z;
    column[8 * i + 24] = rows.w;
#else
    *(__local float4 *)(column + 8 * i) = rows;
#endif
  }
}

ALWAYS_INLINE Sums read_column(__local const float *column, uint row) { return *(__local const Sums *)(column + row); }
