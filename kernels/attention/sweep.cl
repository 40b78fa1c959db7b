// Which rows a group owns, and which tiles of the other side it sweeps.

// With KEY_GRADIENT, the sweep goes through the heads of the queries that share the group's keys.
typedef struct {
  uint key_head, batch, slice, part;
  int first;       // Of its own rows.
  int begin, end;  // The rows of the other side that they can see.
  uint head;       // Of the current tile,
  int start;       // and its first row.
  ulong seen;      // A bit for each row of the tile that some own row sees.
  uint own_shown;  // If the mask differs along the own side: the work-item's scores that it shows, in any tile of the head.
  int first_drawn;  // For dropout: the first of the keys whose numbers have been drawn,
  uint drawn_half;  // and the half of the buffer that holds them.
} Work;

// Tiles start at multiples of this, where whole words of a mask, or whole vectors of other numbers, do.
#define TILE_ALIGNMENT (MASK_ON == PAIRS || STORES_BIAS_ROWS ? TILE : HAS_BIAS || DROPS ? 4 : 1)

ALWAYS_INLINE int aligned_start(int row) { return row & -TILE_ALIGNMENT; }

// Where the packed sequence that holds an own row begins, or with `which` = 1 ends.
ALWAYS_INLINE int sequence_bound(const Sizes *g, const Work *work, __global const float *packing, int row, uint which) {
  return decode_index(packing[start_of(g->packing, 0, work->batch) + min(row, g->own_count - 1) * 2 + which]);
}

// This and `start_sweep` are apart since the first may run before earlier kernels have ended.
ALWAYS_INLINE Work work_of_group(const Sizes *g) {
  const uint heads = PART == KEY_GRADIENT ? g->heads / g->sharers : g->heads, layers = heads * g->batch;
  const uint index = get_group_id(0) / SLICES / g->parts;
  const uint layer = g->blocks_are_inner ? index / g->blocks : index % layers;
  const uint block = g->blocks_are_inner ? index % g->blocks : index / layers;
  Work work;
  work.slice = get_group_id(0) % SLICES;
  work.part = get_group_id(0) / SLICES % g->parts;
  // Samples usually share a bias, so they should read it at the same time.
  work.batch = BIAS_BY_QUERY ? layer % g->batch : layer / heads;
  work.head = (BIAS_BY_QUERY ? layer / g->batch : layer % heads) * (PART == KEY_GRADIENT ? g->sharers : 1);
  work.key_head = work.head / g->sharers;
  // Under a causal mask, the longest sweeps start first.
  work.first = (PART == KEY_GRADIENT ? block : g->blocks - 1 - block) * ROWS;
  return work;
}

ALWAYS_INLINE void start_sweep(const Sizes *g, Work *work, __global const float *packing) {
  const int last = min(work->first + ROWS, g->own_count) - 1;
  work->begin = max(work->first + g->low, IS_PACKED ? sequence_bound(g, work, packing, work->first, 0) : 0);
  work->end = min(last + g->high + 1, IS_PACKED ? sequence_bound(g, work, packing, last, 1) : g->other_count);
  if (IS_SPLIT) {
    const int start = aligned_start(work->begin);
    const int length = (max(work->end - start - 1, 0) / TILE / (int)g->parts + 1) * TILE;
    work->begin = max(work->begin, start + (int)work->part * length);
    work->end = min(work->end, start + ((int)work->part + 1) * length);
  }
  if (work->end <= work->begin) work->begin = work->end = 0;
  work->start = aligned_start(work->begin);
}

ALWAYS_INLINE uint end_of_heads(const Sizes *g, const Work *work) { return (work->key_head + 1) * g->sharers; }

ALWAYS_INLINE bool has_tile(const Sizes *g, const Work *work) {
  return (work->start < work->end) & (PART != KEY_GRADIENT || work->head < end_of_heads(g, work));
}

ALWAYS_INLINE void step_on(Work *work) {
  work->start += TILE;
  if (PART != KEY_GRADIENT || work->start < work->end) return;
  work->start = aligned_start(work->begin);
  ++work->head;
}

typedef struct {
  int query, key;
} Pair;

// The pair of this work-item's score i in the current tile.
ALWAYS_INLINE Pair pair_of(const Work *work, uint i) {
  const int own = work->first + OWN_ROW(SIDE(i)), other = work->start + OTHER_ROW(i);
  Pair pair;
  pair.query = PART == KEY_GRADIENT ? other : own;
  pair.key = PART == KEY_GRADIENT ? own : other;
  return pair;
}

ALWAYS_INLINE int count_of_queries(const Sizes *g) { return PART == KEY_GRADIENT ? g->other_count : g->own_count; }
ALWAYS_INLINE int count_of_keys(const Sizes *g) { return PART == KEY_GRADIENT ? g->own_count : g->other_count; }

ALWAYS_INLINE uint query_number(const Sizes *g, const Work *work, int query) {
  return query + count_of_queries(g) * (work->head + g->heads * work->batch);
}
