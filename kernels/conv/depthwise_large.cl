// A depthwise convolution with many taps, or the gradient of its kernels. Arithmetic bounds it, so the aim is to issue
// few instructions other than multiplications. It follows depthwise_common.cl.
//
// A work-group takes a BLOCK of vectors of channels, and as many neighbouring tiles as it has SLOTS, which find each
// other's inputs in the cache. It stays for every `parts`-th such set of tiles.
//
// The host also defines BLOCK, BANDS and the number of VECTORS in a pixel, which turns the addresses along a row into
// constant offsets. For each axis it says what lies within the image in every tile, and so needs no test: the first
// SURE_OUTPUTS outputs, and the inputs from SURE_FROM up to SURE_TO.

#define SLOTS (ITEMS / BLOCK)
#define HAS_ROW(j) ((int)(j) < SURE_OUTPUTS_Y || p.output_y + (j) * GAP_Y < s.y.output)
#define HAS_COLUMN(i) ((int)(i) < SURE_OUTPUTS_X || p.output_x + (i) * GAP_X < s.x.output)
#define ROW_OF_OUTPUTS(j) \
  (vector + VECTORS * (p.output_x + s.x.output * (p.output_y + (j) * GAP_Y + s.y.output * p.image)))

// The address counts vectors, and may lie before the buffer.
ALWAYS_INLINE __global const uchar *place_in(__global const float *buffer, uint type, long address) {
  return (__global const uchar *)buffer + address * VECTOR_BYTES(type);
}

// Unlike `read_channels`, this needs no address for what does not exist.
ALWAYS_INLINE Channels read_if(bool exists, __global const uchar *first, uint type, uint offset) {
  Words words = {{0, 0, 0, 0}};
  if (exists) words = load_words(first, type, offset);
  return widen_words(words, type, true);
}

// A row of a tile's inputs, with zeros for the padding.
ALWAYS_INLINE void read_row(Channels *inputs, __global const float *a, const Sizes *s, Place p, uint vector, uint row) {
  const uint y = p.input_y + row * STEP_Y;
  const uint line = s->a_start + vector + VECTORS * s->x.input * (y + s->y.input * p.image);
  __global const uchar *const first = place_in(a, A_TYPE, line + (long)(int)p.input_x * VECTORS);
  FOR(i, SPAN_X) {
    const bool is_inside = ((int)i >= SURE_FROM_X && (int)i < SURE_TO_X) || p.input_x + i * STEP_X < s->x.input;
    inputs[i] = read_if(BOTH(is_inside, y < s->y.input), first, A_TYPE, i * STEP_X * VECTORS);
  }
}

// Declares the work-item's `lane`, `slot` and `vector`, and leaves the `rest` of the group's number.
#define FIND_PLACE_IN_GROUP                                                     \
  const uint lane = get_local_id(0) % BLOCK, slot = get_local_id(0) / BLOCK;    \
  uint rest = get_group_id(0);                                                  \
  const uint wanted_vector = split_off(&rest, s.blocks) * BLOCK + lane;         \
  const uint vector = min(wanted_vector, VECTORS - 1);

