// The persistent, warp-specialised kernel for large matrices on Hopper. It lays out and multiplies tiles as wgmma.cl
// does.
//
// A group computes one tile after another. One work-item, the producer, keeps TMA filling a ring of stages, and two
// consumer warpgroups multiply. The consumers share each tile's columns (the cooperative schedule). If one warpgroup
// can hold all columns, they take tiles in turn instead (the ping-pong schedule), so that one runs its epilogue while
// the other multiplies.

#define COOPERATING_WARPGROUPS (TILE_N / 64 / SLABS)
#define IS_PING_PONG (COOPERATING_WARPGROUPS == 1)
#define PRODUCER 256

STRUCT(Pipeline) {
  Mbarrier full[STAGES], empty[STAGES], has_turn[2];
};

// An empty range of k takes one step too, whose lines are all cleared.
ALWAYS_INLINE uint steps_of(WorkTile work) {
  return FORM == RAGGED_K && work.k_end == work.k_begin ? 1 : (work.k_end - work.k_begin - 1) / TILE_K + 1;
}

// TMA cannot stop within a tile where a range of k ends. So the tiles of a range are aligned with its end, and the
// first one may start in the range before, or at a negative coordinate.
ALWAYS_INLINE uint first_k(WorkTile work) { return FORM == RAGGED_K ? work.k_end - steps_of(work) * TILE_K : work.k_begin; }

#define FOR_EACH_TILE \
  ROLLED for (uint index = g->first_group + get_group_id(0); index < end; index += get_num_groups(0))

