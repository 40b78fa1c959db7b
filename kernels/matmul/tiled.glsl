// The product kernel for OpenGL. A group computes a TILE_M x TILE_N tile of the result, from tiles of A and B that pass
// through STAGES buffers in shared memory. Its invocations form SLICES teams that share out each tile's k. Each holds
// FOURS_M x FOURS_N blocks of 4 x 4 sums, which are spread over the tile.

const uint THREADS_M = a_FOURS / FOURS_M, THREADS_N = b_FOURS / FOURS_N;
const uint A_SIZE = TILE_K * a_LINE, STAGE_SIZE = A_SIZE + TILE_K * b_LINE;
// The sums leave through shared memory, four of each invocation's columns at a time. That adds up the slices, makes
// the stores consecutive, and lets one copy of the epilogue serve the whole tile.
const uint PASS_SIZE = 4u * THREADS_N * a_FOURS;

vec4 sums[4u * FOURS_N * FOURS_M];

FastDivmod fast_divmod_at(int i) { return FastDivmod(ARG(i), ARG(i + 1), ARG(i + 2)); }
Strides strides_at(int i) { return Strides(ARG(i), ARG(i + 1), ARG(i + 2), ARG(i + 3), ARG(i + 4)); }
ImageAxis axis_at(int i) { return ImageAxis(ARG(i), ARG(i + 1), ARG(i + 2), ARG(i + 3)); }

Geometry geometry_at(int i) {
  return Geometry(ARG(i), ARG(i + 1), ARG(i + 2), ARG(i + 3), ARG(i + 4), ARG(i + 5), ARG(i + 6), ARG(i + 7), ARG(i + 8),
                  ARG(i + 9), fast_divmod_at(i + 10), fast_divmod_at(i + 13), fast_divmod_at(i + 16),
                  fast_divmod_at(i + 19), fast_divmod_at(i + 22), fast_divmod_at(i + 25), fast_divmod_at(i + 28),
                  fast_divmod_at(i + 31), fast_divmod_at(i + 34), fast_divmod_at(i + 37), strides_at(i + 40),
                  strides_at(i + 45), axis_at(i + 50), axis_at(i + 54), axis_at(i + 58), ARG(i + 62), ARG(i + 63), 0u, 0u);
}

// Neighbours share their rows or their columns, so that shared memory serves them with one read.
uvec2 thread_coord_of(uint item) {
  const uint RUN = min(THREADS_M, 8u), PAIRS = THREADS_N / 2u;
  uint block = item / 2u / RUN;
  return uvec2(item / 2u % RUN + block / PAIRS * RUN, item % 2u + block % PAIRS * 2u);
}

void multiply(uint a_at, uint b_at) {
  for (uint j = 0u; j < FOURS_N; ++j) {
    vec4 right = memory[b_at + j * THREADS_N];
    for (uint i = 0u; i < FOURS_M; ++i) {
      vec4 left = memory[a_at + i * THREADS_M];
      uint at = 4u * (j * FOURS_M + i);
      sums[at] = fma(left, right.xxxx, sums[at]);
      sums[at + 1u] = fma(left, right.yyyy, sums[at + 1u]);
      sums[at + 2u] = fma(left, right.zzzz, sums[at + 2u]);
      sums[at + 3u] = fma(left, right.wwww, sums[at + 3u]);
    }
  }
}

void store(WorkTile work, uint row, uint column, SUMS sum) {
  if (row >= G.m || column >= work.column_end) return;
  uint position = result_position(g, row, column, work.batch);
#if SPLIT_K_MODE == SPLIT_K_NONE
  finish(position, sum);
#else
  uint at = (work.split * G.size + position) / RESULT_VECTOR;
  partials[at] = ROUND == 0u ? sum : partials[at] + sum;
#endif
}

void main() {
  geometry = geometry_at(OWN_ARGS);
  WorkTile work = IN_RANGE(work_tile_of_group(g));
  // GLSL ES allows no barrier after a return, so a tile without columns goes on with an empty range of k.
  if (IS_EMPTY(work)) work.k_end = work.k_begin;
  uint k_begin = work.k_begin + ROUND * ROUND_LENGTH, k_end = min(work.k_end, k_begin + ROUND_LENGTH);
  uint item = get_local_id(0), slice = item / (ITEMS / SLICES), stage = 0u;
  uvec2 thread_coord = thread_coord_of(item % (ITEMS / SLICES));
  for (uint i = 0u; i < 4u * FOURS_N * FOURS_M; ++i) sums[i] = vec4(0.0);

  a_begin(work.a_start, work.row);
  b_begin(work.b_start, work.column);
  a_fetch(k_begin, k_end);
  b_fetch(k_begin, k_end);
  for (uint k = k_begin; k < k_end; k += TILE_K) {
    a_deliver(stage);
    b_deliver(stage + A_SIZE);
    sync_group();
    a_fetch(k + TILE_K, k_end);
    b_fetch(k + TILE_K, k_end);
    uint a_at = stage + slice * a_LINE + thread_coord.x, b_at = stage + A_SIZE + slice * b_LINE + thread_coord.y;
    for (uint line = 0u; line < TILE_K; line += SLICES) multiply(a_at + line * a_LINE, b_at + line * b_LINE);
#if STAGES == 1
    sync_group();
#else
    stage = STAGE_SIZE - stage;
#endif
  }

  for (uint pass = 0u; pass < FOURS_N; ++pass) {
    sync_group();
    uint own = slice * PASS_SIZE + 4u * thread_coord.y * a_FOURS + thread_coord.x;
    for (uint i = 0u; i < 4u * FOURS_M; ++i) memory[own + i % 4u * a_FOURS + i / 4u * THREADS_M] = sums[i];
    // Registers need constant indices, so the next pass's sums move to the front.
    for (uint i = 4u * FOURS_M; i < 4u * FOURS_N * FOURS_M; ++i) sums[i - 4u * FOURS_M] = sums[i];
    sync_group();
    for (uint index = item; index < PASS_SIZE; index += ITEMS) {
      vec4 sum = memory[index];
      for (uint other = 1u; other < SLICES; ++other) sum += memory[index + other * PASS_SIZE];
      uint row = work.row + index % a_FOURS * 4u, column = work.column + pass * 4u * THREADS_N + index / a_FOURS;
      for (uint i = 0u; i < 4u && row + i < G.m; i += RESULT_VECTOR) {
        store(work, row + i, column, SUMS(sum));
        sum = sum.yzwx;
      }
    }
  }
}
