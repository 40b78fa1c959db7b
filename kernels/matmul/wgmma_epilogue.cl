// The epilogue of both of Hopper's kernels. The sums pass through local memory, which makes the stores coalesced.
// FINISHERS neighbouring work-items share a piece of PIECE_M x PIECE_N sums, which lie at CELL(row, column).

#if USES_TMA
#define FINISHERS 32
#define PIECE_M 64
#define PIECE_N 16
#define CELL(row, column) ((column) * PIECE_M + ((row) ^ (column) % 4 * 8))
#else
#define FINISHERS ITEMS
#define PIECE_M TILE_M
#define PIECE_N TILE_N
#define CELL(row, column) ((column) * (TILE_M + 8) + (row))
#endif

#define COLUMN_SUMS (PIECE_M / RESULT_VECTOR)
#define TURNS (PIECE_N * COLUMN_SUMS / FINISHERS)
#if SPLIT_K_MODE == SPLIT_K_NONE
#define TURNS_AT_ONCE (OF_WIDTH(LOADED_FLOATS) > 12 ? 2 : OF_WIDTH(LOADED_FLOATS) > 6 ? 4 : 8)
#define FINISH_PARAMETERS __global float *partials, EPILOGUE_PARAMETERS
#define FINISH_ARGUMENTS partials, BUFFER_ARGUMENTS, args
#else
#define TURNS_AT_ONCE 8
#define FINISH_PARAMETERS __global float *partials
#define FINISH_ARGUMENTS partials
#endif

// A piece that `is_inside` the result needs no bounds checks, so the arithmetic of its iterations can overlap.
ALWAYS_INLINE void finish_piece(const Geometry *g, WorkTile work, uint row, uint column, bool is_inside,
                                __local const float *cells, FINISH_PARAMETERS) {
  const uint item = get_local_id(0) % FINISHERS;
  ROLLED for (uint first = 0; first < TURNS; first += TURNS_AT_ONCE) {
    bool exists[TURNS_AT_ONCE];
    uint positions[TURNS_AT_ONCE];
    Sums products[TURNS_AT_ONCE];
    UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
      const uint index = item + (first + turn) * FINISHERS, i = index % COLUMN_SUMS * RESULT_VECTOR, j = index / COLUMN_SUMS;
      exists[turn] = (TURNS % TURNS_AT_ONCE == 0 || j < PIECE_N) & (is_inside | (row + i < g->m) & (column + j < work.column_end));
      positions[turn] = result_position(g, row + i, column + j, work.batch);
      if (exists[turn]) products[turn] = *(__local const Sums *)(cells + CELL(i, j));
    }
#if SPLIT_K_MODE == SPLIT_K_NONE
    if (HAS_EPILOGUE) {
      LOADED loaded[TURNS_AT_ONCE];
      UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
        if (exists[turn]) LOAD_EPILOGUE(positions[turn], loaded[turn]);
      }
      UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
        if (!exists[turn]) continue;
        FINISH_EPILOGUE(positions[turn], products[turn], loaded[turn]);
      }
      continue;
    }
#endif
    UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
      if (exists[turn]) *(__global Sums *)(partials + (work.split * g->size + positions[turn])) = products[turn];
    }
  }
}