// The matrices of a RAGGED_N product's ranges lie one after another, and are read as one.
#define LINES_OF(x, outer) (x##_ALONG_K ? outer : g->k)
#define IS_STACKED(x) (x##_IS_A && FORM == RAGGED_N)
#define MAP_OPERAND(x, outer, map, draft)                                               \
  map_matrix(map, (__local uint *)(draft), x + g->x.offset, x##_ALONG_K ? g->k : outer, \
             LINES_OF(x, outer) * (IS_STACKED(x) ? g->batches : 1), x##_ALONG_K ? g->x.outer_stride : g->x.k_stride)
#define FETCH_OPERAND(x, to, first, outer)                                                             \
  UNROLLED for (uint i = 0; i < x##_EXTENT; i += 64) {                                                 \
    const uint line = (x##_ALONG_K ? first + i : k) + (IS_STACKED(x) ? work.batch * LINES_OF(x, outer) : 0); \
    tma_load(to + i * LINE_BYTES, x##_map, x##_ALONG_K ? k : first + i, line, full);                   \
  }

ALWAYS_INLINE void fetch_tiles(const Geometry *g, ENDS_PARAMETER uint end, __global const uchar *a_map,
                               __global const uchar *b_map, __local uchar *stages, __local Pipeline *pipeline) {
  uint count = 0;
  FOR_EACH_TILE {
    const WorkTile work = IN_RANGE(rasterized_work_tile(g, index));
    if (IS_EMPTY(work)) continue;
    ROLLED for (uint k = first_k(work), last = count + steps_of(work); count != last; k += TILE_K, ++count) {
      __local uchar *const tile = stages + count % STAGES * STAGE_BYTES;
      __local Mbarrier *const full = &pipeline->full[count % STAGES];
      mbarrier_wait(&pipeline->empty[count % STAGES], count / STAGES - 1);
      mbarrier_expect_bytes(full, STAGE_BYTES);
      FETCH_OPERAND(a, tile, work.row, g->m)
      FETCH_OPERAND(b, tile + A_BYTES, work.column, g->n)
    }
  }
}

// A warpgroup clears the first `lines` values of k in stage number `count`. Cooperating warpgroups write the same zeros.
ALWAYS_INLINE void clear_lines(__local uchar *stages, __local Pipeline *pipeline, uint count, uint lines) {
  __local uchar *const tile = stages + count % STAGES * STAGE_BYTES;
  mbarrier_wait(&pipeline->full[count % STAGES], count / STAGES);
  ROLLED for (uint byte = get_local_id(0) % 128 * 16; byte < lines * LINE_BYTES; byte += 128 * 16) {
    UNROLLED for (uint block = 0; block < STAGE_BYTES; block += BLOCK_BYTES) *(__local uint4 *)(tile + block + byte) = UINT4(0, 0, 0, 0);
  }
  PUBLISH_WRITES();
  SYNC_WARPGROUP();
}

// Starts to multiply `steps` stages, beginning with stage number `count`, and releases all but the last to the
// producer.
ALWAYS_INLINE void multiply_stages(float sums[SLABS][SLAB_SUMS], __local const uchar *stages, __local Pipeline *pipeline,
                                   uint first_slab, uint count, uint steps) {
  ROLLED for (uint step = 0; step < steps; ++step, ++count) {
    __local const uchar *const tile = stages + count % STAGES * STAGE_BYTES;
    mbarrier_wait(&pipeline->full[count % STAGES], count / STAGES);
    BEGIN_PRODUCTS();
    UNROLLED for (uint i = 0; i < STEPS * SLABS; ++i) {
      multiply_slab(sums[i % SLABS], tile, tile + A_BYTES + (first_slab + i % SLABS) * BLOCK_BYTES, i / SLABS);
    }
    END_PRODUCTS();
    AWAIT_PRODUCTS(1);
    mbarrier_arrive_if(&pipeline->empty[(count - 1) % STAGES], step > 0);
  }
}

// Writes this work-item's sums of 64 rows: two of every eight, in two columns.
ALWAYS_INLINE void write_piece(const float *sums, __local float *cells) {
  const uint lane = get_local_id(0) % 32;
  UNROLLED for (uint i = 0; i < 32; i += 2) {
    *(__local float2 *)(cells + CELL(i / 4 * 8 + lane % 4 * 2, i % 4 * 4 + lane / 4)) = FLOAT2(sums[i], sums[i + 1]);
  }
}

// Writes the next piece, in a rolled loop: an unrolled one would repeat a long epilogue until it overflowed the
// instruction cache. Only a constant can index registers. CUDA's compiler keeps a branch for each piece, but OpenCL's
// would turn those into an index and keep the sums in memory. So there, the later sums move down by one piece.
ALWAYS_INLINE void write_next_piece(float sums[SLABS][SLAB_SUMS], uint piece, __local float *cells) {
#ifdef __OPENCL_VERSION__
  write_piece(sums[0], cells);
  UNROLLED for (uint i = 32; i < SLABS * SLAB_SUMS; ++i) {
    sums[(i - 32) / SLAB_SUMS][(i - 32) % SLAB_SUMS] = sums[i / SLAB_SUMS][i % SLAB_SUMS];
  }
#else
  UNROLLED for (uint i = 0; i < SLABS * TILE_M / PIECE_M; ++i) {
    if (i == piece) write_piece(sums[i * PIECE_M / TILE_M] + i * PIECE_M % TILE_M / 2, cells);
  }
#endif
}

// The launch has the tiles below `end`.
__kernel void product(MAP_PARAMETERS, uint end, KERNEL_PARAMETERS) {
  LOCAL_MEMORY(stages, LOCAL_FLOATS * 4);
  __local float *const pieces = (__local float *)(stages + STAGES * STAGE_BYTES);
  __local Pipeline *const pipeline = (__local Pipeline *)(pieces + 8 * PIECE_M * PIECE_N);
  // Does not compile if Tile::local_floats() leaves too little room for these three.
  (void)sizeof(char[STAGES * STAGE_BYTES + 8 * PIECE_M * PIECE_N * 4 + sizeof(Pipeline) <= LOCAL_FLOATS * 4 ? 1 : -1]);
  const Geometry *const g = &geometry;
  const uint item = get_local_id(0), warp = warp_number(), warpgroup = warp / 4;
  __local float *const cells = pieces + warp * PIECE_M * PIECE_N;
#ifdef __OPENCL_VERSION__
  // No earlier launch of this kernel is still running, since this kernel never lets its successor start early.
  __global uchar *const a_map = maps + get_group_id(0) * 2 * MAP_BYTES, *const b_map = a_map + MAP_BYTES;
  if (warp == 1) MAP_OPERAND(a, g->m, a_map, cells);
  if (warp == 2) MAP_OPERAND(b, g->n, b_map, cells);
#else
  const uchar *const a_map = a_tensor.bytes, *const b_map = b_tensor.bytes;
#endif
  if (item == 0) {
    UNROLLED for (uint i = 0; i < STAGES; ++i) {
      mbarrier_init(&pipeline->full[i], 1);
      mbarrier_init(&pipeline->empty[i], COOPERATING_WARPGROUPS * 4);
    }
    UNROLLED for (uint i = 0; i < 2; ++i) mbarrier_init(&pipeline->has_turn[i], 4);
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (item == PRODUCER) {
    acquire_map(a_map);
    acquire_map(b_map);
  }
  AWAIT_EARLIER_KERNELS

  if (warpgroup == 2) {
    SET_REGISTERS(dec, 40);
    if (item == PRODUCER) fetch_tiles(g, ENDS_ARGUMENT end, a_map, b_map, stages, pipeline);
  } else {
    SET_REGISTERS(inc, 232);
#if SPLIT_K_MODE == SPLIT_K_NONE
    SHARE_BUFFERS
#endif
    const uint first_slab = IS_PING_PONG ? 0 : warpgroup * SLABS;
    uint count = 0, tiles = 0;
    FOR_EACH_TILE {
      const WorkTile work = IN_RANGE(rasterized_work_tile(g, index));
      if (IS_EMPTY(work)) continue;
      const uint turn = tiles++;
      count += steps_of(work);
      if (IS_PING_PONG && turn % 2 != warpgroup) continue;
      float sums[SLABS][SLAB_SUMS];
      CLEAR_SUMS(sums);
      if (IS_PING_PONG) mbarrier_wait(&pipeline->has_turn[warpgroup], turn / 2 - 1 + warpgroup);
      if (FORM == RAGGED_K) clear_lines(stages, pipeline, count - steps_of(work), work.k_begin - first_k(work));
      multiply_stages(sums, stages, pipeline, first_slab, count - steps_of(work), steps_of(work));
      if (IS_PING_PONG) mbarrier_arrive_if(&pipeline->has_turn[1 - warpgroup], true);
      AWAIT_SUMS(sums);
      mbarrier_arrive_if(&pipeline->empty[(count - 1) % STAGES], true);

      ROLLED for (uint piece = 0; piece < SLABS * TILE_M / PIECE_M; ++piece) {
        const uint row = work.row + piece * PIECE_M % TILE_M;
        const uint column = work.column + (first_slab + piece * PIECE_M / TILE_M) * 64 + warp % 4 * PIECE_N;
        write_next_piece(sums, piece, cells);
        SYNC_WARP();
        if (row + PIECE_M <= g->m && column + PIECE_N <= work.column_end) {
          finish_piece(g, work, row, column, true, cells, FINISH_ARGUMENTS);
        } else {
          finish_piece(g, work, row, column, false, cells, FINISH_ARGUMENTS);
        }
        SYNC_WARP();
      }
    }
  }
}
