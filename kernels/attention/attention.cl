// FlashAttention: attention with an online softmax, and its gradient. The gradient takes two kernels, one for the
// queries and one for the keys and values, so that no two groups add to the same row. A group computes a slice of at
// most 128 columns, since no more fit its registers.
//
// The other files of this folder come before this one. tiles.cl has the layout, sweep.cl and visibility.cl choose the
// tiles and the pairs in them, and scores.cl, bias.cl and dropout.cl make the weights.

#define KEY_COLUMNS LEAST(KEY_PADDED, 128)
#define VALUE_COLUMNS LEAST(VALUE_PADDED, 128)
// Of the main sums. The gradient of the values is a second set.
#define COLUMNS (PART == FORWARD ? VALUE_COLUMNS : KEY_COLUMNS)

// Local memory holds the own rows, then STAGES tiles of the other side, their queries' statistics, the numbers for
// dropout, and scratch. Rows come in pairs: of queries and their result's gradient, or of keys and values.
#define ROW_BYTES(padded) ((padded) * 16 / CHUNK)
#define OWN_BYTES (ROWS * ROW_BYTES(KEY_PADDED + (PART == FORWARD ? 0 : VALUE_PADDED)))
#define STAGE_BYTES (TILE * ROW_BYTES(KEY_PADDED + VALUE_PADDED))
#define STATISTICS_START (OWN_BYTES + STAGES * STAGE_BYTES)
#define NUMBERS_START (STATISTICS_START + (PART == KEY_GRADIENT ? STAGES * TILE * 16 : 0))
#define SCRATCH_START (NUMBERS_START + DROPOUT_NUMBERS * 4)

// The workspace holds the results of the parts of the keys, and the words of a mask.
#define ATTENTION_PARAMETERS                                                                                   \
  __global const Element *q, __global const Element *k, __global const Element *v, __global const float *mask, \
      __global const float *bias, __global const float *packing, __global const Element *y,                    \
      __global const Element *gy, __global Element *result, __global float *workspace, Sizes sizes

#define FETCH_KEYS(to, rows, first, end, is_tile, seen)                                   \
  fetch_rows(to, rows, KEY_WIDTH, KEY_PADDED, k, g->k,                                    \
             start_of(g->k, work.key_head, work.batch), first, end, is_tile, seen);       \
  fetch_rows(to + rows * ROW_BYTES(KEY_PADDED), rows, VALUE_WIDTH, VALUE_PADDED, v, g->v, \
             start_of(g->v, work.key_head, work.batch), first, end, is_tile, seen)
#define FETCH_QUERIES(to, rows, head, first, end, is_tile, seen)                            \
  fetch_rows(to, rows, KEY_WIDTH, KEY_PADDED, q, g->q,                                      \
             start_of(g->q, head, work.batch), first, end, is_tile, seen);                  \
  if (PART != FORWARD)                                                                      \
  fetch_rows(to + rows * ROW_BYTES(KEY_PADDED), rows, VALUE_WIDTH, VALUE_PADDED, gy, g->gy, \
             start_of(g->gy, head, work.batch), first, end, is_tile, seen)

// Starts to fetch the current tile of `place`, for the given turn of the sweep.
#define TILE_OF(turn) (memory + OWN_BYTES + (turn) % STAGES * STAGE_BYTES)
#if PART == KEY_GRADIENT
#define FETCH_TILE(place, turn)                                                                                           \
  FETCH_QUERIES(TILE_OF(turn), TILE, place.head, place.start, work.end, true, place.seen);                                \
  for (uint i = get_local_id(0); i < TILE; i += ITEMS) {                                                                  \
    const int query = place.start + SHUFFLED(i);                                                                          \
    copy_async(statistics + (turn) % STAGES * TILE + i,                                                                   \
               (__global const float4 *)(result + g->statistics) + query_number(g, &place, query), 16, query < work.end); \
  }
#else
#define FETCH_TILE(place, turn) FETCH_KEYS(TILE_OF(turn), TILE, place.start, work.end, true, place.seen)
#endif

