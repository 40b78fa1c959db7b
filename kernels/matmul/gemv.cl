// The matrix-vector kernel (GEMV), for a matrix times a few columns. No element of A is used twice, so A goes from
// memory straight to registers, many elements at a time. A group takes TILE_M rows, and its work-items share out k.

// A work-item reads RUN_M rows by RUN_K of k in one access.
#define RUN_M (a_ALONG_K ? 1 : a_VECTOR)
#define RUN_K (a_ALONG_K ? a_VECTOR : 1)
#define LANES_M (TILE_M / RUN_M)
#define LANES_K (ITEMS / LANES_M)
#define STEP_K (LANES_K * RUN_K)
#define STEPS_AT_ONCE (TILE_N == 1 ? 12 : 4)
#define PREFETCHED_STEPS 48

#define READ_RUN(x, offset, exists) read_run(x + (uint)(offset), sizeof(x##_Element) * x##_VECTOR, exists)

#define READ_RUNS(first)                                                                                  \
  UNROLLED for (uint step = 0; step < STEPS_AT_ONCE; ++step) {                                            \
    const bool exists = first + step * STEP_K < work.k_end;                                               \
    runs[step] = READ_RUN(a, rows + a_k_place(g, exists ? first + step * STEP_K : first).offset, exists); \
  }

#define MEMBER(x, run, i) RUN_ELEMENT(x##_NARROW, x##_widen, run, i)

__kernel GROUP_ATTRIBUTE void product(KERNEL_PARAMETERS) {
  LOCAL float cells[8 * ITEMS];
#ifdef PROLOGUE_FLOATS
  LOCAL float factors[PROLOGUE_FLOATS];
#endif
  const Geometry *const g = &geometry;
  WorkTile work = work_tile_of_group(g);
  CHOOSE_OPERANDS
  const uint item = get_local_id(0);
  const uint lane_m = a_ALONG_K ? item / LANES_K : item % LANES_M, lane_k = a_ALONG_K ? item % LANES_K : item / LANES_M;
  const uint rows = work.a_start + a_outer_place(g, work.row + lane_m * RUN_M, RUN_M).offset;
  const uint k_begin = work.k_begin + lane_k * RUN_K;

#if SPLIT_K_MODE == SPLIT_K_NONE
  SHARE_BUFFERS
#endif

  // Weights can be fetched while earlier kernels are still ending. The first go to registers, and the next ones to the
  // cache.
  uint4 runs[STEPS_AT_ONCE];
  if (!g->a_is_input) {
    AWAIT_EARLIER_KERNELS
  }
  if (k_begin < work.k_end) {
    READ_RUNS(k_begin)
  }
  const uint prefetched_steps = g->prefetches ? PREFETCHED_STEPS : 0;
  ROLLED for (uint step = STEPS_AT_ONCE; step < prefetched_steps && k_begin + step * STEP_K < work.k_end; ++step) {
    PREFETCH(a + (rows + a_k_place(g, k_begin + step * STEP_K).offset));
  }
#ifdef PROLOGUE_FLOATS
  if (HAS_EPILOGUE && item * 16 < g->k * g->n) prefetch_loads(item * 16, BUFFER_ARGUMENTS, args);
#endif
  AWAIT_EARLIER_KERNELS
  ADMIT_NEXT_KERNEL

  // The first work-items finish one result each.
  const uint row = work.row + item % TILE_M, column = work.column + item / TILE_M;
  const bool finishes = (item < TILE_M * TILE_N) & (row < g->m) & (column < g->n);
  const uint position = result_position(g, row, column, work.batch);
#if SPLIT_K_MODE == SPLIT_K_NONE
  LOADED loaded;
  if (finishes) LOAD_EPILOGUE(position, loaded);
#endif

#ifdef PROLOGUE_FLOATS
  // A verification has no prologue, and gives B as it is.
  // Each branch has its own barrier: with one after both, PoCL sends all work-items the way of the first.
  if (HAS_EPILOGUE) {
    prologue(cells, factors, BUFFER_ARGUMENTS, args);
    barrier(CLK_LOCAL_MEM_FENCE);
  } else {
    for (uint i = item; i < g->k * g->n; i += ITEMS) {
      factors[i] = b_widen(b[work.b_start + b_outer_place(g, i / g->k, 1).offset + b_k_place(g, i % g->k).offset]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
#endif

  float sums[TILE_N][RUN_M] = {{0}};
  ROLLED for (uint first = k_begin; first < work.k_end; first += STEPS_AT_ONCE * STEP_K) {
    if (first > k_begin) {
      READ_RUNS(first)
    }
    UNROLLED for (uint step = 0; step < STEPS_AT_ONCE; ++step) {
      const bool exists = first + step * STEP_K < work.k_end;
      const uint k = exists ? first + step * STEP_K : first;
      UNROLLED for (uint j = 0; j < TILE_N; ++j) {
        const uint b_column = work.b_start + b_outer_place(g, work.column + j, 1).offset;
        uint4 run;
        UNROLLED for (uint i = 0; i < a_VECTOR; ++i) {
#ifdef PROLOGUE_FLOATS
          const float factor = exists ? factors[min(work.column + j, g->n - 1) * g->k + k + i % RUN_K] : 0.0f;
#else
          if (i < RUN_K && i % b_VECTOR == 0) run = READ_RUN(b, b_column + b_k_place(g, k + i).offset, exists);
          const float factor = MEMBER(b, run, i % b_VECTOR);
#endif
          sums[j][i % RUN_M] = MULTIPLY_ADD(MEMBER(a, runs[step], i), factor, sums[j][i % RUN_M]);
        }
      }
    }
  }

  float total = 0;
  UNROLLED for (uint j = 0; j < TILE_N; ++j) {
    if (j > 0) barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (uint i = 0; i < RUN_M; ++i) cells[lane_k * TILE_M + lane_m * RUN_M + i] = sums[j][i];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (uint i = 1; i < RUN_M; ++i) cells[item] += cells[item + i * ITEMS];
    if (RUN_M > 1) barrier(CLK_LOCAL_MEM_FENCE);
    if (item / TILE_M == j) {
      UNROLLED for (uint i = 0; i < ITEMS; i += TILE_M) total += cells[i + item % TILE_M];
    }
  }
  if (!finishes) return;
#if SPLIT_K_MODE == SPLIT_K_NONE
  FINISH_EPILOGUE(position, total, loaded);
#else
  partials[work.split * g->size + position] = total;
#endif
}
