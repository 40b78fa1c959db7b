// The dropout of attention weights, as plan/attention_dropout.h defines it. A few work-items draw the numbers of the
// rows into local memory, where all can read them after the next barrier.

// Where the numbers of a head's queries or keys start in the draw.
ALWAYS_INLINE uint run_of_numbers(const Sizes *g, const Work *work, bool of_keys) {
  const uint queries = (count_of_queries(g) + 3) / 4 * 4, keys = (count_of_keys(g) + 3) / 4 * 4;
  if (!of_keys) return queries * (work->head + g->heads * work->batch);
  return queries * g->heads * g->batch + keys * (work->key_head + g->key_heads * work->batch);
}

ALWAYS_INLINE uint dropout_number(float drawn) { return (convert_uint(drawn * 16777216.0f) - 1) | 1; }

// One warp does the work, so callers let the warps take turns. `first` is a multiple of 4.
ALWAYS_INLINE void draw_numbers(__local uint *numbers, uint count, uint first, uint turn, const Sizes *g) {
  if (WARP != turn % (ITEMS / 32) || LANE >= count / 4) return;
  const float4 x = draw4(first / 4 + LANE, g->draw[0], g->draw[1], g->draw[2], g->draw[3]);
  ((__local uint4 *)numbers)[LANE] = UINT4(dropout_number(x.x), dropout_number(x.y), dropout_number(x.z), dropout_number(x.w));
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