// Finds the tile after the current one, and starts to fetch it.
#define PREPARE_NEXT_TILE()                                          \
  step_on(&next);                                                    \
  find_tile(g, &next, hiders);                                       \
  if (STAGES == 2 && has_tile(g, &next)) {                           \
    FETCH_TILE(next, turn + 1);                                      \
    if (BIAS_BY_KEY && BIAS_BY_QUERY) prefetch_bias(g, &next, bias); \
  }                                                                  \
  draw_tile_numbers(numbers, g, &next)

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
    decay[side] = exponential(tops[side] - highest[side]);
    tops[side] = highest[side];
    totals[side] *= decay[side];
  }
  UNROLLED for (uint i = 0; i < COLUMNS / 2; ++i) sums[i] *= decay[SIDE(i)];
  UNROLLED for (uint i = 0; i < SCORES; ++i) totals[SIDE(i)] += s[i] = exponential(s[i] - tops[SIDE(i)]);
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
  __global const float *const first = workspace + number * g->parts * PARTIAL_FLOATS;
  FOLLOW_EARLIER_KERNELS
  float top = LOWEST, total = 0, left = 0, right = 0;
  for (uint part = 0; part < g->parts; ++part) top = fmax(top, first[part * PARTIAL_FLOATS + VALUE_WIDTH]);
  for (uint part = 0; part < g->parts; ++part) {
    __global const float *const own = first + part * PARTIAL_FLOATS;
    const float decay = exponential(own[VALUE_WIDTH] - top);
    total += decay * own[VALUE_WIDTH + 1];
    left += decay * own[column];
    right += decay * own[column + 1];
  }
  const uint row = start_of(g->y, layer % g->heads, layer / g->heads) + number % g->own_count * g->y.position;
  const float factor = DROPOUT_FACTOR / fmax(total, 1.0f);
  store_pair(result + (row + column), left * factor, right * factor);
  if (column == 0) ((__global float2 *)(result + g->moments))[number] = moments_of(top, total);
}

#else

