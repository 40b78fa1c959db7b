// The tile loader: copies the tiles of one operand from global to local memory. This file is included once for each
// operand, with OPERAND(x) standing for a_x or b_x.
//
// A tile is EXTENT x TILE_K, and moves in chunks of VECTOR elements that are consecutive in global memory. The group
// covers it as a grid with LANES_K work-items along k. If the operand is ASYNC, chunks go straight to local memory;
// otherwise they wait in registers while the tile before them is multiplied.

#define CHUNK_OUTER (OPERAND(ALONG_K) ? 1 : OPERAND(VECTOR))
#define CHUNK_K (OPERAND(ALONG_K) ? OPERAND(VECTOR) : 1)
#define SPAN_OUTER (ITEMS / OPERAND(LANES_K) * CHUNK_OUTER)
#define SPAN_K (OPERAND(LANES_K) * CHUNK_K)
#define MOVES_OUTER ((OPERAND(EXTENT) + SPAN_OUTER - 1) / SPAN_OUTER)
#define MOVES_K (TILE_K / SPAN_K)
#define IN_TILE(i) ((i + 1) * SPAN_OUTER <= OPERAND(EXTENT) || loader->outer + i * SPAN_OUTER < OPERAND(EXTENT))
#define CELL_OF(i, j) OPERAND(cell)(tile, loader->outer, loader->k, i * SPAN_OUTER, j * SPAN_K)

// A local tile holds floats, or for tensor cores 16-bit elements as they are.
#if MMA16
#define Cell ushort
#define VECTOR_CELLS 8
#else
#define Cell float
#define VECTOR_CELLS 4
#endif

#undef NO_CHUNK
#undef CELLS
#define NO_CHUNK ((OPERAND(Chunk))0)
#if OPERAND(VECTOR) == 1
typedef OPERAND(Element) OPERAND(Chunk);
#define CELLS Cell
#if MMA16
ALWAYS_INLINE Cell OPERAND(cells)(Cell x) { return x; }
#else
ALWAYS_INLINE Cell OPERAND(cells)(OPERAND(Chunk) x) { return OPERAND(widen)(x); }
#endif
#elif OPERAND(NARROW)
typedef uint2 OPERAND(Chunk);
#undef NO_CHUNK
#define NO_CHUNK UINT2(0, 0)
#define CELLS float4
ALWAYS_INLINE float4 OPERAND(cells)(uint2 x) {
  return FLOAT4(OPERAND(widen)(x.x), OPERAND(widen)(x.x >> 16), OPERAND(widen)(x.y), OPERAND(widen)(x.y >> 16));
}
#else
typedef float4 OPERAND(Chunk);
#define CELLS float4
ALWAYS_INLINE float4 OPERAND(cells)(float4 x) { return x; }
#endif

typedef struct {
  uint outer, k;  // Of this work-item's first chunk in a tile.
  uint start;     // Of the operand in its buffer.
  Place places[MOVES_OUTER];
  OPERAND(Chunk) held[MOVES_OUTER][MOVES_K];
} OPERAND(TileLoader);

// Where an element lies in the local tile. Padding, or for tensor cores a swizzle, spreads accesses over the banks.
ALWAYS_INLINE uint OPERAND(index)(uint outer, uint k) {
  if (!TENSOR) return k * (OPERAND(EXTENT) + 4) + outer;
  const uint vectors = TILE_K / VECTOR_CELLS;
  if (OPERAND(ALONG_K)) return outer * TILE_K + (k ^ outer / (8 / (vectors < 8 ? vectors : 8)) % vectors * VECTOR_CELLS);
  return k * OPERAND(EXTENT) + (outer ^ k % VECTOR_CELLS * 8);
}

// The element some constant steps from another. Whole periods of the swizzle are added last, to fold into the address.
ALWAYS_INLINE __local Cell *OPERAND(cell)(__local float *tile, uint outer, uint k, uint outer_step, uint k_step) {
  const uint outer_rest = outer_step % (!TENSOR ? 1 : OPERAND(ALONG_K) ? 8 : 8 * VECTOR_CELLS);
  const uint k_rest = k_step % (!TENSOR ? 1 : OPERAND(ALONG_K) ? TILE_K : VECTOR_CELLS);
  return (__local Cell *)tile + OPERAND(index)(outer + outer_rest, k + k_rest) +
         OPERAND(index)(outer_step - outer_rest, k_step - k_rest);
}

ALWAYS_INLINE void OPERAND(begin)(OPERAND(TileLoader) * loader, const Geometry *g, uint start, uint first) {
  const uint item = get_local_id(0);
  loader->start = start;
  if (OPERAND(ALONG_K)) {
    // 32 neighbours take at most 8 chunks along k, so that their transposed stores fall in different banks.
    const uint near = OPERAND(LANES_K) < 8 ? OPERAND(LANES_K) : 8, far = OPERAND(LANES_K) / near;
    loader->k = (item % near + item / 32 % far * near) * CHUNK_K;
    loader->outer = item % 32 / near + item / 32 / far * (32 / near);
  } else {
    loader->k = item / (ITEMS / OPERAND(LANES_K));
    loader->outer = item % (ITEMS / OPERAND(LANES_K)) * CHUNK_OUTER;
  }
  UNROLLED for (uint i = 0; i < MOVES_OUTER; ++i) {
    loader->places[i] = OPERAND(outer_place)(g, first + loader->outer + i * SPAN_OUTER, CHUNK_OUTER);
    loader->places[i].offset += start;
  }
}

