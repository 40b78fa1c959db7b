// The product kernel for GPUs. A group computes a TILE_M x TILE_N tile of the result, from tiles of A and B that pass
// through STAGES buffers in local memory. Its work-items form SLICES teams that share out each tile's k.

#define STEPS (TILE_K / SLICES / STEP_K)
#define TILE_FLOATS(extent) (TILE_K * (extent + (TENSOR ? 0 : 4)) * 4 / VECTOR_CELLS)
#define A_FLOATS TILE_FLOATS(TILE_M)
#define STAGE_FLOATS (A_FLOATS + TILE_FLOATS(TILE_N))
// How many tiles are in local memory or on their way. Through registers, one travels while one is multiplied.
#define AHEAD (ASYNC ? STAGES : 2)

// The sums pass through local memory, PASS_N of each work-item's columns at a time. That adds up the slices, makes the
// stores coalesced, and lets one copy of the epilogue serve the whole tile.
#define PASS_COLUMNS (PASS_N * ITEMS_N)
#define COLUMN_FLOATS (TILE_M + 8)
#define COLUMN_SUMS (TILE_M / RESULT_VECTOR)
#define PASS_SUMS (PASS_COLUMNS * COLUMN_SUMS)

// A work-item finishes one Sums in each iteration, or turn. It starts the epilogue's loads for as many turns as fit its
// spare registers.
#if SPLIT_K_MODE == SPLIT_K_NONE
#define LESSER(x, y) ((x) < (y) ? (x) : (y))
#define TURNS_THAT_FIT (OF_WIDTH(LOADED_FLOATS) == 0 ? 0 : WORK_M * WORK_N / 2 / OF_WIDTH(LOADED_FLOATS))
#define TURNS_AT_ONCE (TURNS_THAT_FIT == 0 ? 1 : LESSER(LESSER(TURNS_THAT_FIT, 8), (PASS_SUMS - 1) / ITEMS + 1))
#else
#define TURNS_AT_ONCE 1
#endif

#define FETCH(tile, k)                           \
  a_fetch(&a_loader, g, a, tile, k, work.k_end); \
  b_fetch(&b_loader, g, b, tile + A_FLOATS, k, work.k_end)
#define DELIVER(tile)         \
  a_deliver(&a_loader, tile); \
  b_deliver(&b_loader, (tile) + A_FLOATS)
#define READ(fragments, tile, step) \
  read_fragments(fragments, tile, tile + A_FLOATS, thread_coord, slice * STEP_K, (step) * SLICES * STEP_K)

ALWAYS_INLINE uint next_stage(uint start) { return start == (STAGES - 1) * STAGE_FLOATS ? 0 : start + STAGE_FLOATS; }

typedef struct {
  bool exists;
  uint position;
} Result;

// Where one of the PASS_SUMS of the pass from column `first` belongs.
ALWAYS_INLINE Result result_of(const Geometry *g, const WorkTile *work, uint first, uint index) {
  const uint j = index / COLUMN_SUMS, row = work->row + index % COLUMN_SUMS * RESULT_VECTOR;
  const uint column = work->column + column_of(j % ITEMS_N, first + j / ITEMS_N);
  Result result;
  result.exists = (index < PASS_SUMS) & (row < g->m) & (column < work->column_end);
  result.position = result_position(g, row, column, work->batch);
  return result;
}

