// The `wgmma` instructions of Hopper's two kernels, and portable twins of them, with which any device can test
// wgmma.cl.

#define SLABS (WORK_N / 2)
#define SLAB_SUMS (TILE_M / 2)
#define STEPS 4
#define A_BYTES (TILE_M * LINE_BYTES)
#define STAGE_BYTES (A_BYTES + TILE_N * LINE_BYTES)

// B stays in local memory, unless each work-item holds a fragment of its floats.
#define HOLDS_FRAGMENTS (!a_NARROW && !USES_TMA)
#if HOLDS_FRAGMENTS
typedef float4 Slab;
#else
typedef __local const uchar *Slab;
#endif

// Without the pins, the assembler lets each product wait for the one before.
#define CLEAR_SUMS(sums)                                  \
  UNROLLED for (uint i = 0; i < SLABS * SLAB_SUMS; ++i) { \
    sums[i / SLAB_SUMS][i % SLAB_SUMS] = 0;               \
    PIN(sums[i / SLAB_SUMS][i % SLAB_SUMS]);              \
  }
#define AWAIT_SUMS(sums) \
  AWAIT_PRODUCTS(0);     \
  UNROLLED for (uint i = 0; i < SLABS * SLAB_SUMS; ++i) PIN(sums[i / SLAB_SUMS][i % SLAB_SUMS])

// Rasterisation: groups go through the result in bands of this many columns of tiles, so that the groups that run
// together share their operands in the L2 cache.
#define BAND (2048 / TILE_N)

ALWAYS_INLINE WorkTile rasterized_work_tile(const Geometry *g, uint group) {
  WorkTile work = work_tile_of(g, group);
  const uint column = work.column / TILE_N, first = column / BAND * BAND;
  const uint width = min((uint)BAND, g->tiles_n.value - first);
  const uint index = work.row / TILE_M + (column - first) * g->tiles_m.value;
  work.row = index / width * TILE_M;
  work.column = (first + index % width) * TILE_N;
  return work;
}

#if IS_HOPPER

// Starts to copy the first `bytes` of a chunk, and zeros for the rest. The nearest cache costs time, unless neighbouring
// chunks do not pair up into the memory's sectors of 32 bytes.
#define COPY_CHUNK(cache) \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], 16, %2;" : : "r"(LOCAL_ADDRESS(to)), "l"((ulong)from), "r"(bytes))
ALWAYS_INLINE void copy_chunk(__local uchar *to, __global const void *from, uint bytes, bool through_cache) {
  if (through_cache) COPY_CHUNK("ca");
  if (!through_cache) COPY_CHUNK("cg");
}

// A warpgroup starts to add a quarter of a tile's k to its sums, from all rows of A and a slab of 64 columns of B.
ALWAYS_INLINE void multiply_slab(float *sums, __local const uchar *a, Slab b, uint step) {
  asm volatile(HOPPER "wgmma.mma_async.sync.aligned." WGMMA_TEXT
               : WGMMA_SUMS
#if !HOLDS_FRAGMENTS
               : "l"(descriptor(b, b_ALONG_K, step)), "l"(descriptor(a, a_ALONG_K, step)));
#else
               : "r"(as_uint(b.x)), "r"(as_uint(b.y)), "r"(as_uint(b.z)), "r"(as_uint(b.w)), "l"(descriptor(a, true, step)));
#endif
}

#else

#define END_COPY_BATCH()
#define AWAIT_COPIES(pending)
#define BEGIN_PRODUCTS()
#define END_PRODUCTS()
#define AWAIT_PRODUCTS(pending)
#define PIN(x)

ALWAYS_INLINE void copy_chunk(__local uchar *to, __global const void *from, uint bytes, bool through_cache) {
  ROLLED for (uint i = 0; i < 16; ++i) to[i] = i < bytes ? ((__global const uchar *)from)[i] : 0;
}

ALWAYS_INLINE float tile_element(__local const uchar *tile, bool along_k, uint outer, uint k) {
  const bool has_blocks = a_NARROW && !along_k;
  const uint line = has_blocks ? outer / 64 * 64 + k : outer, byte = (has_blocks ? outer % 64 : k) * sizeof(a_Element);
  const a_Element x = *(__local const a_Element *)(tile + line * LINE_BYTES + (byte ^ line % 8 * 16));
  return a_widen(x);
}

ALWAYS_INLINE float truncated(float x) { return a_NARROW ? x : as_float(as_uint(x) & 0xffffe000u); }

// `fragments` has room for those of all work-items.
ALWAYS_INLINE void multiply_plainly(float *sums, __local const uchar *a, Slab b, uint step, __local float4 *fragments) {
  const uint item = get_local_id(0), depth = TILE_K / STEPS;
#if !a_NARROW
  barrier(CLK_LOCAL_MEM_FENCE);
  fragments[item] = b;
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  ROLLED for (uint i = 0; i < SLAB_SUMS; ++i) {
    const uint row = i / 4 * 8 + item % 4 * 2 + i % 2, side = i / 2 % 2;
    ROLLED for (uint k = 0; k < depth; ++k) {
#if a_NARROW
      const float y = tile_element(b, b_ALONG_K, item / 32 % 4 * 16 + side * 8 + item % 32 / 4, step * depth + k);
#else
      const float y = ((__local const float *)(fragments + item / 4 * 4 + k % 4))[k / 4 * 2 + side];
#endif
      sums[i] += truncated(tile_element(a, a_ALONG_K, row, step * depth + k)) * truncated(y);
    }
  }
}
#define multiply_slab(sums, a, b, step) multiply_plainly(sums, a, b, step, fragments)

#endif