// Starts to move the tile that begins at `k_begin`. What lies at or past `k_end`, or outside an image, is zero.
ALWAYS_INLINE void OPERAND(fetch)(OPERAND(TileLoader) * loader, const Geometry *g, __global const OPERAND(Element) *source,
                                  __local float *tile, uint k_begin, uint k_end) {
  UNROLLED for (uint j = 0; j < MOVES_K; ++j) {
    const uint k = k_begin + loader->k + j * SPAN_K;
    const Place k_place = OPERAND(k_place)(g, k);
    UNROLLED for (uint i = 0; i < MOVES_OUTER; ++i) {
      const bool exists = (k < k_end) & OPERAND(exists)(g, loader->places[i], k_place);
      __global const OPERAND(Element) *from = source + (loader->places[i].offset + k_place.offset);
#if OPERAND(ASYNC)
      if (IN_TILE(i)) copy_async(CELL_OF(i, j), from, OPERAND(VECTOR) * sizeof *from, exists);
#elif IS_NVIDIA
      loader->held[i][j] = NO_CHUNK;
      if (exists & IN_TILE(i)) loader->held[i][j] = *(__global const OPERAND(Chunk) *)from;
#else
      // Only NVIDIA can skip a load without a branch, and AMD's compiler spills registers around one. The chunk that
      // stands in must be the operand's own, since this launch may be writing to the rest of the buffer.
      const OPERAND(Chunk) chunk = *(__global const OPERAND(Chunk) *)(exists ? from : source + loader->start);
      loader->held[i][j] = exists ? chunk : NO_CHUNK;
#endif
    }
  }
}

// Stores the chunks that wait in registers.
ALWAYS_INLINE void OPERAND(deliver)(const OPERAND(TileLoader) * loader, __local float *tile) {
#if !OPERAND(ASYNC)
  UNROLLED for (uint j = 0; j < MOVES_K; ++j) {
    UNROLLED for (uint i = 0; i < MOVES_OUTER; ++i) {
      if (!IN_TILE(i)) continue;
      __local Cell *const cell = CELL_OF(i, j);
      const CELLS cells = OPERAND(cells)(loader->held[i][j]);
#if OPERAND(VECTOR) == 4 && OPERAND(ALONG_K)
      cell[OPERAND(index)(0, 0)] = cells.x;
      cell[OPERAND(index)(0, 1)] = cells.y;
      cell[OPERAND(index)(0, 2)] = cells.z;
      cell[OPERAND(index)(0, 3)] = cells.w;
#else
      *(__local CELLS *)cell = cells;
#endif
    }
  }
#endif
}

#if TENSOR
// A warp's outer indices form BLOCKS blocks of 8, chosen so that one wide read serves several. This is member x of one.
ALWAYS_INLINE uint OPERAND(member)(uint block, uint x) {
  return OPERAND(ALONG_K) || MMA16 ? block * 8 + x : block / 4 * 32 + x * 4 + block % 4;
}

// Reads this lane's two words of each block, from outer index `first` and from `k + k_step` on.
ALWAYS_INLINE void OPERAND(read_blocks)(float halves[2][OPERAND(BLOCKS)], __local float *tile, uint first, uint k,
                                        uint k_step) {
  const uint lane = get_local_id(0) % 32;
#if OPERAND(ALONG_K) || MMA16
  // The four matrices come in the order in which the tensor core wants its registers.
  const uint block = OPERAND(IS_A) ? lane / 8 % 2 : lane / 16, side = OPERAND(IS_A) ? lane / 16 : lane / 8 % 2;
  UNROLLED for (uint i = 0; i < OPERAND(BLOCKS); i += 2) {
    const uint outer = first + block * 8, k_side = k + side * VECTOR_CELLS;
    const float4 four = OPERAND(ALONG_K) ? load_matrices(OPERAND(cell)(tile, outer + lane % 8, k_side, i * 8, k_step))
                                         : load_transposed_matrices(OPERAND(cell)(tile, outer, k_side + lane % 8, i * 8, k_step));
    halves[0][i] = four.x;
    halves[1][i] = OPERAND(IS_A) ? four.z : four.y;
    halves[0][i + 1] = OPERAND(IS_A) ? four.y : four.z;
    halves[1][i + 1] = four.w;
  }
#else
  UNROLLED for (uint i = 0; i < OPERAND(BLOCKS); i += 4) {
    UNROLLED for (uint side = 0; side < 2; ++side) {
      unpack(OPERAND(cell)(tile, first + lane / 4 * 4, k + lane % 4, i * 8, k_step + side * 4), &halves[side][i]);
    }
  }
#endif
}
#endif
