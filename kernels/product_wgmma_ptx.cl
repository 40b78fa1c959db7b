// Hopper's instructions, and plain twins of them with which any device can test the kernel around them.
//
// A local tile is a list of lines of 128 bytes. Line i holds its chunk c of 16 bytes at place c ^ i % 8. A line runs
// along k, or it has 64 outer indices for one k; 64 such lines make a block.

#define LINE_BYTES 128
#define BLOCK_BYTES (64 * LINE_BYTES)
#define SLAB_SUMS (TILE_M / 2)
#define STEPS 4

#if IS_NVIDIA

// Neither language can declare more than 48 KiB.
#define ALIGNED_LOCAL_MEMORY(name, bytes)                                                                \
  uint name##_address;                                                                                   \
  asm volatile(HOPPER "{ .shared .align 1024 .b8 room[%1]; mov.u32 %0, room; }" : "=r"(name##_address) : "n"(bytes)); \
  __local uchar *const name = (__local uchar *)LOCAL_POINTER(name##_address)

// Starts to copy the first `bytes` of a chunk, and zeros for the rest.
ALWAYS_INLINE void copy_chunk(__local uchar *to, __global const void *from, uint bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(LOCAL_ADDRESS(to)), "l"((ulong)from), "r"(bytes));
}

// Lets the tensor cores see what this work-item has written, once a barrier has followed.
#define PUBLISH_WRITES() asm volatile(HOPPER "fence.proxy.async.shared::cta;" : : : "memory")
#define BEGIN_PRODUCTS() asm volatile(HOPPER "wgmma.fence.sync.aligned;" : : : "memory")
#define END_PRODUCTS() asm volatile(HOPPER "wgmma.commit_group.sync.aligned;" : : : "memory")
#define AWAIT_PRODUCTS(pending) asm volatile(HOPPER "wgmma.wait_group.sync.aligned %0;" : : "n"(pending) : "memory")
// Keeps the compiler from reading a sum before they have been awaited.
#define RECEIVE(sum) asm volatile("" : "+f"(sum) : : "memory")

// Its fields count 16 bytes: the start, the distance of blocks, and that of 8 lines. The last selects the swizzle.
ALWAYS_INLINE ulong descriptor(__local const uchar *tile, bool along_k, uint step) {
  const uint low = LOCAL_ADDRESS(tile) % (1u << 18) / 16 | (along_k ? 1 : BLOCK_BYTES / 16) << 16;
  return (ulong)(8 * LINE_BYTES / 16 | 1u << 30) << 32 | (low + step * (along_k ? 2 : LINE_BYTES));
}

// Four warps start to add a quarter of a tile's k to their sums: all rows of A, and a slab of 64 columns of B.
ALWAYS_INLINE void multiply_slab(float *sums, __local const uchar *a, __local const uchar *b, uint step) {
  asm volatile(HOPPER "wgmma.mma_async.sync.aligned." WGMMA_TEXT
               : WGMMA_SUMS
               : "l"(descriptor(b, b_ALONG_K || !b_NARROW, step)), "l"(descriptor(a, a_ALONG_K || !a_NARROW, step)));
}

#else

#define ALIGNED_LOCAL_MEMORY(name, bytes) \
  LOCAL float4 name##_chunks[bytes / 16]; \
  __local uchar *const name = (__local uchar *)name##_chunks
#define END_COPY_BATCH()
#define AWAIT_COPIES(pending)
#define PUBLISH_WRITES()
#define BEGIN_PRODUCTS()
#define END_PRODUCTS()
#define AWAIT_PRODUCTS(pending)
#define RECEIVE(sum)

ALWAYS_INLINE void copy_chunk(__local uchar *to, __global const void *from, uint bytes) {
  ROLLED for (uint i = 0; i < 16; ++i) to[i] = i < bytes ? ((__global const uchar *)from)[i] : 0;
}

ALWAYS_INLINE float tile_element(__local const uchar *tile, bool along_k, uint outer, uint k) {
  const bool has_blocks = a_NARROW && !along_k;
  const uint line = has_blocks ? outer / 64 * 64 + k : outer, byte = (has_blocks ? outer % 64 : k) * sizeof(a_Element);
  const a_Element x = *(__local const a_Element *)(tile + line * LINE_BYTES + (byte ^ line % 8 * 16));
  return a_NARROW ? a_widen(x) : as_float(as_uint(a_widen(x)) & 0xffffe000u);
}

ALWAYS_INLINE void multiply_slab(float *sums, __local const uchar *a, __local const uchar *b, uint step) {
  const uint warp = get_local_id(0) / 32 % 4, lane = get_local_id(0) % 32;
  ROLLED for (uint i = 0; i < SLAB_SUMS; ++i) {
    const uint row = i / 4 * 8 + lane % 4 * 2 + i % 2, column = warp * 16 + i / 2 % 2 * 8 + lane / 4;
    ROLLED for (uint k = step * TILE_K / STEPS; k < (step + 1) * TILE_K / STEPS; ++k) {
      sums[i] += tile_element(a, a_ALONG_K, row, k) * tile_element(b, b_ALONG_K, column, k);
    }
  }
}

#endif
