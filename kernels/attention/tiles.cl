// What attention's kernels share: their sizes, and their tiles in local memory.
//
// A group owns ROWS queries, or for their gradient ROWS keys, and sweeps the other side in tiles of TILE. Each 32
// work-items hold 16 rows of every result, as a tensor core does: element i of a work-item lies in its row SIDE(i) and
// at COLUMN(i). attention/fma.cl, attention/mma.cl and attention/wgmma.cl each supply two products in that layout:
//
//   score(s, own, tile, width)             sets s to the own rows times the tile's rows
//   accumulate(sums, p, tile, columns)     adds the weights p times the tile, whose columns then lie at RESULT_COLUMN(i)
//
// and AWAIT(results, count), which must come before their results are used. If IS_ASYNCHRONOUS, other work can be done
// until then.

#define FORWARD 0
#define QUERY_GRADIENT 1
#define KEY_GRADIENT 2

// What a mask differs along, which MASK_ON tells. It is 0 without a mask.
#define OWN_SIDE 1
#define OTHER_SIDE 2
#define PAIRS 3
#define HAS_MASK (MASK_ON != 0)

#define LEAST(x, y) ((x) < (y) ? (x) : (y))
#define ALL_BITS (~(ulong)0)

#define ITEMS (2 * ROWS)
#define SCORES (TILE / 2)
#define LANE (get_local_id(0) % 32)
#define WARP (get_local_id(0) % ITEMS / 32)
#define SIDE(i) ((i) / 2 % 2)
#define OWN_LINE(side) (WARP * 16 + (side) * 8 + LANE / 4)
#define COLUMN(i) ((i) / 4 * 8 + LANE % 4 * 2 + (i) % 2)

// Rows are shuffled as they are fetched, so that a work-item has two consecutive own rows, and runs of RUN consecutive
// rows of a tile. It can then read the bias of its scores, and write that bias's gradient, in vectors. In local memory,
// a line of the own side holds the row OWN_SHUFFLED(line), and a line of a tile holds the row SHUFFLED(line). Score i
// belongs to OWN_ROW(SIDE(i)) and OTHER_ROW(i).
#define OWN_SHUFFLED(line) ((line) / 16 * 16 + (line) % 8 * 2 + (line) / 8 % 2)
#define OWN_ROW(side) (WARP * 16 + LANE / 4 * 2 + (side))
#define RUN (TILE == 16 ? 4 : 8)
#define SHUFFLED(line) ((line) / (4 * RUN) * (4 * RUN) + (line) / 2 % 4 * RUN + (line) % (4 * RUN) / 8 * 2 + (line) % 2)
#define PAST_FIRST_ROW(i) SHUFFLED((i) / 4 * 8 + (i) % 2)
#define OTHER_ROW(i) (LANE % 4 * RUN + PAST_FIRST_ROW(i))

#if NARROW
#define Element ushort
#define CHUNK 8
#else
#define Element float
#define CHUNK 4
#endif
#define LINE (8 * CHUNK)

#if HAS_FMA
#define MULTIPLY_ADD(x, y, sum) fma(x, y, sum)
#else
#define MULTIPLY_ADD(x, y, sum) ((x) * (y) + (sum))
#endif

// These two mirror the structures in attention_launch.cc.
typedef struct {
  uint offset, position, head, batch, key;
} Array;

typedef struct {
  int own_count, other_count, low, high;  // Row r meets the other side from r + low to r + high.
  uint heads, key_heads, sharers, batch, blocks, blocks_are_inner, parts;
  float scale, softcap, inverse_softcap, dropout_factor;
  uint shifted_dropout_limit, draw[4];
  Array q, k, v, mask, bias, packing, y, gy, gq, gk, gv, gbias;
  uint moments, statistics;
  MaskTable table;
} Sizes;

ALWAYS_INLINE uint start_of(Array array, uint head, uint batch) {
  return array.offset + head * array.head + batch * array.batch;
}

// A tile is cut into blocks of 128 bytes of each row, and row r holds its chunk c of 16 bytes at place c ^ r % 8.
ALWAYS_INLINE uint byte_of(uint rows, uint row, uint column) {
  return (column / LINE * rows + row) * 128 + (column % LINE * (16 / CHUNK) ^ row % 8 * 16);
}