__kernel GROUP_ATTRIBUTE void product(KERNEL_PARAMETERS) {
  LOCAL_MEMORY(aligned_memory, LOCAL_FLOATS * 4);
  __local float *const memory = (__local float *)aligned_memory;
  const Geometry *const g = &geometry;
  WorkTile work = work_tile_of_group(g);
  CHOOSE_OPERANDS
  FIND_RANGE(work)
  const uint item = get_local_id(0) % ITEMS, slice = item / (ITEMS / SLICES);
  const uint2 thread_coord = thread_coord_of(item % (ITEMS / SLICES));

  a_TileLoader a_loader;
  b_TileLoader b_loader;
  a_begin(&a_loader, g, work.a_start, work.row);
  b_begin(&b_loader, g, work.b_start, work.column);
  Accumulators sums;
  clear(&sums);
  FOLLOW_EARLIER_KERNELS
#if ASYNC
  ROLLED for (uint i = 0; i < AHEAD; ++i) {
    if (work.k_begin + i * TILE_K < work.k_end) {
      FETCH(memory + i * STAGE_FLOATS, work.k_begin + i * TILE_K);
      if (i < AHEAD - 1) {
        DELIVER(memory + i * STAGE_FLOATS);
      }
    }
    END_COPY_BATCH();
  }
  AWAIT_COPIES(AHEAD - 1);
#else
  FETCH(memory, work.k_begin);
  DELIVER(memory);
  FETCH(memory, work.k_begin + TILE_K);
#endif
  barrier(CLK_LOCAL_MEM_FENCE);

  // Fragments are read one step before they are multiplied. So a tile's buffer is free, and the barrier's wait is
  // hidden, while its last step is multiplied.
  Fragments now, next;
  READ(&next, memory, 0);
  advance(&now, &next);
  mem_fence(CLK_LOCAL_MEM_FENCE);  // Or compilers merge that read with the loop's last, and move both to its start.
  uint stage = 0;
#if STEPS == 1
#pragma unroll 2
#else
#pragma unroll 1
#endif
  for (uint k = work.k_begin; k < work.k_end; k += TILE_K) {
    __local float *const tile = memory + stage;
    stage = next_stage(stage);
#if IS_NVIDIA
#pragma unroll
#else
    // Given more steps at once, AMD's compiler reads so far ahead that it runs out of registers.
#pragma unroll 2
#endif
    for (uint step = 1; step < STEPS; ++step) {
      READ(&next, tile, step);
      multiply(&sums, &now);
      advance(&now, &next);
    }
#if ASYNC
    // What an operand that is not ASYNC fetched last time goes to the buffer before this one.
    DELIVER(tile == memory ? memory + (STAGES - 1) * STAGE_FLOATS : tile - STAGE_FLOATS);
    AWAIT_COPIES(AHEAD - 2);
#else
#if STAGES == 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    DELIVER(memory + stage);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    READ(&next, memory + stage, 0);
    // A matrix's few loads mix best with the arithmetic when no branch surrounds them. On AMD's GPUs a branch
    // would cost registers.
    if (!HAS_IMAGES || !IS_NVIDIA || k + AHEAD * TILE_K < work.k_end) {
      FETCH(tile, k + AHEAD * TILE_K);
    }
#if ASYNC
    END_COPY_BATCH();
#endif
    multiply(&sums, &now);
    advance(&now, &next);
  }
#if ASYNC
  AWAIT_COPIES(0);
#endif

#if SPLIT_K_MODE != SPLIT_K_PARALLEL
  SHARE_BUFFERS
#endif
  // Registers need constant indices. Given `pass == first`, compilers would use the variable; `bit` hides it.
  ROLLED for (uint first = 0, bit = 1; first < WORK_N; first += PASS_N, bit <<= PASS_N) {
    barrier(CLK_LOCAL_MEM_FENCE);
    __local float *const columns = memory + (slice * PASS_COLUMNS + thread_coord.y) * COLUMN_FLOATS;
    UNROLLED for (uint pass = 0; pass < WORK_N; pass += PASS_N) {
      if ((bit & 1u << pass) == 0) continue;
      UNROLLED for (uint j = 0; j < PASS_N; ++j) write_column(&sums, pass + j, thread_coord, columns + j * ITEMS_N * COLUMN_FLOATS);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (uint start = item; start < PASS_SUMS; start += TURNS_AT_ONCE * ITEMS) {
#if SPLIT_K_MODE == SPLIT_K_NONE
      LOADED loaded[TURNS_AT_ONCE];
      UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
        const Result result = result_of(g, &work, first, start + turn * ITEMS);
        if (result.exists) LOAD_EPILOGUE(result.position, loaded[turn]);
      }
#endif
      ROLLED for (uint index = start; index < start + TURNS_AT_ONCE * ITEMS; index += ITEMS) {
        const Result result = result_of(g, &work, first, index);
        if (result.exists) {
          __local const float *const source = memory + index / COLUMN_SUMS * COLUMN_FLOATS;
          const uint i = index % COLUMN_SUMS * RESULT_VECTOR;
          Sums sum = read_column(source, i);
          UNROLLED for (uint s = 1; s < SLICES; ++s) sum += read_column(source + s * PASS_COLUMNS * COLUMN_FLOATS, i);
#if SPLIT_K_MODE == SPLIT_K_NONE
          FINISH_EPILOGUE(result.position, sum, loaded[0]);
#else
          *(__global Sums *)(partials + (work.split * g->size + result.position)) = sum;
#endif
        }
#if SPLIT_K_MODE == SPLIT_K_NONE
        UNROLLED for (uint turn = 1; turn < TURNS_AT_ONCE; ++turn) loaded[turn - 1] = loaded[turn];
#endif
      }
    }
  }

#if SPLIT_K_MODE == SPLIT_K_FIXUP
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  const uint splits = g->splits.value;
  if (item == 0) memory[0] = arrive(arrivals + work.tile, splits - 1) == splits - 1;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (memory[0] == 0) return;
  ROLLED for (uint index = item; index < TILE_N * COLUMN_SUMS; index += ITEMS) {
    const uint row = work.row + index % COLUMN_SUMS * RESULT_VECTOR, column = work.column + index / COLUMN_SUMS;
    if (row >= g->m || column >= work.column_end) continue;
    const uint position = result_position(g, row, column, work.batch);
    LOADED loaded;
    LOAD_EPILOGUE(position, loaded);
    const Sums sum = add_splits(partials + position, g->size, 0, 1, splits);
    FINISH_EPILOGUE(position, sum, loaded);
  }
#endif
}
