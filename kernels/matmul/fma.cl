// The tiled product's arithmetic in plain float32. A work-item holds WORK_M x WORK_N sums, in blocks of 4 x 4 that are
// spread over the tile, and takes one k at a time.

#define STEP_K 1

typedef struct {
  float a[WORK_M], b[WORK_N];
} Fragments;

typedef struct {
  float columns[WORK_N][WORK_M];
} Accumulators;

// Neighbours share their rows or their columns, so that local memory serves them with one read.
ALWAYS_INLINE uint2 thread_coord_of(uint item) {
  const uint pair = ITEMS_N % 2 == 0 ? 2 : 1, run = ITEMS_M < 8 ? ITEMS_M : 8, block = item / pair / run;
  return UINT2(item / pair % run + block / (ITEMS_N / pair) * run, item % pair + block % (ITEMS_N / pair) * pair);
}

ALWAYS_INLINE uint column_of(uint thread_coord, uint j) { return (j / 4 * ITEMS_N + thread_coord) * 4 + j % 4; }

ALWAYS_INLINE void clear(Accumulators *sums) {
  UNROLLED for (uint j = 0; j < WORK_N; ++j) {
    UNROLLED for (uint i = 0; i < WORK_M; ++i) sums->columns[j][i] = 0;
  }
}

ALWAYS_INLINE void read_fragments(Fragments *f, __local float *a, __local float *b, uint2 thread_coord, uint k, uint k_step) {
  UNROLLED for (uint i = 0; i < WORK_M; i += 4) unpack(a_cell(a, thread_coord.x * 4, k, i * ITEMS_M, k_step), &f->a[i]);
  UNROLLED for (uint j = 0; j < WORK_N; j += 4) unpack(b_cell(b, thread_coord.y * 4, k, j * ITEMS_N, k_step), &f->b[j]);
}

ALWAYS_INLINE void advance(Fragments *now, const Fragments *next) { *now = *next; }

// Each multiplication shares an operand with the one before it, which a GPU need not fetch again.
ALWAYS_INLINE void multiply(Accumulators *sums, const Fragments *f) {
  UNROLLED for (uint i = 0; i < WORK_M; ++i) {
    UNROLLED for (uint turn = 0; turn < WORK_N; ++turn) {
      const uint j = i % 2 == 0 ? turn : WORK_N - 1 - turn;
      sums->columns[j][i] = MULTIPLY_ADD(f->a[i], f->b[j], sums->columns[j][i]);
    }
  }
}

// Writes this work-item's rows of its column j. A vector store would tie four sums to consecutive registers, whose
// banks then clash with the fragments' in every multiplication.
ALWAYS_INLINE void write_column(const Accumulators *sums, uint j, uint2 thread_coord, __local float *column) {
  column += thread_coord.x;
  UNROLLED for (uint i = 0; i < WORK_M; ++i) column[i % 4 * (TILE_M / 4) + i / 4 * ITEMS_M] = sums->columns[j][i];
}

ALWAYS_INLINE Sums read_column(__local const float *column, uint row) {
  column += row / 4;
#if RESULT_VECTOR == 4
  return FLOAT4(column[0], column[TILE_M / 4], column[TILE_M / 2], column[TILE_M / 4 * 3]);
#else
  return column[row % 4 * (TILE_M / 4)];
#endif
}