#if !HAS_PTX
#define END_COPY_BATCH()
#define AWAIT_COPIES(pending)
ALWAYS_INLINE void copy_async(__local void *to, __global const void *from, uint bytes, bool exists) {
  *(__local uint4 *)to = exists ? *(__global const uint4 *)from : UINT4(0, 0, 0, 0);
}
#endif

// Starts to copy the rows from `first` on. Those from `end` on, and the columns from `width` to `padded`, are zero. So are
// the rows whose bit in `seen` is not set, since they may hold a NaN, which a weight of 0 would not cancel.
ALWAYS_INLINE void fetch_rows(__local uchar *tile, uint rows, uint width, uint padded, __global const Element *source,
                              Array array, uint start, int first, int end, bool is_tile, ulong seen) {
  const uint place = get_local_id(0) % 8, team = get_local_id(0) % ITEMS / 8;
  UNROLLED for (uint step = 0; step < rows; step += ITEMS / 8) {
    if (step + ITEMS / 8 > rows && step + team >= rows) continue;
    const uint of_step = is_tile ? SHUFFLED(step) : OWN_SHUFFLED(step);
    const uint of_team = is_tile ? SHUFFLED(team) : OWN_SHUFFLED(team);
    const int row = first + of_step + of_team;
    const bool is_seen = (row < end) & ((seen == ALL_BITS) | ((seen >> of_team >> of_step % 64 & 1) != 0));
    __global const Element *const from = source + (start + row * array.position + place * CHUNK);
    UNROLLED for (uint column = 0; column < padded; column += LINE) {
      const bool exists = is_seen & (column + LINE <= width || column + place * CHUNK < width);
      copy_async(tile + byte_of(rows, team, place * CHUNK) + (column / LINE * rows + step) * 128, from + column, 16,
                 exists);
    }
  }
}

#if NARROW
ALWAYS_INLINE float4 widen_four(uint2 x) { return FLOAT4(WIDEN(x.x), WIDEN(x.x >> 16), WIDEN(x.y), WIDEN(x.y >> 16)); }
#define FOUR_AT(space, address) widen_four(*(space const uint2 *)(address))
#else
#define FOUR_AT(space, address) (*(space const float4 *)(address))
#endif

#if NARROW && HAS_PTX
ALWAYS_INLINE uint narrow_pair(float first, float second) {
  uint bits;
  asm("cvt.rn." TYPE_NAME "x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  return bits;
}
#elif NARROW
ALWAYS_INLINE uint narrow_pair(float first, float second) { return BITS_OF(first) | BITS_OF(second) << 16; }
#endif

ALWAYS_INLINE void store_pair(__global Element *to, float first, float second) {
#if NARROW
  *(__global uint *)to = narrow_pair(first, second);
#else
  *(__global float2 *)to = FLOAT2(first, second);
#endif
}

ALWAYS_INLINE float power_of_two(float x) {
#if HAS_PTX
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2(x);
#endif
}

// Tells the compiler that a number is the same in a whole warp.
#if HAS_PTX
ALWAYS_INLINE uint in_whole_warp(uint x) {
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(x));
  return x;
}

// A bit for each lane of the warp in which the condition holds.
ALWAYS_INLINE uint ballot(bool condition) {
  uint bits;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
               : "=r"(bits)
               : "r"((uint)condition));
  return bits;
}
#else
ALWAYS_INLINE uint in_whole_warp(uint x) { return x; }
#endif

// Leaves in the four work-items that share two rows the largest, or else the sum, of their numbers for each.
ALWAYS_INLINE void combine_rows(float *x, bool largest, __local float *scratch) {
#if HAS_PTX
  UNROLLED for (uint i = 0; i < 4; ++i) {
    const float other = from_lane_across(x[i % 2], 1 + i / 2);
    x[i % 2] = largest ? fmax(x[i % 2], other) : x[i % 2] + other;
  }
#else
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (uint side = 0; side < 2; ++side) scratch[OWN_LINE(side) * 4 + LANE % 4] = x[side];
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const float4 four = *(__local const float4 *)(scratch + OWN_LINE(side) * 4);
    x[side] = largest ? fmax(fmax(four.x, four.y), fmax(four.z, four.w)) : (four.x + four.y) + (four.z + four.w);
  }
#endif
}
