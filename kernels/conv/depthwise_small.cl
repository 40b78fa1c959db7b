// A depthwise convolution with few taps, or the gradient of its kernels. Memory bounds it, so all the loads of a tile
// are in flight together. It follows depthwise_common.cl.
//
// For the gradient, a work-item sums over every `parts`-th tile. Its tiles never cross the last row of outputs.

// Runs a statement for each output (i, j) of the tile and each tap (u, v), with what that reads in `input`.
#define FOR_EACH_PRODUCT(statement)                                                                       \
  FOR(row, SPAN_Y) {                                                                                      \
    Channels inputs[SPAN_X];                                                                              \
    FOR(i, SPAN_X) inputs[i] = read_channels(a, A_TYPE, s.a_start + INPUT_AT(i, row), HAS_INPUT(i, row)); \
    FOR(j, RUN_Y) FOR(u, TAPS_X) FOR(i, RUN_X) {                                                          \
      const uint v = row - j * HOP_Y;                                                                     \
      const Channels input = inputs[i * HOP_X + u];                                                       \
      if (v < TAPS_Y) statement;                                                                          \
    }                                                                                                     \
  }

__kernel GROUP_ATTRIBUTE void depthwise(__global const float *a, __global const float *b, Sizes s, EPILOGUE_PARAMETERS) {
  SHARE_BUFFERS
  uint rest = get_group_id(0) * ITEMS + get_local_id(0);
  const uint vector = split_off(&rest, s.vectors), part = rest;
  FOLLOW_EARLIER_KERNELS
  if (part >= s.parts) return;
  Channels outputs[RUN_Y][RUN_X];
#if IS_GRADIENT
  Channels taps[TAPS_Y][TAPS_X];
  FOR(v, TAPS_Y) FOR(u, TAPS_X) FOR(c, VECTOR) taps[v][u].at[c] = 0.0f;
  for (uint tile = part; tile < s.tiles; tile += s.parts) {
    const Place p = place_of_tile(&s, tile);
    FOR(j, RUN_Y) FOR(i, RUN_X) outputs[j][i] = read_channels(b, B_TYPE, s.b_start + OUTPUT_AT(i, j), true);
    // A zero in the place of a missing output would make NaN of an infinite input.
    FOR_EACH_PRODUCT(add_products(&taps[v][u], input, outputs[j][i], HAS(output, i * GAP_X, 0)))
  }
  FOR(v, TAPS_Y) FOR(u, TAPS_X) {
    LOADED loaded;
    LOAD_EPILOGUE(TAP_AT(u, part * TAPS_Y + v), loaded);
    FINISH_EPILOGUE(TAP_AT(u, part * TAPS_Y + v), taps[v][u], loaded);
  }
#else
  const Place p = place_of_tile(&s, part);
  FOR(j, RUN_Y) FOR(i, RUN_X) FOR(c, VECTOR) outputs[j][i].at[c] = 0.0f;
  FOR_EACH_PRODUCT(add_products(&outputs[j][i], input, read_channels(b, B_TYPE, s.b_start + TAP_AT(u, v), true), true))
  FOR(j, RUN_Y) {
    LOADED loaded[RUN_X];
    FOR(i, RUN_X) if (HAS_OUTPUT(i, j)) LOAD_EPILOGUE(OUTPUT_AT(i, j), loaded[i]);
    FOR(i, RUN_X) if (HAS_OUTPUT(i, j)) FINISH_EPILOGUE(OUTPUT_AT(i, j), outputs[j][i], loaded[i]);
  }
#endif
}
