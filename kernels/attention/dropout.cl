// The dropout of attention weights, as plan/attention_dropout.h defines it. The numbers of the rows are drawn into local
// memory, where all work-items can read them after the next barrier. Those of the own rows come first. Where the tiles
// are keys, two halves follow, so that one can be drawn while the other is read.

#define DRAWN_KEYS (4 * ITEMS)
#define DROPOUT_NUMBERS (!DROPS ? 0 : PART == KEY_GRADIENT ? ROWS : ROWS + 2 * DRAWN_KEYS)

// Where the numbers of a head's queries or keys start in the draw.
ALWAYS_INLINE uint run_of_numbers(const Sizes *g, const Work *work, bool of_keys) {
  const uint queries = (count_of_queries(g) + 3) / 4 * 4, keys = (count_of_keys(g) + 3) / 4 * 4;
  if (!of_keys) return queries * (work->head + g->heads * work->batch);
  return queries * g->heads * g->batch + keys * (work->key_head + g->key_heads * work->batch);
}

ALWAYS_INLINE uint dropout_number(float drawn) { return (convert_uint(drawn * 16777216.0f) - 1) | 1; }

// Each work-item with an `item` below `count` / 4 draws four numbers. `first` is a multiple of 4.
ALWAYS_INLINE void draw_numbers(__local uint *numbers, uint first, int count, int item, const Sizes *g) {
  if (4 * item >= count) return;
  const float4 x = draw4(first / 4 + item, g->draw[0], g->draw[1], g->draw[2], g->draw[3]);
  ((__local uint4 *)numbers)[item] =
      UINT4(dropout_number(x.x), dropout_number(x.y), dropout_number(x.z), dropout_number(x.w));
}

// The last work-items do this, since a short sweep leaves them without keys to draw.
ALWAYS_INLINE void draw_own_numbers(__local uint *numbers, const Sizes *g, Work *work) {
  draw_numbers(numbers, run_of_numbers(g, work, PART == KEY_GRADIENT) + work->first, ROWS, ITEMS - 1 - get_local_id(0), g);
  work->first_drawn = -DRAWN_KEYS;
  work->drawn_half = 0;
}

// Draws for the current tile and several after it, unless that has been done. A draw is a long chain of instructions,
// for which a tile of its own would have to wait.
ALWAYS_INLINE void draw_tile_numbers(__local uint *numbers, const Sizes *g, Work *work) {
  if (!DROPS || PART == KEY_GRADIENT || work->start + TILE <= work->first_drawn + DRAWN_KEYS) return;
  work->first_drawn = work->start;
  work->drawn_half ^= 1;
  draw_numbers(numbers + ROWS + work->drawn_half * DRAWN_KEYS, run_of_numbers(g, work, true) + work->start,
               work->end - work->start, get_local_id(0), g);
}

ALWAYS_INLINE __local const uint *numbers_of_tile(__local const uint *numbers, const Work *work) {
  return numbers + ROWS + work->drawn_half * DRAWN_KEYS + (work->start - work->first_drawn);
}

// A query's number reaches the kernel for the keys among its statistics. The bits above its 24 make it a normal float,
// and change no product modulo 2^24.
ALWAYS_INLINE float number_as_float(uint number) { return as_float(number | 0x3f000000u); }

// The shift leaves the product modulo 2^24 at the top of the word.
ALWAYS_INLINE bool is_kept(uint own_number, uint other_number, const Sizes *g) {
  return !DROPS || (own_number << 8) * other_number < g->shifted_dropout_limit;
}

// What the weights that are kept are multiplied by.
#define DROPOUT_FACTOR (DROPS ? g->dropout_factor : 1.0f)
