// Attention's two products on the tensor cores of one warp, in 16 bits, TF32 or TF32X3; see attention/tiles.cl.

#define TEAM_ROWS 16
#define RESULT_COLUMN COLUMN
#define IS_ASYNCHRONOUS 0
#define AWAIT(results, count)

ALWAYS_INLINE float4 unbiased(float4 x) {
  return NARROW || IS_TF32X3 ? x : FLOAT4(UNBIASED_TF32(x.x), UNBIASED_TF32(x.y), UNBIASED_TF32(x.z), UNBIASED_TF32(x.w));
}

#if IS_TF32X3

ALWAYS_INLINE float nearest_tf32(float x) {
  uint bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return as_float(bits);
}

// Adds to 16 columns of the sums, about as exactly as float32 does. Each float is the sum of a high and a low TF32
// number, and only the product of the two low ones is left out (3xTF32, as in CUTLASS). Tensor cores truncate their
// sums, so the long sum is made outside them.
ALWAYS_INLINE void multiply(float *sums, float4 a, float4 b) {
  const float4 a_high = FLOAT4(nearest_tf32(a.x), nearest_tf32(a.y), nearest_tf32(a.z), nearest_tf32(a.w));
  const float4 a_low = FLOAT4(a.x - a_high.x, a.y - a_high.y, a.z - a_high.z, a.w - a_high.w);
  UNROLLED for (uint i = 0; i < 8; i += 4) {
    const float2 two = i == 0 ? FLOAT2(b.x, b.y) : FLOAT2(b.z, b.w);
    const float2 b_high = FLOAT2(nearest_tf32(two.x), nearest_tf32(two.y));
    float4 part = tensor_multiply_add(a_low, b_high, FLOAT4(0, 0, 0, 0));
    part = tensor_multiply_add(a_high, FLOAT2(two.x - b_high.x, two.y - b_high.y), part);
    part = tensor_multiply_add(a_high, b_high, part);
    sums[i] += part.x;
    sums[i + 1] += part.y;
    sums[i + 2] += part.z;
    sums[i + 3] += part.w;
  }
}

#else

// Adds to 16 columns of the sums.
ALWAYS_INLINE void multiply(float *sums, float4 a, float4 b) {
  UNROLLED for (uint i = 0; i < 8; i += 4) {
    const float4 before = FLOAT4(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
    const float4 after = tensor_multiply_add(a, i == 0 ? FLOAT2(b.x, b.y) : FLOAT2(b.z, b.w), before);
    sums[i] = after.x;
    sums[i + 1] = after.y;
    sums[i + 2] = after.z;
    sums[i + 3] = after.w;
  }
}

#endif

ALWAYS_INLINE void score(float *s, __local const uchar *own, __local const uchar *tile, uint width) {
  UNROLLED for (uint i = 0; i < SCORES; ++i) s[i] = 0;
  UNROLLED for (uint k = 0; k < width; k += 2 * CHUNK) {
    const float4 a = unbiased(load_matrices(own + byte_of(ROWS, WARP * 16 + LANE % 16, k + LANE / 16 * CHUNK)));
    __local const uchar *const first = tile + byte_of(TILE, LANE / 16 * 8 + LANE % 8, k + LANE / 8 % 2 * CHUNK);
    UNROLLED for (uint row = 0; row < TILE; row += 16) multiply(s + row / 2, a, unbiased(load_matrices(first + row * 128)));
  }
}

ALWAYS_INLINE void accumulate(float *sums, const float *p, __local const uchar *tile, uint columns, __local float *scratch) {
  UNROLLED for (uint k = 0; k < TILE; k += 2 * CHUNK) {
    const float *const x = p + k / 2;
#if NARROW
    const float4 a = FLOAT4(as_float(narrow_pair(x[0], x[1])), as_float(narrow_pair(x[2], x[3])),
                            as_float(narrow_pair(x[4], x[5])), as_float(narrow_pair(x[6], x[7])));
#else
    // The tensor core takes a work-item's two neighbouring weights as k and k + 4, so the tile's rows are read likewise.
    const float4 a = unbiased(FLOAT4(x[0], x[2], x[1], x[3]));
#endif
    UNROLLED for (uint column = 0; column < columns; column += 16) {
#if NARROW
      const float4 b = load_transposed_matrices(tile + byte_of(TILE, LANE % 16, column + LANE / 16 * 8) + k * 128);
#else
#define WEIGHED(row, right) *(__local const float *)(tile + byte_of(TILE, COLUMN(row), column + right + LANE / 4) + k * 128)
      const float4 b = unbiased(FLOAT4(WEIGHED(0, 0), WEIGHED(1, 0), WEIGHED(0, 8), WEIGHED(1, 8)));
#endif
      multiply(sums + column / 2, a, b);
    }
  }
}
