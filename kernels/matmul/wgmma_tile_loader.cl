// Moves one operand's tiles to local memory for matmul/wgmma.cl. This file is included once for each operand, with
// OPERAND(x) standing for a_x or b_x. Eight neighbouring work-items copy 128 consecutive bytes.
//
// The tensor cores take floats only in lines along k, and truncate them to TF32. So A's floats are rounded and
// transposed in local memory after they land, and B's pass through registers. Floats that lie across k land in blocks
// of 32 lines, one line for each k, and each work-item copies squares of 4 x 4.

#define CHUNK (TILE_K / 8)
#define LINES_AT_ONCE (ITEMS / 8)
#define IN_SQUARES (!OPERAND(ALONG_K) && !OPERAND(NARROW))
#define CHUNKS_TOGETHER (IN_SQUARES ? 4 : 1)
#define MOVES (((OPERAND(EXTENT) / CHUNKS_TOGETHER - 1) / LINES_AT_ONCE + 1) * CHUNKS_TOGETHER)

typedef struct {
  Place places[MOVES];
  // A bit for each move: whether it lies within the matrix. Without it, all moves past the edge would wait for the same
  // cache line.
  uint has_outer;
} OPERAND(TileLoader);

typedef struct {
  bool is_in_tile;
  uint outer, k, byte;
} OPERAND(Chunk);

// The chunk that this work-item takes in one of its moves.
ALWAYS_INLINE OPERAND(Chunk) OPERAND(chunk)(uint move) {
  const uint place = get_local_id(0) % 8, team = get_local_id(0) % ITEMS / 8;
  const uint first = move / CHUNKS_TOGETHER * LINES_AT_ONCE;
  uint line = first + team;
  OPERAND(Chunk) chunk;
  if (OPERAND(ALONG_K)) {
    chunk.outer = line;
    chunk.k = place * CHUNK;
  } else if (IN_SQUARES) {
    const uint start = first * 4 + team / 8 * 32;
    chunk.outer = start + place * 4;
    chunk.k = team % 8 * 4 + move % 4;
    line = start + chunk.k;
  } else {
    chunk.outer = first / 64 * 64 + place * CHUNK;
    chunk.k = first % 64 + team;
  }
  chunk.is_in_tile = (first + LINES_AT_ONCE) * CHUNKS_TOGETHER <= OPERAND(EXTENT) || line < OPERAND(EXTENT);
  chunk.byte = line * LINE_BYTES + (place ^ (IN_SQUARES ? move % 4 * 2 : team % 8)) * 16;
  return chunk;
}

ALWAYS_INLINE void OPERAND(begin)(OPERAND(TileLoader) * loader, const Geometry *g, uint start, uint first) {
  loader->has_outer = 0;
  UNROLLED for (uint i = 0; i < MOVES; ++i) {
    loader->places[i] = OPERAND(outer_place)(g, first + OPERAND(chunk)(i).outer, OPERAND(ALONG_K) ? 1 : CHUNK);
    loader->places[i].offset += start;
    loader->has_outer |= (first + OPERAND(chunk)(i).outer < (OPERAND(IS_A) ? g->m : g->n)) << i;
  }
}

// Starts to move the tile that begins at `k_begin`. What lies at or past `k_end`, or outside an image, is zero.
ALWAYS_INLINE void OPERAND(fetch)(const OPERAND(TileLoader) * loader, const Geometry *g,
                                  __global const OPERAND(Element) * source, __local uchar *tile, uint k_begin, uint k_end) {
  UNROLLED for (uint i = 0; i < MOVES; ++i) {
    const OPERAND(Chunk) chunk = OPERAND(chunk)(i);
    const uint k = k_begin + chunk.k;
    const Place k_place = OPERAND(k_place)(g, k);
    const bool exists = (k < k_end) & (!OPERAND(IS_RAGGED) | loader->has_outer >> i) & OPERAND(exists)(g, loader->places[i], k_place);
    const uint bytes = OPERAND(ALONG_K) ? min(k_end - k, (uint)CHUNK) * (16 / CHUNK) : 16;
    if (chunk.is_in_tile) {
      copy_chunk(tile + chunk.byte, source + (loader->places[i].offset + k_place.offset), exists ? bytes : 0,
                 OPERAND(SPLITS_SECTORS));
    }
  }
}
