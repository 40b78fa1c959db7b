// FlashAttention: attention with an online softmax, and its gradient. The gradient takes two kernels, one for the
// queries and one for the keys and values, so that no two groups add to the same row. A group computes a slice of at
// most 128 columns, since no more fit its registers.

#define LEAST(x, y) ((x) < (y) ? (x) : (y))
#define KEY_COLUMNS LEAST(KEY_PADDED, 128)
#define VALUE_COLUMNS LEAST(VALUE_PADDED, 128)
// Of the main sums. The gradient of the values is a second set.
#define COLUMNS (PART == FORWARD ? VALUE_COLUMNS : KEY_COLUMNS)

// Local memory holds the own rows, then STAGES tiles of the other side, their queries' statistics, and scratch. Rows
// come in pairs: of queries and their result's gradient, or of keys and values.
#define ROW_BYTES(padded) ((padded) * 16 / CHUNK)
#define OWN_BYTES (ROWS * ROW_BYTES(KEY_PADDED + (PART == FORWARD ? 0 : VALUE_PADDED)))
#define STAGE_BYTES (TILE * ROW_BYTES(KEY_PADDED + VALUE_PADDED))
#define STATISTICS_START (OWN_BYTES + STAGES * STAGE_BYTES)
#define SCRATCH_START (STATISTICS_START + (PART == KEY_GRADIENT ? STAGES * TILE * 16 : 0))

#define ATTENTION_PARAMETERS                                                                                       \
  __global const Element *q, __global const Element *k, __global const Element *v, __global const float *mask,     \
      __global const float *bias, __global const Element *y, __global const Element *gy, __global Element *result, \
      __global float *partials, Sizes sizes

#define FETCH_KEYS(to, rows, first, end)                                                                       \
  fetch_rows(to, rows, KEY_WIDTH, KEY_PADDED, k, g->k, start_of(g->k, work.key_head, work.batch), first, end); \
  fetch_rows(to + rows * ROW_BYTES(KEY_PADDED), rows, VALUE_WIDTH, VALUE_PADDED, v, g->v,                      \
             start_of(g->v, work.key_head, work.batch), first, end)
#define FETCH_QUERIES(to, rows, head, first, end)                                                     \
  fetch_rows(to, rows, KEY_WIDTH, KEY_PADDED, q, g->q, start_of(g->q, head, work.batch), first, end); \
  if (PART != FORWARD)                                                                                \
  fetch_rows(to + rows * ROW_BYTES(KEY_PADDED), rows, VALUE_WIDTH, VALUE_PADDED, gy, g->gy,           \
             start_of(g->gy, head, work.batch), first, end)

// Starts to fetch the tile that `next` points to, and moves that on.
#if PART == KEY_GRADIENT
#define FETCH_TILE(stage)                                                                                      \
  FETCH_QUERIES(memory + OWN_BYTES + (stage) * STAGE_BYTES, TILE, next.head, next.begin, work.end);            \
  for (uint i = get_local_id(0); i < TILE; i += ITEMS) {                                                       \
    copy_async(statistics + (stage) * TILE + i,                                                                \
               (__global const float4 *)(result + g->statistics) + query_number(g, &next, next.begin + i), 16, \
               next.begin + (int)i < work.end);                                                                \
  }                                                                                                            \
  move_on(&next, &work)
#else
#define FETCH_TILE(stage)                                                             \
  FETCH_KEYS(memory + OWN_BYTES + (stage) * STAGE_BYTES, TILE, next.begin, work.end); \
  move_on(&next, &work)
#endif

ALWAYS_INLINE void move_on(Work *place, const Work *whole) {
  place->begin += TILE;
  if (PART != KEY_GRADIENT || place->begin < whole->end) return;
  place->begin = whole->begin;
  ++place->head;
}

// Where the group's slice starts in a tile. A narrower side has no more slices to give, and repeats its last.
ALWAYS_INLINE uint slice_start(const Work *work, uint padded) {
  return min(work->slice, (padded - 1) / 128) * TILE * ROW_BYTES(128);
}

ALWAYS_INLINE void store_rows(__global Element *result, Array array, uint head, uint width, uint columns, const Sizes *g,
                              const Work *work, const float *sums, const float *factors) {
  UNROLLED for (uint i = 0; i < columns / 2; i += 2) {
    const int row = work->first + OWN_ROW(SIDE(i));
    const uint column = work->slice * 128 + RESULT_COLUMN(i);
    if (row >= g->own_count || column >= width) continue;
    store_pair(result + (start_of(array, head, work->batch) + row * array.position + column), sums[i] * factors[SIDE(i)],
               sums[i + 1] * factors[SIDE(i)]);
  }
}

