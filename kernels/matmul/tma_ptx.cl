// Hopper's Tensor Memory Accelerator (TMA), and the mbarriers by which work-items wait for it and for each other.

// An mbarrier completes a phase when a set number of work-items has arrived, and the bytes that they expect have
// landed.
typedef ulong Mbarrier;
#define MAP_BYTES 128

#define SET_REGISTERS(direction, count) asm volatile(HOPPER "setmaxnreg." #direction ".sync.aligned.u32 " #count ";")
#define SYNC_WARP() asm volatile("bar.warp.sync -1;" : : : "memory")
// Barrier 0 is the whole group's.
#define SYNC_WARPGROUP() asm volatile("bar.sync %0, 128;" : : "r"((uint)get_local_id(0) / 128 + 1) : "memory")

// Tells the compiler that a whole warp has this number.
ALWAYS_INLINE uint warp_number() {
  uint warp = get_local_id(0) / 32;
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warp));
  return warp;
}

ALWAYS_INLINE void mbarrier_init(__local Mbarrier *mbarrier, uint arrivals) {
  asm volatile(HOPPER "mbarrier.init.shared.b64 [%0], %1; fence.proxy.async.shared::cta;"
               :
               : "r"(LOCAL_ADDRESS(mbarrier)), "r"(arrivals)
               : "memory");
}

// Waits for a phase, which must be the current one or the one before. Phase -1 is complete from the start.
ALWAYS_INLINE void mbarrier_wait(__local Mbarrier *mbarrier, uint phase) {
  asm volatile(HOPPER "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
               :
               : "r"(LOCAL_ADDRESS(mbarrier)), "r"(phase % 2)
               : "memory");
}

// One lane of the warp arrives. It is predicated, since a branch would make the warp's products wait for each other.
ALWAYS_INLINE void mbarrier_arrive_if(__local Mbarrier *mbarrier, bool is_due) {
  asm volatile(HOPPER "{ .reg .pred due; setp.ne.u32 due, %1, 0; @due mbarrier.arrive.shared.b64 _, [%0]; }"
               :
               : "r"(LOCAL_ADDRESS(mbarrier)), "r"((uint)(is_due && get_local_id(0) % 32 == 0))
               : "memory");
}

ALWAYS_INLINE void mbarrier_expect_bytes(__local Mbarrier *mbarrier, uint bytes) {
  asm volatile(HOPPER "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
               :
               : "r"(LOCAL_ADDRESS(mbarrier)), "r"(bytes)
               : "memory");
}

#ifdef __OPENCL_VERSION__

// OpenCL's host cannot make a tensor map, so the launch has room for two of each group.
#define MAP_PARAMETERS __global uchar *maps

// One warp writes the TMA descriptor of a matrix: `count` lines of `length` elements, which start `leading` apart. One
// copy fetches 128 bytes from each of 64 lines, fills what lies past the edges with zeros, and rounds floats to TF32.
#define SET_FIELD(field, value) \
  asm volatile(HOPPER "tensormap.replace.tile." field ";" : : "r"(LOCAL_ADDRESS(draft)), value : "memory")
ALWAYS_INLINE void map_matrix(__global uchar *map, __local uint *draft, __global const void *start, uint length, uint count,
                              uint leading) {
  draft[get_local_id(0) % 32] = 0;
  SYNC_WARP();
  if (get_local_id(0) % 32 == 0) {
    SET_FIELD("global_address.shared::cta.b1024.b64 [%0], %1", "l"((ulong)start));
    SET_FIELD("rank.shared::cta.b1024.b32 [%0], %1", "n"(2 - 1));
    SET_FIELD("elemtype.shared::cta.b1024.b32 [%0], %1", "n"(a_NARROW ? 1 : 11));  // 16 bits, or TF32.
    SET_FIELD("swizzle_mode.shared::cta.b1024.b32 [%0], %1", "n"(3));              // Of 128 bytes.
    SET_FIELD("global_stride.shared::cta.b1024.b64 [%0], 0, %1", "l"((ulong)leading * sizeof(a_Element)));
    SET_FIELD("global_dim.shared::cta.b1024.b32 [%0], 0, %1", "r"(length));
    SET_FIELD("global_dim.shared::cta.b1024.b32 [%0], 1, %1", "r"(count));
    SET_FIELD("box_dim.shared::cta.b1024.b32 [%0], 0, %1", "n"(TILE_K));
    SET_FIELD("box_dim.shared::cta.b1024.b32 [%0], 1, %1", "n"(64));
    SET_FIELD("element_stride.shared::cta.b1024.b32 [%0], 0, %1", "n"(1));
    SET_FIELD("element_stride.shared::cta.b1024.b32 [%0], 1, %1", "n"(1));
  }
  SYNC_WARP();
  asm volatile(HOPPER
               "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
               :
               : "l"((ulong)map), "r"(LOCAL_ADDRESS(draft))
               : "memory");
}

// Must come between `map_matrix`, with a barrier after it, and a copy.
ALWAYS_INLINE void acquire_map(__global const uchar *map) {
  asm volatile(HOPPER
               "fence.proxy.tensormap::generic.acquire.gpu [%0], 128; cp.async.bulk.commit_group;"
               "cp.async.bulk.wait_group.read 0; prefetch.tensormap [%0];"
               :
               : "l"((ulong)map)
               : "memory");
}

#else

// CUDA's host makes the same maps, which works with compilers that lack the instructions above.
struct alignas(64) TensorMap {
  uchar bytes[MAP_BYTES];
};
#define MAP_PARAMETERS const __grid_constant__ TensorMap a_tensor, const __grid_constant__ TensorMap b_tensor

ALWAYS_INLINE void acquire_map(const uchar *map) { asm volatile("prefetch.tensormap [%0];" : : "l"((ulong)map) : "memory"); }

#endif

// Starts to copy a block, from element `start` of `line` on.
ALWAYS_INLINE void tma_load(__local uchar *to, __global const uchar *map, uint start, uint line, __local Mbarrier *mbarrier) {
  asm volatile(HOPPER "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(LOCAL_ADDRESS(to)), "l"((ulong)map), "r"(start), "r"(line), "r"(LOCAL_ADDRESS(mbarrier))
               : "memory");
}
