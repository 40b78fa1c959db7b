// The skeleton of a fused loop with reductions. LANES work-items, a power of two, share a row. Each takes every
// LANES-th run of WIDTH positions, and their partial results are combined in local memory.
//
// If rows are contiguous, neighbouring work-items are lanes of one row. Otherwise they belong to neighbouring rows, and
// each may take ACROSS rows at once. Work-items past the last row do nothing, but still reach every barrier.

#define FOR_EACH_POSITION                                                               \
  for (uint j = lane * WIDTH, i = first + j * INNER; j < count; j += LANES * WIDTH, i += LANES * WIDTH * INNER)
// The same for a WIDTH of 1. The iterations are counted first, so that an unrolled loop can start several loads at
// once.
#define FOR_COUNTED_POSITIONS \
  for (uint left = (count + LANES - 1u - lane) / LANES, i = first + lane * INNER; left > 0u; --left, i += LANES * INNER)
// The same for at most ITERATIONS iterations, which `n` counts. When it is unrolled, `n` can index arrays in registers.
#define FOR_HELD_POSITIONS                                                                                 \
  for (uint n = 0u, j = lane * WIDTH, i = first + j * INNER; n < ITERATIONS;                               \
       ++n, j += LANES * WIDTH, i += LANES * WIDTH * INNER)                                                \
    if (j < count)

// COMBINE_LANES is an all-reduce: it leaves the combined result in every lane. Its three arguments are lists of OFFER,
// FOLD and TAKE statements, with one statement for each result.
#define OFFER(n, partial) cells[n * GROUP_SIZE + item] = partial;
#define FOLD(n, op) OFFER(n, op(cells[n * GROUP_SIZE + item], cells[n * GROUP_SIZE + item + (span << LANE_SHIFT)]))
#define FOLD_DOWN_TO(last, offering, folding) \
  offering                                    \
  barrier(CLK_LOCAL_MEM_FENCE);               \
  span = LANES;                               \
  do {                                        \
    span >>= 1;                               \
    if (lane < span) {                        \
      folding                                 \
    }                                         \
    barrier(CLK_LOCAL_MEM_FENCE);             \
  } while (span > last);
#if SHUFFLES == 1
// Neighbouring lanes are an NVIDIA warp, which makes the last five folds in the same order without a barrier.
#define TAKE(n, op, result)                                                  \
  if (LANES > 32u) result = cells[n * GROUP_SIZE + item - lane + lane % 32u]; \
  _Pragma("unroll") for (uint far = 16u; far > 0u; far >>= 1) {               \
    if (far < LANES) result = op(result, from_lane_across(result, far));     \
  }
#define COMBINE_LANES(offering, folding, taking) \
  if (LANES > 32u) {                             \
    FOLD_DOWN_TO(32u, offering, folding)         \
  }                                              \
  taking                                         \
  if (LANES > 32u) barrier(CLK_LOCAL_MEM_FENCE);
#else
#define TAKE(n, op, result) result = cells[n * GROUP_SIZE + item - (lane << LANE_SHIFT)];
#define COMBINE_LANES(offering, folding, taking) \
  FOLD_DOWN_TO(1u, offering, folding)            \
  taking                                         \
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

AT_FILE_SCOPE(LOCAL_CELLS)

#ifdef PROLOGUE_FLOATS
ALWAYS_INLINE void prologue(__local float *cells, __local float *factors, EPILOGUE_PARAMETERS) {
  const uint group = 0u;
#else
LOOP_KERNEL {
  AT_KERNEL_SCOPE(LOCAL_CELLS)
  FIND_GROUP
#endif
  uint item = get_local_id(0), span;
  uint lane = (item >> LANE_SHIFT) & (LANES - 1u);
  uint row = ACROSS * (group * GROUP_ROWS + ((item >> ROW_SHIFT) & (GROUP_ROWS - 1u)));
  bool is_row = row < ROWS;
  row = min(row, ROWS - ACROSS);
  uint part = row / INNER % PARTS;
  uint first = row % INNER + INNER * (part * PART_LENGTH + LENGTH * (row / INNER / PARTS));
  uint count = is_row ? min(PART_LENGTH, LENGTH - part * PART_LENGTH) : 0u;
#ifdef ROUND_LENGTH
  // Where a loop's length is limited, an ordered scatter is launched in rounds, each for a stretch of every row.
  first += ROUND * ROUND_LENGTH * INNER;
  count = min(count - min(count, ROUND * ROUND_LENGTH), ROUND_LENGTH);
#endif
  /* BODY */
}
