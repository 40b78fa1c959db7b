// The product kernel for Hopper, whose tensor cores read local memory by themselves while the work-items fetch more.
// A group computes a TILE_M x TILE_N tile of the result, and each team of four warps takes SLABS slabs of 64 columns.

#define SLABS (WORK_N / 2)
#define A_BYTES (TILE_M * LINE_BYTES)
#define STAGE_BYTES (A_BYTES + TILE_N * LINE_BYTES)
// A tile may still be multiplied while the next is begun, and the others are on their way.
#define AHEAD (STAGES - 1 - LAG)
// Groups go through the result in bands of so many columns of tiles, so that those that run together share operands.
#define BAND (2048 / TILE_N)

#define COLUMN_FLOATS (TILE_M + 8)
#define COLUMN_SUMS (TILE_M / RESULT_VECTOR)
#define TURNS (TILE_N * COLUMN_SUMS / ITEMS)
#if ENDING == WHOLE
#define TURNS_AT_ONCE (OF_WIDTH(LOADED_FLOATS) > 12 ? 2 : OF_WIDTH(LOADED_FLOATS) > 6 ? 4 : 8)
#else
#define TURNS_AT_ONCE 8
#endif

#define FETCH(tile, k)                                       \
  if (k < share.k_end) {                                     \
    a_fetch(&a_mover, g, a, tile, k, share.k_end);           \
    b_fetch(&b_mover, g, b, tile + A_BYTES, k, share.k_end); \
  }                                                          \
  END_COPY_BATCH()
#define SETTLE(tile)       \
  AWAIT_COPIES(AHEAD - 1); \
  settle(tile)

ALWAYS_INLINE uint next_stage(uint start) { return start == (STAGES - 1) * STAGE_BYTES ? 0 : start + STAGE_BYTES; }

ALWAYS_INLINE void go_in_bands(const Geometry *g, Share *share) {
  const uint column = share->column / TILE_N, first = column / BAND * BAND;
  const uint width = min((uint)BAND, g->tiles_n.value - first);
  const uint index = share->row / TILE_M + (column - first) * g->tiles_m.value;
  share->row = index / width * TILE_M;
  share->column = (first + index % width) * TILE_N;
}

// For each step, the slabs of this team.
ALWAYS_INLINE void take_slabs(Slab *slabs, __local const uchar *first) {
#if a_NARROW
  UNROLLED for (uint i = 0; i < STEPS * SLABS; ++i) slabs[i] = first + i % SLABS * BLOCK_BYTES;
#else
  float4 read[STEPS * SLABS];
  UNROLLED for (uint i = 0; i < STEPS * SLABS; ++i) read[i] = read_fragment(first + i % SLABS * BLOCK_BYTES, i / SLABS);
  // The tile before needs its fragments until it is done.
  AWAIT_PRODUCTS(0);
  UNROLLED for (uint i = 0; i < STEPS * SLABS; ++i) {
    float x[4] = {read[i].x, read[i].y, read[i].z, read[i].w};
    UNROLLED for (uint j = 0; j < 4; ++j) {
      PIN(x[j]);
      x[j] = UNBIASED_TF32(x[j]);
      PIN(x[j]);
    }
    slabs[i] = FLOAT4(x[0], x[1], x[2], x[3]);
  }
#endif
}

// Writes this work-item's sums of one column: two of every eight rows of the tensor cores.
ALWAYS_INLINE void write_column(const float *sums, __local float *column) {
  column += a_member(get_local_id(0) % 4 * 2);
#if a_ALONG_K || a_NARROW
  UNROLLED for (uint i = 0; i < SLAB_SUMS; i += 4) *(__local float2 *)(column + 2 * i) = FLOAT2(sums[i], sums[i + 1]);
#else
  UNROLLED for (uint i = 0; i < SLAB_SUMS; i += 16) {
    UNROLLED for (uint j = 0; j < 2; ++j) {
      const float *const x = sums + i + j;
      *(__local float4 *)(column + 2 * i + 4 * j) = FLOAT4(x[0], x[4], x[8], x[12]);
    }
  }
#endif
}