// One step of the online softmax. It updates each row's running maximum (`tops`), exponentiates the scores relative to
// it, and rescales the sums that were made under the old maximum.
ALWAYS_INLINE void advance_softmax(float *s, float *sums, float *tops, float *totals, __local float *scratch) {
  float highest[2] = {tops[0], tops[1]}, decay[2];
  UNROLLED for (uint i = 0; i < SCORES; ++i) highest[SIDE(i)] = fmax(highest[SIDE(i)], s[i]);
  combine_rows(highest, true, scratch);
  UNROLLED for (uint side = 0; side < 2; ++side) {
    decay[side] = power_of_two(tops[side] - highest[side]);
    tops[side] = highest[side];
    totals[side] *= decay[side];
  }
  UNROLLED for (uint i = 0; i < COLUMNS / 2; ++i) sums[i] *= decay[SIDE(i)];
  UNROLLED for (uint i = 0; i < SCORES; ++i) totals[SIDE(i)] += s[i] = power_of_two(s[i] - tops[SIDE(i)]);
}

// This work-item's share of the dot product of a query's result and that result's gradient. It equals the sum of the
// query's weights times their gradients, which FlashAttention calls D.
ALWAYS_INLINE float share_of_mean(__global const Element *y, __global const Element *gy) {
  float sum = 0;
  UNROLLED for (uint first = 0; first < VALUE_WIDTH; first += 16) {
    const uint column = first + LANE % 4 * 4;
    if (column >= VALUE_WIDTH) continue;
    const float4 a = FOUR_AT(__global, y + column), b = FOUR_AT(__global, gy + column);
    sum += a.x * b.x + a.y * b.y + (a.z * b.z + a.w * b.w);
  }
  return sum;
}

// With split-KV, each part of the keys leaves these floats for each query: its unscaled sums, its maximum and its
// total.
#define PARTIAL_FLOATS (VALUE_WIDTH + 2)

#if JOINS_PARTS

// A work-item makes two columns for one query.
__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attend(ATTENTION_PARAMETERS) {
  const Sizes *const g = &sizes;
  const uint index = get_group_id(0) * ITEMS + get_local_id(0);
  const uint number = index / (VALUE_WIDTH / 2), column = index % (VALUE_WIDTH / 2) * 2, layer = number / g->own_count;
  if (layer >= g->heads * g->batch) return;
  __global const float *const first = partials + number * g->parts * PARTIAL_FLOATS;
  FOLLOW_EARLIER_KERNELS
  float top = LOWEST, total = 0, left = 0, right = 0;
  for (uint part = 0; part < g->parts; ++part) top = fmax(top, first[part * PARTIAL_FLOATS + VALUE_WIDTH]);
  for (uint part = 0; part < g->parts; ++part) {
    __global const float *const own = first + part * PARTIAL_FLOATS;
    const float decay = power_of_two(own[VALUE_WIDTH] - top);
    total += decay * own[VALUE_WIDTH + 1];
    left += decay * own[column];
    right += decay * own[column + 1];
  }
  const uint row = start_of(g->y, layer % g->heads, layer / g->heads) + number % g->own_count * g->y.position;
  store_pair(result + (row + column), left / fmax(total, 1.0f), right / fmax(total, 1.0f));
  if (column == 0) ((__global float2 *)(result + g->moments))[number] = moments_of(top, total);
}

#else

__kernel GROUP_ATTRIBUTE void attend(ATTENTION_PARAMETERS) {
  LOCAL_MEMORY(memory, LOCAL_BYTES);
  __local float4 *const statistics = (__local float4 *)(memory + STATISTICS_START);
  __local float *const scratch = (__local float *)(memory + SCRATCH_START);
  const Sizes *const g = &sizes;
  const Work work = work_of_group(g);
  const int team = work.first + (TEAM_ROWS == ROWS ? 0 : in_whole_warp(WARP * 16 / TEAM_ROWS) * TEAM_ROWS);
  const int tiles = max(work.end - work.begin + TILE - 1, 0) / TILE * (PART == KEY_GRADIENT ? g->sharers : 1);
  Work now = work, next = work;
  FOLLOW_EARLIER_KERNELS
#if PART == KEY_GRADIENT
  FETCH_KEYS(memory, ROWS, work.first, g->own_count);
#else
  FETCH_QUERIES(memory, ROWS, work.head, work.first, g->own_count);
#endif
  if (STAGES == 2) {
    FETCH_TILE(0);
  }

  float sums[COLUMNS / 2], value_sums[VALUE_COLUMNS / 2];
  UNROLLED for (uint i = 0; i < COLUMNS / 2; ++i) sums[i] = 0;
  UNROLLED for (uint i = 0; i < VALUE_COLUMNS / 2; ++i) value_sums[i] = 0;
  float tops[2] = {LOWEST, LOWEST}, totals[2] = {0, 0}, shares[2], means[2];
#if PART == QUERY_GRADIENT
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int query = min(work.first + (int)OWN_ROW(side), g->own_count - 1);
    const float2 moments = ((__global const float2 *)(y + g->moments))[query_number(g, &work, query)];
    tops[side] = moments.x;
    shares[side] = moments.y;
    means[side] = share_of_mean(y + (start_of(g->y, work.head, work.batch) + query * g->y.position),
                                gy + (start_of(g->gy, work.head, work.batch) + query * g->gy.position));
  }
  combine_rows(means, false, scratch);
