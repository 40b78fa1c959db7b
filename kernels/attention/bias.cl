// Reads the bias of the scores, and stores its gradient.

// Loads the bias of this work-item's scores in the current tile.
ALWAYS_INLINE void load_bias(float *added, const Sizes *g, const Work *work, __global const float *bias) {
  const int first_key = pair_of(work, 0).key;
  const uint start = start_of(g->bias, work->head, work->batch) + (BIAS_BY_KEY ? first_key : 0);
  UNROLLED for (uint i = 0; i < SCORES; ++i) {
    const Pair pair = pair_of(work, i);
    const bool exists = (!BIAS_BY_KEY || pair.key < count_of_keys(g)) & (!BIAS_BY_QUERY || pair.query < count_of_queries(g));
    __global const float *const row = bias + (start + (BIAS_BY_QUERY ? pair.query * g->bias.position : 0));
    const uint column = !BIAS_BY_KEY ? 0 : PART == KEY_GRADIENT ? SIDE(i) * 8 : i / 4 * 8;
    if (PART == KEY_GRADIENT || !BIAS_BY_KEY) {
      added[i] = exists ? row[column] : 0;
    } else if (i % 2 == 0) {
      const float2 two = exists ? *(__global const float2 *)(row + column) : FLOAT2(0, 0);
      added[i] = two.x;
      added[i + 1] = two.y;
    }
  }
}

// With STORES_BIAS_ROWS, the kernel for the queries stores the gradient `gs` of each score, here for the tile from
// `start`.
ALWAYS_INLINE void store_bias_tile(__global Element *result, const Sizes *g, const Work *work, int start, const float *gs) {
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int query = work->first + OWN_ROW(side), key = start + COLUMN(0);
    if (query >= g->own_count || work->slice > 0) continue;
    __global Element *const row = result + (start_of(g->gbias, work->head, work->batch) + query * g->gbias.position + key);
    UNROLLED for (uint i = 2 * side; i < SCORES; i += 4) {
      if (key + (int)i / 4 * 8 < g->other_count) store_pair(row + i / 4 * 8, gs[i], gs[i + 1]);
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
                                   float *sums) {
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
