// The direct kernel, for products that are too thin to share tiles in local memory: convolutions with narrow groups,
// and matrices with a side of a few elements. Each work-item computes TILE_M x TILE_N results of GROUPS_AT_ONCE
// neighbouring groups, and reads its operands through the cache. No result depends on another group. SLICES
// work-items may share out the k of one tile.

// The work-items of one tile are neighbours if A's elements are consecutive along k.
#define TILES_IN_GROUP (ITEMS / SLICES)
#define SLICE_PITCH (a_ALONG_K ? 1 : TILES_IN_GROUP)
#define TILE_PITCH (a_ALONG_K ? SLICES : 1)

// A work-item's sums lie as in the result: by group, by row and then by column. It finishes one Sums in each turn.
#define COLUMN_SUMS (TILE_M * GROUPS_AT_ONCE / RESULT_VECTOR)
#define TURNS (TILE_N * COLUMN_SUMS)
#define TURNS_AT_ONCE 4

// Neighbouring work-items must touch neighbouring channels. So in a convolution the groups vary faster than the
// columns, and in the gradient of its kernels they vary faster than the rows too.
#define ROWS_COME_FIRST (FORM == PATCHES_AS_B && GROUPS_AT_ONCE == 1)

ALWAYS_INLINE WorkTile direct_work_tile(const Geometry *g, uint index) {
  if (!HAS_IMAGES) return work_tile_of(g, index);
  const Division first = divide_by(index, ROWS_COME_FIRST ? g->tiles_m : g->batches0);
  const Division second = divide_by(first.whole, ROWS_COME_FIRST ? g->batches0 : g->tiles_m);
  const uint row = ROWS_COME_FIRST ? first.rest : second.rest, group = ROWS_COME_FIRST ? second.rest : first.rest;
  const uint tiles = g->tiles_n.value * g->splits.value;
  // A work-item that is left over gets a batch that does not exist.
  return work_tile_of(g, row + g->tiles_m.value * (second.whole + tiles * (second.whole < tiles ? group : g->batches)));
}

typedef struct {
  bool exists;
  uint position;
} Result;

// Where the sums of one turn belong.
ALWAYS_INLINE Result result_of(const Geometry *g, const WorkTile *work, uint turn) {
  const uint i = turn % COLUMN_SUMS * RESULT_VECTOR;
  const uint row = work->row + i / GROUPS_AT_ONCE, column = work->column + turn / COLUMN_SUMS;
  Result result;
  result.exists = (row < g->m) & (column < g->n);
  result.position = result_position(g, row, column, work->batch + i % GROUPS_AT_ONCE);
  return result;
}

#if RESULT_VECTOR == 4
#define SUMS_OF(turn) FLOAT4(sums[(turn) * 4], sums[(turn) * 4 + 1], sums[(turn) * 4 + 2], sums[(turn) * 4 + 3])
#else
#define SUMS_OF(turn) sums[turn]
#endif

#if SPLIT_K_MODE == SPLIT_K_NONE
#define PREPARE_RESULT(result, loaded) \
  if ((result).exists) LOAD_EPILOGUE((result).position, loaded)
#define STORE_RESULT(result, sum, loaded) FINISH_EPILOGUE((result).position, sum, loaded)
#define PREPARED LOADED
#else
#define PREPARE_RESULT(result, loaded)
#define STORE_RESULT(result, sum, loaded) *(__global Sums *)(partials + (work.split * g->size + (result).position)) = sum
#define PREPARED bool
#endif

__kernel GROUP_ATTRIBUTE void product(KERNEL_PARAMETERS) {
  const Geometry *const g = &geometry;
  const uint item = get_local_id(0) % ITEMS, slice = item / SLICE_PITCH % SLICES, tile = item / TILE_PITCH % TILES_IN_GROUP;
  WorkTile work = direct_work_tile(g, ((g->first_group + get_group_id(0)) * TILES_IN_GROUP + tile) * GROUPS_AT_ONCE);
  CHOOSE_OPERANDS
  const bool has_work = work.batch < g->batches;
  a_Loader a_loader;
  b_Loader b_loader;
  a_begin(&a_loader, g, work.a_start, work.row);
  b_begin(&b_loader, g, work.b_start, work.column);
  FOLLOW_EARLIER_KERNELS

  float sums[TURNS * RESULT_VECTOR] = {0};
  ROLLED for (uint first = work.k_begin + slice * TILE_K; has_work && first < work.k_end; first += SLICES * TILE_K) {
    a_fetch(&a_loader, g, a, first, work.k_end);
    b_fetch(&b_loader, g, b, first, work.k_end);
    UNROLLED for (uint k = 0; k < TILE_K; ++k) {
      UNROLLED for (uint i = 0; i < TURNS * RESULT_VECTOR; ++i) {
        const uint group = i % GROUPS_AT_ONCE, row = i / GROUPS_AT_ONCE % TILE_M, column = i / GROUPS_AT_ONCE / TILE_M;
        sums[i] = MULTIPLY_ADD(a_element(&a_loader, row, k, group), b_element(&b_loader, column, k, group), sums[i]);
      }
    }
  }

#if SPLIT_K_MODE == SPLIT_K_NONE
  SHARE_BUFFERS
#endif
#if SLICES > 1
  // The slices share out the turns. The padding spreads those over the banks.
  LOCAL Sums cells[TURNS][ITEMS + 1];
  UNROLLED for (uint turn = 0; turn < TURNS; ++turn) cells[turn][item] = SUMS_OF(turn);
  barrier(CLK_LOCAL_MEM_FENCE);
  ROLLED for (uint turn = slice; has_work && turn < TURNS; turn += SLICES) {
    const Result result = result_of(g, &work, turn);
    PREPARED loaded;
    PREPARE_RESULT(result, loaded);
    Sums sum = 0;
    for (uint i = 0; i < SLICES; ++i) sum += cells[turn][tile * TILE_PITCH + i * SLICE_PITCH];
    if (!result.exists) continue;
    STORE_RESULT(result, sum, loaded);
  }
#else
  if (!has_work) return;
  UNROLLED for (uint first = 0; first < TURNS; first += TURNS_AT_ONCE) {
    PREPARED loaded[TURNS_AT_ONCE];
    UNROLLED for (uint i = 0; i < TURNS_AT_ONCE && first + i < TURNS; ++i) {
      PREPARE_RESULT(result_of(g, &work, first + i), loaded[i]);
    }
    UNROLLED for (uint i = 0; i < TURNS_AT_ONCE && first + i < TURNS; ++i) {
      const Result result = result_of(g, &work, first + i);
      if (!result.exists) continue;
      STORE_RESULT(result, SUMS_OF(first + i), loaded[i]);
    }
  }
#endif
}