__kernel GROUP_ATTRIBUTE void attend(ATTENTION_PARAMETERS) {
  LOCAL_MEMORY(memory, LOCAL_BYTES);
  __local float4 *const statistics = (__local float4 *)(memory + STATISTICS_START);
  __local uint *const numbers = (__local uint *)(memory + NUMBERS_START);
  __local float *const scratch = (__local float *)(memory + SCRATCH_START);
  const Sizes *const g = &sizes;
  const Hiders hiders = {mask, packing, (__global const ulong *)workspace};
  Work work = work_of_group(g);
  const int team = work.first + (TEAM_ROWS == ROWS ? 0 : in_whole_warp(WARP * 16 / TEAM_ROWS) * TEAM_ROWS);
  FOLLOW_EARLIER_KERNELS
#if PART == KEY_GRADIENT
  FETCH_KEYS(memory, ROWS, work.first, g->own_count, false, ALL_BITS);
#else
  FETCH_QUERIES(memory, ROWS, work.head, work.first, g->own_count, false, ALL_BITS);
#endif
  start_sweep(g, &work, packing);
  Work now = work;
  find_tile(g, &now, hiders);
  if (STAGES == 2 && has_tile(g, &now)) {
    FETCH_TILE(now, 0);
  }
  if (DROPS) draw_own_numbers(numbers, g, &now);
  draw_tile_numbers(numbers, g, &now);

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

  // How far the gradient of the bias has been stored: up to a key with STORES_BIAS_ROWS, or a head with SUMS_BIAS_ROWS.
  int bias_stored = SUMS_BIAS_ROWS ? work.head : 0;
  float bias_sums[2] = {0, 0};

  Work next = now;
  ROLLED for (uint turn = 0; has_tile(g, &now); ++turn, now = next) {
    if (STAGES == 1) {
      barrier(CLK_LOCAL_MEM_FENCE);
      FETCH_TILE(now, turn);
    }
    float added[SCORES];
    if (HAS_BIAS) load_bias(added, g, &now, bias);
    END_COPY_BATCH();
    AWAIT_COPIES(0);
    PUBLISH_WRITES();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (SUMS_BIAS_ROWS) {
      store_bias_sums(result, g, &work, bias_stored, now.head, bias_sums, scratch);
      bias_stored = now.head;
    }
    const bool is_idle = TEAM_ROWS < ROWS && meets_none(g, &now, team);
    if (!IS_ASYNCHRONOUS || is_idle) {
      PREPARE_NEXT_TILE();
    }
    if (is_idle) continue;

    __local const uchar *const first = TILE_OF(turn), *const second = first + TILE * ROW_BYTES(KEY_PADDED);
    __local const uint *const tile_numbers = DROPS && PART != KEY_GRADIENT ? numbers_of_tile(numbers, &now) : numbers;
    float s[SCORES], gs[SCORES], capped[SCORES];
    score(s, memory, first, KEY_WIDTH);
#if PART != FORWARD && !HAS_BIAS
    score(gs, memory + ROWS * ROW_BYTES(KEY_PADDED), second, VALUE_WIDTH);
#endif
    // These wait for global memory while the tensor cores work.
    const uint hidden = hidden_scores(g, &now, team, shown_scores(g, &now, hiders));
    if (IS_ASYNCHRONOUS) {
      PREPARE_NEXT_TILE();
    }
#if PART != FORWARD && !HAS_BIAS
    AWAIT(gs, SCORES);
#endif
    AWAIT(s, SCORES);
    finish_scores(s, capped, added, g);
#if PART != FORWARD && HAS_BIAS
    // This product waits until the bias has been added, so that it can have the bias's registers.
    AWAIT(s, SCORES);
    score(gs, memory + ROWS * ROW_BYTES(KEY_PADDED), second, VALUE_WIDTH);
    AWAIT(gs, SCORES);
#endif

#if PART == FORWARD
    replace_hidden(s, hidden, -INFINITY);
    advance_softmax(s, sums, tops, totals, scratch);
    UNROLLED for (uint i = 0; i < SCORES; ++i) {
      if (DROPS) s[i] = is_kept(numbers[OWN_ROW(SIDE(i))], tile_numbers[OTHER_ROW(i)], g) ? s[i] : 0;
    }
    accumulate(sums, s, second + slice_start(&work, VALUE_PADDED), COLUMNS, scratch);
#else
    UNROLLED for (uint i = 0; i < SCORES; ++i) {
#if PART == KEY_GRADIENT
      const float4 known = statistics[turn % STAGES * TILE + COLUMN(i)];
      const bool stays = !DROPS || is_kept(numbers[OWN_ROW(SIDE(i))], as_uint(known.w), g);
#else
      const float4 known = FLOAT4(tops[SIDE(i)], means[SIDE(i)], shares[SIDE(i)], 0);
      const bool stays = !DROPS || is_kept(numbers[OWN_ROW(SIDE(i))], tile_numbers[OTHER_ROW(i)], g);
#endif
      const float weight = weight_of(s[i], known.x, known.z);
      s[i] = stays ? weight : 0;
      gs[i] = weight * (DROPS ? MULTIPLY_ADD(stays ? gs[i] : 0, g->dropout_factor, -known.y) : gs[i] - known.y);
    }
#if STORES_BIAS_ROWS
    replace_hidden(gs, hidden, 0);
    zero_bias_tiles(result, g, &work, bias_stored, now.start);
    store_bias_tile(result, g, &work, now.start, gs);
    bias_stored = now.start + TILE;
#elif SUMS_BIAS_ROWS
    replace_hidden(gs, hidden, 0);
    UNROLLED for (uint i = 0; i < SCORES; ++i) bias_sums[SIDE(i)] += gs[i];
#endif
    UNROLLED for (uint i = 0; HAS_SOFTCAP && i < SCORES; ++i) gs[i] *= slope_of_cap(capped[i], g);
    if (HAS_SOFTCAP || !(STORES_BIAS_ROWS || SUMS_BIAS_ROWS)) replace_hidden(gs, hidden, 0);
#if PART == KEY_GRADIENT
    replace_hidden(s, hidden, 0);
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
  if (STORES_BIAS_ROWS) zero_bias_tiles(result, g, &work, bias_stored, g->other_count);
  if (SUMS_BIAS_ROWS) store_bias_sums(result, g, &work, bias_stored, end_of_heads(g, &work), bias_sums, scratch);
  // If the group had no tiles, it has met no barrier since its numbers were drawn.
  if (DROPS && PART == QUERY_GRADIENT) barrier(CLK_LOCAL_MEM_FENCE);

  float factors[2] = {g->scale, g->scale};
#if PART == KEY_GRADIENT
  const float value_factors[2] = {DROPOUT_FACTOR, DROPOUT_FACTOR};
  store_rows(result, g->gk, work.key_head, KEY_WIDTH, COLUMNS, g, &work, sums, factors);
  store_rows(result, g->gv, work.key_head, VALUE_WIDTH, VALUE_COLUMNS, g, &work, value_sums, value_factors);
#else
  if (PART == FORWARD) combine_rows(totals, false, scratch);
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int query = work.first + OWN_ROW(side);
    const uint number = query_number(g, &work, query);
    const bool leads = work.slice == 0 && LANE % 4 == 0;
    if (query >= g->own_count) continue;
#if PART == QUERY_GRADIENT
    const float drawn = DROPS ? number_as_float(numbers[OWN_ROW(side)]) : 0;
    if (leads) ((__global float4 *)(result + g->statistics))[number] = FLOAT4(tops[side], means[side], shares[side], drawn);
#elif IS_SPLIT
    __global float *const partial = workspace + (number * g->parts + work.part) * PARTIAL_FLOATS;
    UNROLLED for (uint i = 0; i < COLUMNS / 2; ++i) {
      const uint column = work.slice * 128 + RESULT_COLUMN(i);
      if (SIDE(i) == side && column < VALUE_WIDTH) partial[column] = sums[i];
    }
    if (leads) *(__global float2 *)(partial + VALUE_WIDTH) = FLOAT2(tops[side], totals[side]);
#else
    if (leads) ((__global float2 *)(result + g->moments))[number] = moments_of(tops[side], totals[side]);
    factors[side] = DROPOUT_FACTOR / fmax(totals[side], 1.0f);
#endif
  }
  if (PART == QUERY_GRADIENT) store_rows(result, g->gq, work.head, KEY_WIDTH, COLUMNS, g, &work, sums, factors);
  if (PART == FORWARD && !IS_SPLIT) store_rows(result, g->y, work.head, VALUE_WIDTH, COLUMNS, g, &work, sums, factors);
#endif
}

#endif