__kernel GROUP_ATTRIBUTE void product(KERNEL_PARAMETERS) {
  LOCAL_MEMORY(memory, LOCAL_FLOATS * 4);
#if !IS_HOPPER
  LOCAL float4 fragments[ITEMS];
#endif
  const Geometry *const g = &geometry;
  Share share = share_of_group(g);
  go_in_bands(g, &share);
  CHOOSE_OPERANDS
  const uint item = get_local_id(0) % ITEMS, first_slab = item / 128 * SLABS;

  a_Mover a_mover;
  b_Mover b_mover;
  a_begin(&a_mover, g, share.a_start, share.row);
  b_begin(&b_mover, g, share.b_start, share.column);
  FOLLOW_EARLIER_KERNELS
  ROLLED for (uint i = 0; i < AHEAD; ++i) {
    FETCH(memory + i * STAGE_BYTES, share.k_begin + i * TILE_K);
  }
  float sums[SLABS][SLAB_SUMS];
  UNROLLED for (uint i = 0; i < SLABS * SLAB_SUMS; ++i) {
    sums[i / SLAB_SUMS][i % SLAB_SUMS] = 0;
    PIN(sums[i / SLAB_SUMS][i % SLAB_SUMS]);  // Or the assembler lets each product wait for the one before.
  }

  SETTLE(memory);

  uint stage = 0, free_stage = AHEAD * STAGE_BYTES;
  ROLLED for (uint k = share.k_begin; k < share.k_end; k += TILE_K) {
    __local uchar *const tile = memory + stage;
    stage = next_stage(stage);
    PUBLISH_WRITES();
    AWAIT_PRODUCTS(LAG);
    barrier(CLK_LOCAL_MEM_FENCE);
    Slab slabs[STEPS * SLABS];
    take_slabs(slabs, tile + A_BYTES + first_slab * BLOCK_BYTES);
    BEGIN_PRODUCTS();
    // A warp waits while the tensor cores' short queue is full, so its other work lies between the steps.
    UNROLLED for (uint step = 0; step < STEPS; ++step) {
      UNROLLED for (uint i = 0; i < SLABS; ++i) multiply_slab(sums[i], tile, slabs[step * SLABS + i], step);
      if (step == STEPS - 1) END_PRODUCTS();
      if (step == 0) {
        FETCH(memory + free_stage, k + AHEAD * TILE_K);
      }
      if (step == (a_NARROW ? STEPS - 1 : 1) && k + TILE_K < share.k_end) {
        SETTLE(memory + stage);
      }
    }
    free_stage = next_stage(free_stage);
  }
  AWAIT_PRODUCTS(0);
  UNROLLED for (uint i = 0; i < SLABS * SLAB_SUMS; ++i) PIN(sums[i / SLAB_SUMS][i % SLAB_SUMS]);

  // The sums leave through local memory, which makes the stores consecutive.
  __local float *const columns = (__local float *)memory;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (uint slab = 0; slab < SLABS; ++slab) {
    UNROLLED for (uint side = 0; side < 2; ++side) {
      const uint column = b_member((first_slab + slab) * 64 + item / 32 % 4 * 16 + side * 8 + item % 32 / 4);
      write_column(sums[slab] + 2 * side, columns + column * COLUMN_FLOATS);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

#if ENDING == WHOLE
  SHARE_BUFFERS
#endif
  ROLLED for (uint first = 0; first < TURNS; first += TURNS_AT_ONCE) {
    bool exists[TURNS_AT_ONCE];
    uint positions[TURNS_AT_ONCE];
    Sums products[TURNS_AT_ONCE];
    UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
      const uint index = item + (first + turn) * ITEMS, i = index % COLUMN_SUMS * RESULT_VECTOR, j = index / COLUMN_SUMS;
      exists[turn] = (TURNS % TURNS_AT_ONCE == 0 || j < TILE_N) & (share.row + i < g->m) & (share.column + j < g->n);
      positions[turn] = result_position(g, share.row + i, share.column + j, share.batch);
      if (exists[turn]) products[turn] = *(__local const Sums *)(columns + j * COLUMN_FLOATS + i);
    }
#if ENDING == WHOLE
    if (HAS_EPILOGUE) {
      LOADED loaded[TURNS_AT_ONCE];
      UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
        if (exists[turn]) LOAD_EPILOGUE(positions[turn], loaded[turn]);
      }
      UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
        if (!exists[turn]) continue;
        FINISH_EPILOGUE(positions[turn], products[turn], loaded[turn]);
      }
      continue;
    }
#endif
    UNROLLED for (uint turn = 0; turn < TURNS_AT_ONCE; ++turn) {
      if (exists[turn]) *(__global Sums *)(partials + (share.part * g->size + positions[turn])) = products[turn];
    }
  }
}