#endif

  ROLLED for (int turn = 0; turn < tiles; ++turn, move_on(&now, &work)) {
    const uint stage = turn % STAGES;
    if (STAGES == 1) {
      barrier(CLK_LOCAL_MEM_FENCE);
      FETCH_TILE(0);
    }
    END_COPY_BATCH();
    AWAIT_COPIES(0);
    PUBLISH_WRITES();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (STAGES == 2 && turn + 1 < tiles) {
      FETCH_TILE(1 - stage);
    }
    if (TEAM_ROWS < ROWS && !STORES_BIAS_GRADIENT && meets_none(g, team, now.begin)) continue;

    __local const uchar *const first = memory + OWN_BYTES + stage * STAGE_BYTES;
    __local const uchar *const second = first + TILE * ROW_BYTES(KEY_PADDED);
    float s[SCORES], gs[SCORES];
    score(s, memory, first, KEY_WIDTH);
#if PART != FORWARD
    score(gs, memory + ROWS * ROW_BYTES(KEY_PADDED), second, VALUE_WIDTH);
    AWAIT(gs, SCORES);
#endif
    AWAIT(s, SCORES);
    finish_scores(s, gs, g, &now, team, now.begin, mask, bias);

#if PART == FORWARD
    advance_softmax(s, sums, tops, totals, scratch);
    UNROLLED for (uint i = 0; i < SCORES; ++i) s[i] *= dropout_factor(g, &now, pair_of(&now, now.begin, i));
    accumulate(sums, s, second + slice_start(&work, VALUE_PADDED), COLUMNS, scratch);
#else
    UNROLLED for (uint i = 0; i < SCORES; ++i) {
      const Pair pair = pair_of(&now, now.begin, i);
#if PART == KEY_GRADIENT
      const float4 known = statistics[stage * TILE + COLUMN(i)];
#else
      const float4 known = FLOAT4(tops[SIDE(i)], means[SIDE(i)], shares[SIDE(i)], 0);
#endif
      const float weight = weight_of(s[i], known.x, known.z), factor = dropout_factor(g, &now, pair);
      s[i] = weight * factor;
      gs[i] = weight * (gs[i] * factor - known.y);
      if (STORES_BIAS_GRADIENT && work.slice == 0 && pair.query < g->own_count && pair.key < g->other_count) {
        result[address_of(g->gbias, &now, pair)] = BITS_OF(gs[i]);
      }
    }
#if PART == KEY_GRADIENT
    accumulate(value_sums, s, second + slice_start(&work, VALUE_PADDED), VALUE_COLUMNS, scratch);
#endif
    accumulate(sums, gs, first + slice_start(&work, KEY_PADDED), COLUMNS, scratch);
#if PART == KEY_GRADIENT
    AWAIT(value_sums, VALUE_COLUMNS / 2);
#endif
#endif
    AWAIT(sums, COLUMNS / 2);
  }
  // A group without tiles must not end with copies on their way.
  END_COPY_BATCH();
  AWAIT_COPIES(0);

  float factors[2] = {g->scale, g->scale};
#if PART == KEY_GRADIENT
  const float ones[2] = {1, 1};
  store_rows(result, g->gk, work.key_head, KEY_WIDTH, COLUMNS, g, &work, sums, factors);
  store_rows(result, g->gv, work.key_head, VALUE_WIDTH, VALUE_COLUMNS, g, &work, value_sums, ones);
#else
  if (PART == FORWARD) combine_rows(totals, false, scratch);
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int query = work.first + OWN_ROW(side);
    const uint number = query_number(g, &work, query);
    const bool leads = work.slice == 0 && LANE % 4 == 0;
    if (query >= g->own_count) continue;
#if PART == QUERY_GRADIENT
    if (leads) ((__global float4 *)(result + g->statistics))[number] = FLOAT4(tops[side], means[side], shares[side], 0);
#elif IS_SPLIT
    __global float *const partial = partials + (number * g->parts + work.part) * PARTIAL_FLOATS;
    UNROLLED for (uint i = 0; i < COLUMNS / 2; ++i) {
      const uint column = work.slice * 128 + RESULT_COLUMN(i);
      if (SIDE(i) == side && column < VALUE_WIDTH) partial[column] = sums[i];
    }
    if (leads) *(__global float2 *)(partial + VALUE_WIDTH) = FLOAT2(tops[side], totals[side]);
#else
    if (leads) ((__global float2 *)(result + g->moments))[number] = moments_of(tops[side], totals[side]);
    factors[side] = 1 / fmax(totals[side], 1.0f);
#endif
  }
  if (PART == QUERY_GRADIENT) store_rows(result, g->gq, work.head, KEY_WIDTH, COLUMNS, g, &work, sums, factors);
  if (PART == FORWARD && !IS_SPLIT) store_rows(result, g->y, work.head, VALUE_WIDTH, COLUMNS, g, &work, sums, factors);
#endif
}

#endif
