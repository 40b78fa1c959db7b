// From products to weights: which pairs of a query and a key meet, their bias, and their dropout. Scores are kept in
// units of log 2.

#define LOG2_E 1.44269504f
#define LOWEST -3.402823466e38f

// What a group works on. With KEY_GRADIENT, `head` goes through the heads of the queries that share its keys.
typedef struct {
  uint head, key_head, batch, slice, part;
  int first;       // Of its own rows.
  int begin, end;  // Of the other side.
} Work;

ALWAYS_INLINE Work work_of_group(const Sizes *g) {
  const uint heads = PART == KEY_GRADIENT ? g->heads / g->sharers : g->heads, layers = heads * g->batch;
  const uint index = get_group_id(0) / SLICES / g->parts;
  const uint layer = g->blocks_are_inner ? index / g->blocks : index % layers;
  const uint block = g->blocks_are_inner ? index % g->blocks : index / layers;
  Work work;
  work.slice = get_group_id(0) % SLICES;
  work.part = get_group_id(0) / SLICES % g->parts;
  work.batch = layer / heads;
  work.head = layer % heads * (PART == KEY_GRADIENT ? g->sharers : 1);
  work.key_head = work.head / g->sharers;
  // Under a causal mask, the longest sweeps start first.
  work.first = (PART == KEY_GRADIENT ? block : g->blocks - 1 - block) * ROWS;
  const int last = min(work.first + ROWS, g->own_count) - 1;
  work.begin = STORES_BIAS_GRADIENT ? 0 : max(work.first + g->low, 0);
  work.end = STORES_BIAS_GRADIENT ? g->other_count : min(last + g->high + 1, g->other_count);
  if (IS_SPLIT) {
    const int length = ((work.end - work.begin - 1) / TILE / g->parts + 1) * TILE;
    work.begin += work.part * length;
    work.end = min(work.end, work.begin + length);
  }
  return work;
}

typedef struct {
  int query, key;
} Pair;

// The pair of this work-item's score i, in the tile from `start`.
ALWAYS_INLINE Pair pair_of(const Work *work, int start, uint i) {
  const int own = work->first + OWN_ROW(SIDE(i)), other = start + COLUMN(i);
  Pair pair;
  pair.query = PART == KEY_GRADIENT ? other : own;
  pair.key = PART == KEY_GRADIENT ? own : other;
  return pair;
}

ALWAYS_INLINE uint address_of(Array array, const Work *work, Pair pair) {
  return start_of(array, work->head, work->batch) + pair.query * array.position + pair.key * array.key;
}

// Whether the rows from `team` on, which a tensor core takes together, see none of the tile. The next function tells
// whether they see all of it.
ALWAYS_INLINE bool meets_none(const Sizes *g, int team, int start) {
  return (start + TILE <= team + g->low) | (start >= team + TEAM_ROWS + g->high) | (team >= g->own_count);
}

ALWAYS_INLINE bool meets_all(const Sizes *g, const Work *work, int team, int start) {
  return (start >= team + TEAM_ROWS - 1 + g->low) & (start + TILE - 1 <= team + g->high) & (start + TILE <= work->end);
}

// Scales the products `s`, adds the bias, and gives the hidden pairs -infinity, and 0 in `also`.
ALWAYS_INLINE void finish_scores(float *s, float *also, const Sizes *g, const Work *work, int team, int start,
                                 __global const float *mask, __global const float *bias) {
  UNROLLED for (uint i = 0; i < SCORES; ++i) s[i] *= g->scale * LOG2_E;
  if (!HAS_MASK && !HAS_BIAS && meets_all(g, work, team, start)) return;
  UNROLLED for (uint i = 0; i < SCORES; ++i) {
    const int own = work->first + OWN_ROW(SIDE(i)), other = start + COLUMN(i);
    bool meets = (other >= own + g->low) & (other <= min(own + g->high, work->end - 1));
    if (HAS_MASK || HAS_BIAS) meets &= own < g->own_count;
    if (HAS_MASK && meets) meets = mask[address_of(g->mask, work, pair_of(work, start, i))] != 0;
    // A bias may be the lowest float, which hides a key only beside others.
    if (HAS_BIAS && meets) {
      const float added = bias[address_of(g->bias, work, pair_of(work, start, i))];
      s[i] += (added > -INFINITY && added < LOWEST / 2 ? LOWEST / 2 : added) * LOG2_E;
    }
    s[i] = meets ? s[i] : -INFINITY;
    if (PART != FORWARD) also[i] = meets ? also[i] : 0;
  }
}

// The factor on a weight. Each DRAWN_QUERIES queries have a draw of their own, over the keys that they can see.
ALWAYS_INLINE float dropout_factor(const Sizes *g, const Work *work, Pair pair) {
  if (!DROPS) return 1;
  const bool owns_keys = PART == KEY_GRADIENT;
  const int queries = owns_keys ? g->other_count : g->own_count, keys = owns_keys ? g->own_count : g->other_count;
  const int block = pair.query / DRAWN_QUERIES, first = block * DRAWN_QUERIES, count = min(DRAWN_QUERIES, queries - first);
  const int begin = max(first + (owns_keys ? -g->high : g->low), 0);
  const int end = min(first + count + (owns_keys ? -g->low : g->high), keys);
  const uint row = pair.query - first + count * (work->head + g->heads * work->batch), request = g->draw[2] + block;
  const float drawn = draw1(pair.key - begin + (end - begin) * row, g->draw[0], g->draw[1], request,
                            g->draw[3] + (request < g->draw[2]));
  return drawn <= g->keep ? 1 / g->keep : 0;
}

// The statistics that the gradient needs of a query: its maximum score, and the reciprocal of its sum of exponentials.
// For 16-bit types, the first holds the log-sum-exp and the second is 1.
ALWAYS_INLINE float2 moments_of(float top, float sum) {
  return NARROW ? FLOAT2(top + log2(fmax(sum, 1.0f)), 1) : FLOAT2(top, 1 / fmax(sum, 1.0f));
}

ALWAYS_INLINE float weight_of(float x, float top, float share) { return power_of_two(x - top) * (NARROW ? 1 : share); }

ALWAYS_INLINE uint query_number(const Sizes *g, const Work *work, int query) {
  return query + (PART == KEY_GRADIENT ? g->other_count : g->own_count) * (work->head + g->heads * work->batch);
}