#if IS_GRADIENT
// A group takes one of BANDS bands of TAPS_Y rows of taps, and ends by adding up the sums of its slots.
__kernel GROUP_ATTRIBUTE void depthwise(__global const float *a, __global const float *b, Sizes s, EPILOGUE_PARAMETERS) {
  LOCAL Channels sums[TAPS_X][SLOTS][BLOCK];
  SHARE_BUFFERS
  FIND_PLACE_IN_GROUP
  FOLLOW_EARLIER_KERNELS
  Channels taps[TAPS_Y][TAPS_X];
  FOR(v, TAPS_Y) FOR(u, TAPS_X) FOR(c, VECTOR) taps[v][u].at[c] = 0.0f;
  for (uint tile = rest / BANDS * SLOTS + slot; tile < s.tiles; tile += s.parts * SLOTS) {
    Place p = place_of_tile(&s, tile);
    p.input_y += rest % BANDS * TAPS_Y * STEP_Y;
    Channels inputs[SPAN_X], outputs[RUN_Y][RUN_X];
    FOR(j, RUN_Y) {
      __global const uchar *const first = place_in(b, B_TYPE, s.b_start + ROW_OF_OUTPUTS(j));
      FOR(i, RUN_X) outputs[j][i] = read_if(BOTH(HAS_ROW(j), HAS_COLUMN(i)), first, B_TYPE, i * GAP_X * VECTORS);
    }
    FOR(row, SPAN_Y) {
      // Without this branch, NVIDIA's compiler overlaps the rows well. AMD's would load all of them first, and spill.
      if (!IS_NVIDIA && p.input_y + row * STEP_Y >= s.y.input) continue;
      read_row(inputs, a, &s, p, vector, row);
      FOR(j, RUN_Y) FOR(i, RUN_X) FOR(u, TAPS_X) {
        // A zero in the place of a missing output would make NaN of an infinite input.
        const bool exists = BOTH(HAS_ROW(j), HAS_COLUMN(i));
        const uint v = row - j * HOP_Y;
        if (v < TAPS_Y) add_products(&taps[v][u], inputs[i * HOP_X + u], outputs[j][i], exists);
      }
    }
  }
  FOR(v, TAPS_Y) {
    FOR(u, TAPS_X) sums[u][slot][lane] = taps[v][u];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint u = slot; u < TAPS_X && vector == wanted_vector; u += SLOTS) {
      FOR(c, VECTOR) {
        float sum = 0.0f;
        FOR(other, SLOTS) sum += sums[u][other][lane].at[c];
        const uint position = TAP_AT(u, rest * TAPS_Y + v) * VECTOR + c;
        Loaded1 loaded;
        load1(position, &loaded, BUFFER_ARGUMENTS, args);
        finish1(position, sum, &loaded, BUFFER_ARGUMENTS, args);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
#else
// How many of the coordinates `first`, `first + step`, ... are below `limit`, if `first` may be negative.
ALWAYS_INLINE uint count_below(uint first, uint step, uint limit) {
  return (int)(limit - first) > 0 ? (limit - first + step - 1) / step : 0;
}

// The block's taps lie in local memory, already widened. A tile has one row, or two with a HOP_Y of 1. A row of inputs
// then serves the second with one row of taps, and the first with the next.
__kernel GROUP_ATTRIBUTE void depthwise(__global const float *a, __global const float *b, Sizes s, EPILOGUE_PARAMETERS) {
  LOCAL Channels taps[TAPS_Y * TAPS_X * BLOCK];
  SHARE_BUFFERS
  FIND_PLACE_IN_GROUP
  FOLLOW_EARLIER_KERNELS
  _Pragma("unroll 8") for (uint first = 0; first < TAPS_Y * TAPS_X; first += SLOTS) {
    const uint tap = min(first + slot, TAPS_Y * TAPS_X - 1);
    const Channels weights = read_channels(b, B_TYPE, s.b_start + vector + VECTORS * tap, true);
    if (tap == first + slot) taps[tap * BLOCK + lane] = weights;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (vector != wanted_vector) return;

  for (uint tile = rest * SLOTS + slot; tile < s.tiles; tile += s.parts * SLOTS) {
    const Place p = place_of_tile(&s, tile);
    // Rows of taps that would read only padding are skipped.
    const uint rows_above = count_below(p.input_y, STEP_Y, 0);
    const uint first_v = min(rows_above - min(rows_above, RUN_Y - 1), TAPS_Y);
    const uint end_v = min(count_below(p.input_y, STEP_Y, s.y.input), TAPS_Y);
    Channels inputs[SPAN_X], outputs[RUN_Y][RUN_X];
    FOR(j, RUN_Y) FOR(i, RUN_X) FOR(c, VECTOR) outputs[j][i].at[c] = 0.0f;
    if (RUN_Y > 1) read_row(inputs, a, &s, p, vector, first_v);
    __local const Channels *weights = taps + first_v * TAPS_X * BLOCK + lane;
    _Pragma("unroll 1") for (uint v = first_v; v < end_v; ++v, weights += TAPS_X * BLOCK) {
      FOR(j, RUN_Y) {
        if (j == RUN_Y - 1) read_row(inputs, a, &s, p, vector, v + j);
        FOR(u, TAPS_X) FOR(i, RUN_X) add_products(&outputs[j][i], inputs[i * HOP_X + u], weights[u * BLOCK], true);
      }
    }
    FOR(j, RUN_Y) {
      if (!HAS_ROW(j)) break;
      LOADED others[RUN_X];
      const uint first = ROW_OF_OUTPUTS(j);
      FOR(i, RUN_X) if (HAS_COLUMN(i)) LOAD_EPILOGUE(first + i * GAP_X * VECTORS, others[i]);
      FOR(i, RUN_X) if (HAS_COLUMN(i)) FINISH_EPILOGUE(first + i * GAP_X * VECTORS, outputs[j][i], others[i]);
    }
  }
}
#endif
