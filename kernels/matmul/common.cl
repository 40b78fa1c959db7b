// What products and attention share. The host defines HAS_PTX, HAS_FMA, SKIPS_COPIES and IS_HOPPER.

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// On NVIDIA the attribute would override the limit on registers.
#if HAS_PTX
#define GROUP_ATTRIBUTE
#else
#define GROUP_ATTRIBUTE __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#endif

// Tensor cores truncate floats, which would shrink every product. This adds half of the last place that they keep, on
// average, and changes neither NaN, infinity nor a number that fits.
#define UNBIASED_TF32(x) ((x) * (1.0f + 0x1.7p-12f))

// Hopper's tensor cores read a local tile as a list of lines of 128 bytes. Line i holds its chunk c of 16 bytes at place
// c ^ i % 8. A line runs along k, or it has 64 outer indices for one k; 64 such lines make a block.
#define LINE_BYTES 128
#define BLOCK_BYTES (64 * LINE_BYTES)

// Declares a kernel's one large array of local memory. Neither language can declare more than 48 KiB, so CUDA gets it from
// the launch, and Hopper's OpenCL from PTX.
#ifndef __OPENCL_VERSION__
#define LOCAL_MEMORY(name, bytes)                                                      \
  extern LOCAL __attribute__((aligned(IS_HOPPER ? 1024 : 16))) uchar dynamic_memory[]; \
  uchar *const name = dynamic_memory
#elif IS_HOPPER
#define LOCAL_MEMORY(name, bytes)                                                                                     \
  uint name##_address;                                                                                                \
  asm volatile(HOPPER "{ .shared .align 1024 .b8 room[%1]; mov.u32 %0, room; }" : "=r"(name##_address) : "n"(bytes)); \
  __local uchar *const name = (__local uchar *)(size_t)name##_address
#else
#define LOCAL_MEMORY(name, bytes)           \
  LOCAL float4 name##_chunks[(bytes) / 16]; \
  __local uchar *const name = (__local uchar *)name##_chunks
#endif

#if IS_HOPPER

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

#else

#define PUBLISH_WRITES()

#endif
