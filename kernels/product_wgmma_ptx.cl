// Hopper's instructions, and plain twins of them with which any device can test the kernel around them.
//
// A local tile is a list of lines of 128 bytes. Line i holds its chunk c of 16 bytes at place c ^ i % 8. A line runs
// along k, or it has 64 outer indices for one k; 64 such lines make a block.

#define LINE_BYTES 128
#define BLOCK_BYTES (64 * LINE_BYTES)
#define SLAB_SUMS (TILE_M / 2)
#define STEPS 4

// 16-bit elements of B stay in local memory. Of floats, each work-item holds a fragment.
#if a_NARROW
typedef __local const uchar *Slab;
#else
typedef float4 Slab;
#endif

#if IS_NVIDIA

// Neither language can declare more than 48 KiB.
#define ALIGNED_LOCAL_MEMORY(name, bytes)                                                                \
  uint name##_address;                                                                                   \
  asm volatile(HOPPER "{ .shared .align 1024 .b8 room[%1]; mov.u32 %0, room; }" : "=r"(name##_address) : "n"(bytes)); \
  __local uchar *const name = (__local uchar *)LOCAL_POINTER(name##_address)

// Starts to copy the first `bytes` of a chunk, and zeros for the rest. The nearest cache costs time, unless neighbouring
// chunks do not pair up into the memory's sectors of 32 bytes.
#define COPY_CHUNK(cache) \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], 16, %2;" : : "r"(LOCAL_ADDRESS(to)), "l"((ulong)from), "r"(bytes))
ALWAYS_INLINE void copy_chunk(__local uchar *to, __global const void *from, uint bytes, bool through_cache) {
  if (through_cache) COPY_CHUNK("ca");
  if (!through_cache) COPY_CHUNK("cg");
}

// Lets the tensor cores see what this work-item has written, once a barrier has followed.
#define PUBLISH_WRITES() asm volatile(HOPPER "fence.proxy.async.shared::cta;" : : : "memory")
#define BEGIN_PRODUCTS() asm volatile(HOPPER "wgmma.fence.sync.aligned;" : : : "memory")
#define END_PRODUCTS() asm volatile(HOPPER "wgmma.commit_group.sync.aligned;" : : : "memory")
#define AWAIT_PRODUCTS(pending) asm volatile(HOPPER "wgmma.wait_group.sync.aligned %0;" : : "n"(pending) : "memory")
// Keeps the compiler from moving a use of the float to before this point, or its computation to after it.
#define PIN(x) asm volatile("" : "+f"(x) : : "memory")

// Its fields count 16 bytes: the start, the distance of blocks, and that of 8 lines. The last selects the swizzle.
ALWAYS_INLINE ulong descriptor(__local const uchar *tile, bool along_k, uint step) {
  const uint low = LOCAL_ADDRESS(tile) % (1u << 18) / 16 | (along_k ? 1 : BLOCK_BYTES / 16) << 16;
  return (ulong)(8 * LINE_BYTES / 16 | 1u << 30) << 32 | (low + step * (along_k ? 2 : LINE_BYTES));
}

// Four warps start to add a quarter of a tile's k to their sums: all rows of A, and a slab of 64 columns of B.
ALWAYS_INLINE void multiply_slab(float *sums, __local const uchar *a, Slab b, uint step) {
  asm volatile(HOPPER "wgmma.mma_async.sync.aligned." WGMMA_TEXT
               : WGMMA_SUMS
#if a_NARROW
               : "l"(descriptor(b, b_ALONG_K, step)), "l"(descriptor(a, a_ALONG_K, step)));
#else
               : "r"(as_uint(b.x)), "r"(as_uint(b.y)), "r"(as_uint(b.z)), "r"(as_uint(b.w)), "l"(descriptor(a, true, step)));
#endif
}

#else

#define ALIGNED_LOCAL_MEMORY(name, bytes) \
  LOCAL float4 name##_chunks[bytes / 16], fragments[ITEMS]; \
  __local uchar *const name = (__local uchar *)name##_chunks
#define END_COPY_BATCH()
#define AWAIT_COPIES(pending)
#define PUBLISH_WRITES()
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
