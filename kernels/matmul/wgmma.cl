// The product kernel for Hopper, whose tensor cores read local memory by themselves while the work-items fetch more. A
// group computes a TILE_M x TILE_N tile of the result. Each warpgroup (four warps) takes SLABS slabs of 64 columns.

// A tile may still be multiplied while the next is begun, and the others are on their way.
#define AHEAD (STAGES - 1 - LAG)

#define FETCH(tile, k)                                       \
  if (k < work.k_end) {                                      \
    a_fetch(&a_loader, g, a, tile, k, work.k_end);           \
    b_fetch(&b_loader, g, b, tile + A_BYTES, k, work.k_end); \
  }                                                          \
  END_COPY_BATCH()
#define AWAIT_AND_CONVERT(tile) \
  AWAIT_COPIES(AHEAD - 1);      \
  convert_to_tf32(tile)

ALWAYS_INLINE uint next_stage(uint start) { return start == (STAGES - 1) * STAGE_BYTES ? 0 : start + STAGE_BYTES; }

// Collects the slabs of this warpgroup for each step.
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
  WorkTile work = rasterized_work_tile(g, g->first_group + get_group_id(0));
  CHOOSE_OPERANDS
  FIND_RANGE(work)
  const uint item = get_local_id(0) % ITEMS, first_slab = item / 128 * SLABS;

  a_TileLoader a_loader;
  b_TileLoader b_loader;
  a_begin(&a_loader, g, work.a_start, work.row);
  b_begin(&b_loader, g, work.b_start, work.column);
  FOLLOW_EARLIER_KERNELS
  ROLLED for (uint i = 0; i < AHEAD; ++i) {
    FETCH(memory + i * STAGE_BYTES, work.k_begin + i * TILE_K);
  }
  float sums[SLABS][SLAB_SUMS];
  CLEAR_SUMS(sums);

  AWAIT_AND_CONVERT(memory);

  uint stage = 0, free_stage = AHEAD * STAGE_BYTES;
  ROLLED for (uint k = work.k_begin; k < work.k_end; k += TILE_K) {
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
      if (step == (a_NARROW ? STEPS - 1 : 1) && k + TILE_K < work.k_end) {
        AWAIT_AND_CONVERT(memory + stage);
      }
    }
    free_stage = next_stage(free_stage);
  }
  AWAIT_SUMS(sums);

  __local float *const columns = (__local float *)memory;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (uint slab = 0; slab < SLABS; ++slab) {
    UNROLLED for (uint side = 0; side < 2; ++side) {
      const uint column = b_member((first_slab + slab) * 64 + item / 32 % 4 * 16 + side * 8 + item % 32 / 4);
      write_column(sums[slab] + 2 * side, columns + CELL(0, column));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

#if SPLIT_K_MODE == SPLIT_K_NONE
  SHARE_BUFFERS
#endif
  finish_piece(g, work, work.row, work.column, false, columns, FINISH_ARGUMENTS);
}
