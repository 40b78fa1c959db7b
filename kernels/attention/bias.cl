// Reads the bias of the scores, and stores its gradient.

// Loads the bias of this work-item's scores in the current tile.
ALWAYS_INLINE void load_bias(float *added, const Sizes *g, const Work *work, __global const float *bias) {
  const int first_key = pair_of(work, 0).key;
  const uint start = start_of(g->bias, work->head, work->batch) + (BIAS_BY_KEY ? first_key : 0);
  UNROLLED for (uint i = 0; i < SCORES; ++i) {
    const Pair pair = pair_of(work, i);
    const bool exists = (!BIAS_BY_KEY || pair.key < count_of_keys(g)) &
                        (!BIAS_BY_QUERY || pair.query < count_of_queries(g));
    __global const float *const row = bias + (start + (BIAS_BY_QUERY ? pair.query * g->bias.position : 0));
    const uint column = PAST_FIRST_ROW(i);
    if (!BIAS_BY_KEY) {
      added[i] = exists ? *row : 0;
    } else if (PART == KEY_GRADIENT && SIDE(i) == 0) {
      const float2 two = exists ? *(__global const float2 *)row : FLOAT2(0, 0);
      added[i] = two.x;
      added[i + 2] = two.y;
    } else if (PART != KEY_GRADIENT && column % 4 == 0) {
      const float4 four = exists ? *(__global const float4 *)(row + column) : FLOAT4(0, 0, 0, 0);
      added[i] = four.x;
      added[i + 1] = four.y;
      added[i + 4] = four.z;
      added[i + 5] = four.w;
    }
  }
}

// A bias of pairs may be too large for the cache. The work-items ask for one line of the current tile each.
ALWAYS_INLINE void prefetch_bias(const Sizes *g, const Work *work, __global const float *bias) {
  const int keys = PART == KEY_GRADIENT ? ROWS : TILE, item = get_local_id(0) * 32;
  const int query = (PART == KEY_GRADIENT ? work->start : work->first) + item / keys;
  const int key = (PART == KEY_GRADIENT ? work->first : work->start) + item % keys;
  if (query < count_of_queries(g) && key < count_of_keys(g)) {
    PREFETCH(bias + (start_of(g->bias, work->head, work->batch) + query * g->bias.position + key));
  }
}

// Stores the gradients of a run of keys, whose first score is `gs[0]`. The rows have room for whole vectors.
ALWAYS_INLINE void store_run(__global Element *to, const float *gs, int keys_left) {
#if NARROW && RUN == 8
  if (keys_left <= 0) return;
  *(__global uint4 *)to = UINT4(narrow_pair(gs[0], gs[1]), narrow_pair(gs[4], gs[5]), narrow_pair(gs[8], gs[9]),
                                narrow_pair(gs[12], gs[13]));
#else
  UNROLLED for (int key = 0; key < RUN; key += 2) {
    if (key < keys_left) store_pair(to + key, gs[2 * key], gs[2 * key + 1]);
  }
#endif
}

// With STORES_BIAS_ROWS, the kernel for the queries stores the gradient `gs` of each score, here for the tile from
// `start`.
ALWAYS_INLINE void store_bias_tile(__global Element *result, const Sizes *g, const Work *work, int start, const float *gs) {
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int query = work->first + OWN_ROW(side), key = start + OTHER_ROW(0);
    if (query >= g->own_count || work->slice > 0) continue;
    __global Element *const row = result + (start_of(g->gbias, work->head, work->batch) + query * g->gbias.position + key);
    UNROLLED for (int past = 0; past < TILE; past += 4 * RUN) {
      store_run(row + past, gs + past / 2 + 2 * side, g->other_count - key - past);
    }
  }
}

// For the tiles that the sweep has skipped.
ALWAYS_INLINE void zero_bias_tiles(__global Element *result, const Sizes *g, const Work *work, int begin, int end) {
  float zeros[SCORES];
  UNROLLED for (uint i = 0; i < SCORES; ++i) zeros[i] = 0;
  ROLLED for (int start = begin; start < end; start += TILE) store_bias_tile(result, g, work, start, zeros);
}

// With SUMS_BIAS_ROWS, the queries share the bias, and the kernel for the keys sums its gradient over them. This stores
// and resets the `sums` of the head `begin`, and gives 0 to the later heads before `end`, which the sweep has skipped.
ALWAYS_INLINE void store_bias_sums(__global Element *result, const Sizes *g, const Work *work, uint begin, uint end,
                                   float *sums, __local float *scratch) {
  if (begin >= end) return;
  combine_rows(sums, false, scratch);
  ROLLED for (uint head = begin; head < end; ++head) {
    UNROLLED for (uint side = 0; side < 2; ++side) {
      const int key = work->first + OWN_ROW(side);
      if (key < g->own_count && work->slice == 0 && LANE % 4 == 0) {
        result[start_of(g->gbias, head, work->batch) + key] = BITS_OF(sums[side]);
      }
      sums[side] = 0;
    }
  }
}
