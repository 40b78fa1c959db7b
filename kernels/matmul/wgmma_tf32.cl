// Readies tiles of floats for Hopper's tensor cores; see matmul/wgmma_tile_loader.cl. 16-bit tiles need none of this.

#if a_NARROW

#define a_member(row) (row)
#define b_member(column) (column)
#define convert_to_tf32(tile)

#else

// The outer index that a row or a column of the tensor cores has. Across k, these orders keep the banks apart.
#define a_member(row) (a_ALONG_K ? (row) : (row) / 32 * 32 + (row) % 8 * 4 + (row) % 32 / 8)
#define b_member(column) (b_ALONG_K ? (column) : (column) / 16 * 16 + (column) % 8 * 2 + (column) % 16 / 8)

#define OPERAND(x) a_##x

// Rewrites the chunks of A that this work-item has copied, and transposes its squares. The whole group must call it.
ALWAYS_INLINE void convert_to_tf32(__local uchar *tile) {
  float x[MOVES][4];
  UNROLLED for (uint i = 0; i < MOVES; ++i) {
    if (a_chunk(i).is_in_tile) unpack((__local const float *)(tile + a_chunk(i).byte), x[i]);
  }
  if (IN_SQUARES) barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (uint i = 0; i < MOVES; ++i) {
    const a_Chunk chunk = a_chunk(i);
    if (!chunk.is_in_tile) continue;
    float y[4];
    UNROLLED for (uint j = 0; j < 4; ++j) y[j] = UNBIASED_TF32(IN_SQUARES ? x[i / 4 * 4 + j][i % 4] : x[i][j]);
    const uint place = get_local_id(0) % 8, line = chunk.outer / 32 * 32 + i % 4 * 8 + place;
    const uint byte = IN_SQUARES ? line * LINE_BYTES + (chunk.k / 4 ^ place) * 16 : chunk.byte;
    *(__local float4 *)(tile + byte) = FLOAT4(y[0], y[1], y[2], y[3]);
  }
}

#undef OPERAND

// This work-item's four floats of a slab of B, for one step: columns c and c + 8 at k, and then at k + 4.
ALWAYS_INLINE float4 read_fragment(__local const uchar *slab, uint step) {
  const uint warp = get_local_id(0) / 32 % 4, lane = get_local_id(0) % 32;
#if b_ALONG_K && IS_HOPPER
  return load_matrices(slab + (warp * 16 + lane % 16) * LINE_BYTES + (2 * step + lane / 16 ^ lane % 8) * 16);
#elif b_ALONG_K
  const uint column = warp * 16 + lane / 4, k = step * 8 + lane % 4;
  return FLOAT4(tile_element(slab, true, column, k), tile_element(slab, true, column + 8, k),
                tile_element(slab, true, column, k + 4), tile_element(slab, true, column + 8, k + 4));
#else
  const uint line = warp / 2 * 32 + step * 8 + lane % 4, byte = warp % 2 * 64 + lane / 4 * 8 ^ lane % 4 * 32;
  const float2 near = *(__local const float2 *)(slab + line * LINE_BYTES + byte);
  const float2 far = *(__local const float2 *)(slab + (line + 4) * LINE_BYTES + byte);
  return FLOAT4(near.x, near.y, far.x, far.y);
#endif
}

#endif
