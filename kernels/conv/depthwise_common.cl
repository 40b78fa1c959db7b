// What the kernels for depthwise convolutions of channels-last images share. A work-item takes VECTOR neighbouring
// channels and a tile of RUN_X by RUN_Y outputs, and loads each input that they need once.
//
// Along an axis, a tile's outputs lie GAP apart, so that even with a dilation they share their inputs. Those lie STEP
// apart, and tap t of the tile's output o reads the tile's input o * HOP + t.
//
// The host defines ITEMS, LIMITS_REGISTERS, HAS_FMA, IS_GRADIENT, VECTOR, A_TYPE and B_TYPE, and for each axis TAPS,
// STRIDE, STEP, RUN, GAP and HOP.

#define TYPE_F32 0
#define TYPE_BF16 1
#define TYPE_F16 2
#define SPAN_X ((RUN_X - 1) * HOP_X + TAPS_X)
#define SPAN_Y ((RUN_Y - 1) * HOP_Y + TAPS_Y)
#define FOR(i, count) _Pragma("unroll") for (uint i = 0; i < (count); ++i)

// These three mirror the structures in statements.h and depthwise_launch.h.
STRUCT(Divisor) {
  uint value, multiplier, shift;
};

STRUCT(Side) {
  uint input, output, origin;
  Divisor runs;
};

STRUCT(Sizes) {
  uint a_start, b_start, tiles, parts;
  Divisor vectors, blocks;
  Side x, y;
};

STRUCT(Channels) {
  float at[VECTOR] __attribute__((aligned(4 * VECTOR)));
};

// Channels as they lie in memory.
STRUCT(Words) {
  uint at[4];
};

// Divides `rest`, and returns the remainder.
ALWAYS_INLINE uint split_off(uint *rest, Divisor d) {
  const uint whole = *rest;
  *rest = d.value == 1 ? whole : quotient(whole, d.multiplier, d.shift);
  return whole - *rest * d.value;
}

#define VECTOR_BYTES(type) (VECTOR * (type == TYPE_F32 ? 4 : 2))

// The address counts vectors.
ALWAYS_INLINE Words load_words(__global const void *buffer, uint type, uint address) {
  Words words = {{0, 0, 0, 0}};
  if (VECTOR_BYTES(type) == 16) {
    const uint4 four = LOAD_WORDS4(buffer, address);
    words.at[0] = four.x, words.at[1] = four.y, words.at[2] = four.z, words.at[3] = four.w;
  } else if (VECTOR_BYTES(type) == 8) {
    const uint2 two = LOAD_WORDS2(buffer, address);
    words.at[0] = two.x, words.at[1] = two.y;
  } else {
    words.at[0] = VECTOR_BYTES(type) == 4 ? LOAD_WORDS1(buffer, address) : LOAD_BITS16(buffer, address);
  }
  return words;
}

ALWAYS_INLINE Channels widen_words(Words words, uint type, bool exists) {
  FOR(i, 4) words.at[i] = exists ? words.at[i] : 0;
  Channels wide;
  FOR(c, VECTOR) {
    const uint bits = words.at[c / 2] >> c % 2 * 16;
    wide.at[c] = type == TYPE_F32 ? as_float(words.at[c]) : type == TYPE_BF16 ? widen_BF16(bits) : widen_F16(bits);
  }
  return wide;
}

// The load has no condition, so that it can be in flight with all others.
ALWAYS_INLINE Channels read_channels(__global const float *buffer, uint type, uint address, bool exists) {
  return widen_words(load_words(buffer, type, address), type, exists);
}

ALWAYS_INLINE void add_products(Channels *sum, Channels x, Channels y, bool counts) {
  FOR(c, VECTOR) {
    const float more = HAS_FMA ? fma(x.at[c], y.at[c], sum->at[c]) : x.at[c] * y.at[c] + sum->at[c];
    sum->at[c] = counts ? more : sum->at[c];
  }
}

#if VECTOR == 4
#define LOADED Loaded4
#define LOAD_EPILOGUE(address, loaded) load4((address) * 4, &loaded, BUFFER_ARGUMENTS, args)
#define FINISH_EPILOGUE(address, sum, loaded) \
  finish4((address) * 4, FLOAT4(sum.at[0], sum.at[1], sum.at[2], sum.at[3]), &loaded, BUFFER_ARGUMENTS, args)
#else
#define LOADED Loaded1
#define LOAD_EPILOGUE(address, loaded) load1(address, &loaded, BUFFER_ARGUMENTS, args)
#define FINISH_EPILOGUE(address, sum, loaded) finish1(address, sum.at[0], &loaded, BUFFER_ARGUMENTS, args)
#endif

// A tile's first output and first input. Coordinates before the image wrap around, and so count as beyond it.
STRUCT(Place) {
  uint image, output_x, output_y, input_x, input_y;
};

ALWAYS_INLINE Place place_of_tile(const Sizes *s, uint tile) {
  const uint x = split_off(&tile, s->x.runs), y = split_off(&tile, s->y.runs);
  Place p;
  p.image = tile;
  p.output_x = x / GAP_X * GAP_X * RUN_X + x % GAP_X;
  p.output_y = y / GAP_Y * GAP_Y * RUN_Y + y % GAP_Y;
  p.input_x = s->x.origin + p.output_x * STRIDE_X;
  p.input_y = s->y.origin + p.output_y * STRIDE_Y;
  return p;
}

// Whether a pixel of the tile exists, and its address or else that of another.
#define HAS(side, i, j) BOTH(p.side##_x + (i) < s.x.side, p.side##_y + (j) < s.y.side)
#define AT(side, i, j)                                              \
  (vector + s.vectors.value * min(p.side##_x + (i), s.x.side - 1) + \
   s.vectors.value * s.x.side * (min(p.side##_y + (j), s.y.side - 1) + s.y.side * p.image))
#define HAS_OUTPUT(i, j) HAS(output, (i) * GAP_X, (j) * GAP_Y)
#define OUTPUT_AT(i, j) AT(output, (i) * GAP_X, (j) * GAP_Y)
#define HAS_INPUT(i, j) HAS(input, (i) * STEP_X, (j) * STEP_Y)
#define INPUT_AT(i, j) AT(input, (i) * STEP_X, (j) * STEP_Y)
#define TAP_AT(i, j) (vector + s.vectors.value * ((i) + (j) * TAPS_X))

// On NVIDIA the attribute would override the limit on registers.
#if LIMITS_REGISTERS
#define GROUP_ATTRIBUTE
#else
#define GROUP_ATTRIBUTE __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#endif
