// A depthwise convolution of channels-last images, or the gradient of its kernels. A work-item takes VECTOR neighbouring
// channels and a tile of RUN_X by RUN_Y outputs, and loads each input that they need once.
//
// Along an axis, a tile's outputs lie GAP apart, so that even with a dilation they share their inputs. Those lie STEP
// apart, and tap t of the tile's output o reads the tile's input o * HOP + t.
//
// For the gradient, a work-item sums over every `parts`-th tile, and takes one of BANDS bands of TAPS_Y rows of taps.
// Its tiles never cross the last row of outputs.
//
// The host defines ITEMS, LIMITS_REGISTERS, HAS_FMA, IS_GRADIENT, HAS_FEW_TAPS, VECTOR, BANDS, A_TYPE and B_TYPE, and
// for each axis TAPS, STRIDE, STEP, RUN, GAP and HOP.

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
  Divisor vectors;
  Side x, y;
};

STRUCT(Channels) {
  float at[VECTOR];
};

// Divides `rest`, and returns the remainder.
ALWAYS_INLINE uint split_off(uint *rest, Divisor d) {
  const uint whole = *rest;
  *rest = d.value == 1 ? whole : quotient(whole, d.multiplier, d.shift);
  return whole - *rest * d.value;
}

// The address counts vectors. The load has no condition, so that it can be in flight with all others.
ALWAYS_INLINE Channels read_channels(__global const float *buffer, uint type, uint address, bool exists) {
  uint words[4] = {0, 0, 0, 0};
  if (VECTOR == 1) {
    words[0] = type == TYPE_F32 ? LOAD_WORDS1(buffer, address) : LOAD_BITS16(buffer, address);
  } else if (type == TYPE_F32) {
    const uint4 four = LOAD_WORDS4(buffer, address);
    words[0] = four.x, words[1] = four.y, words[2] = four.z, words[3] = four.w;
  } else {
    const uint2 two = LOAD_WORDS2(buffer, address);
    words[0] = two.x, words[1] = two.y;
  }
  FOR(i, 4) words[i] = exists ? words[i] : 0;
  Channels read;
  FOR(c, VECTOR) {
    const uint bits = words[c / 2] >> c % 2 * 16;
    read.at[c] = type == TYPE_F32 ? as_float(words[c]) : type == TYPE_BF16 ? widen_BF16(bits) : widen_F16(bits);
  }
  return read;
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

ALWAYS_INLINE Place place_of_tile(const Sizes *s, uint tile, uint band) {
  const uint x = split_off(&tile, s->x.runs), y = split_off(&tile, s->y.runs);
  Place p;
  p.image = tile;
  p.output_x = x / GAP_X * GAP_X * RUN_X + x % GAP_X;
  p.output_y = y / GAP_Y * GAP_Y * RUN_Y + y % GAP_Y;
  p.input_x = s->x.origin + p.output_x * STRIDE_X;
  p.input_y = s->y.origin + p.output_y * STRIDE_Y + band * TAPS_Y * STEP_Y;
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

// Many rows of taps are taken in turn, or their loads would not fit the registers.
#if HAS_FEW_TAPS || IS_GRADIENT
#define FOR_EACH_ROW FOR(row, SPAN_Y)
#else
#define FOR_EACH_ROW _Pragma("unroll 1") for (uint row = 0; row < SPAN_Y; ++row)
#endif

// Runs a statement for each output (i, j) of the tile and each tap (u, v), with what that reads in `input`.
#define FOR_EACH_PRODUCT(statement)                                                                       \
  FOR_EACH_ROW {                                                                                          \
    Channels inputs[SPAN_X];                                                                              \
    FOR(i, SPAN_X) inputs[i] = read_channels(a, A_TYPE, s.a_start + INPUT_AT(i, row), HAS_INPUT(i, row)); \
    FOR(j, RUN_Y) FOR(u, TAPS_X) FOR(i, RUN_X) {                                                          \
      const uint v = row - j * HOP_Y;                                                                     \
      const Channels input = inputs[i * HOP_X + u];                                                       \
      if (v < TAPS_Y) statement;                                                                          \
    }                                                                                                     \
  }

// On NVIDIA the attribute would override the limit on registers.
#if LIMITS_REGISTERS
#define GROUP_ATTRIBUTE
#else
#define GROUP_ATTRIBUTE __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#endif

__kernel GROUP_ATTRIBUTE void depthwise(__global const float *a, __global const float *b, Sizes s, EPILOGUE_PARAMETERS) {
  SHARE_BUFFERS
  uint rest = get_group_id(0) * ITEMS + get_local_id(0);
  const uint vector = split_off(&rest, s.vectors), band = rest % BANDS, part = rest / BANDS;
  FOLLOW_EARLIER_KERNELS
  if (part >= s.parts) return;
  Channels outputs[RUN_Y][RUN_X];
#if IS_GRADIENT
  Channels taps[TAPS_Y][TAPS_X];
  FOR(v, TAPS_Y) FOR(u, TAPS_X) FOR(c, VECTOR) taps[v][u].at[c] = 0.0f;
  for (uint tile = part; tile < s.tiles; tile += s.parts) {
    const Place p = place_of_tile(&s, tile, band);
    FOR(j, RUN_Y) FOR(i, RUN_X) outputs[j][i] = read_channels(b, B_TYPE, s.b_start + OUTPUT_AT(i, j), true);
    // A zero in the place of a missing output would make NaN of an infinite input.
    FOR_EACH_PRODUCT(add_products(&taps[v][u], input, outputs[j][i], HAS(output, i * GAP_X, 0)))
  }
  FOR(v, TAPS_Y) FOR(u, TAPS_X) {
    LOADED loaded;
    LOAD_EPILOGUE(TAP_AT(u, rest * TAPS_Y + v), loaded);
    FINISH_EPILOGUE(TAP_AT(u, rest * TAPS_Y + v), taps[v][u], loaded);
  }
#else
  const Place p = place_of_tile(&s, part, 0);
  FOR(j, RUN_Y) FOR(i, RUN_X) FOR(c, VECTOR) outputs[j][i].at[c] = 0.0f;
  FOR_EACH_PRODUCT(add_products(&outputs[j][i], input, read_channels(b, B_TYPE, s.b_start + TAP_AT(u, v), true), true))
  FOR(j, RUN_Y) {
    LOADED loaded[RUN_X];
    FOR(i, RUN_X) if (HAS_OUTPUT(i, j)) LOAD_EPILOGUE(OUTPUT_AT(i, j), loaded[i]);
    FOR(i, RUN_X) if (HAS_OUTPUT(i, j)) FINISH_EPILOGUE(OUTPUT_AT(i, j), outputs[j][i], loaded[i]);
  }
#endif
}
