// Attention's two products in plain arithmetic; see attention/tiles.cl.

#define TEAM_ROWS ROWS
#define RESULT_COLUMN(i) ((i) / 8 * 16 + LANE % 4 * 4 + (i) / 4 % 2 * 2 + (i) % 2)
#define IS_ASYNCHRONOUS 0
#define AWAIT(results, count)
#define WEIGHTS_PITCH (TILE + 4)

ALWAYS_INLINE void score(float *s, __local const uchar *own, __local const uchar *tile, uint width) {
  UNROLLED for (uint i = 0; i < SCORES; ++i) s[i] = 0;
  ROLLED for (uint k = 0; k < width; k += 4) {
    float4 x[2];
    UNROLLED for (uint side = 0; side < 2; ++side) x[side] = FOUR_AT(__local, own + byte_of(ROWS, OWN_LINE(side), k));
    UNROLLED for (uint i = 0; i < SCORES; ++i) {
      const float4 a = x[SIDE(i)], b = FOUR_AT(__local, tile + byte_of(TILE, COLUMN(i % 4), k) + i / 4 * 8 * 128);
      s[i] = MULTIPLY_ADD(a.w, b.w, MULTIPLY_ADD(a.z, b.z, MULTIPLY_ADD(a.y, b.y, MULTIPLY_ADD(a.x, b.x, s[i]))));
    }
  }
}

// The four work-items of a row hand each other its weights through `scratch`.
ALWAYS_INLINE void accumulate(float *sums, const float *p, __local const uchar *tile, uint columns, __local float *scratch) {
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (uint i = 0; i < SCORES; ++i) scratch[OWN_LINE(SIDE(i)) * WEIGHTS_PITCH + COLUMN(i)] = ROUNDED(p[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
  for (uint k = 0; k < TILE; ++k) {
    UNROLLED for (uint i = 0; i < columns / 2; i += 8) {
      const float4 b = FOUR_AT(__local, tile + byte_of(TILE, k, RESULT_COLUMN(i)));
      UNROLLED for (uint side = 0; side < 2; ++side) {
        const float weight = scratch[OWN_LINE(side) * WEIGHTS_PITCH + k];
        float *const sum = sums + i + 2 * side;
        sum[0] = MULTIPLY_ADD(weight, b.x, sum[0]);
        sum[1] = MULTIPLY_ADD(weight, b.y, sum[1]);
        sum[4] = MULTIPLY_ADD(weight, b.z, sum[4]);
        sum[5] = MULTIPLY_ADD(weight, b.w, sum[5]);
      }
    }
  }
}
