// NVIDIA's instructions that OpenCL C lacks, for compute capability 8.0 and above.

// Starts to copy 4, 8 or 16 bytes, or zeros unless `exists`, without passing through registers.
#if SKIPS_COPIES
#define COPY_ASYNC(cache, bytes)                                                                                     \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async." cache ".shared.global [%0], [%1], " #bytes ", p; }" \
               :                                                                                                     \
               : "r"(LOCAL_ADDRESS(to)), "l"((ulong)from), "r"((uint)!exists))
#else
// This older form counts the bytes that exist, which takes more instructions.
#define COPY_ASYNC(cache, bytes)                                              \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes ", %2;" \
               :                                                              \
               : "r"(LOCAL_ADDRESS(to)), "l"((ulong)from), "r"(exists ? bytes : 0))
#endif
ALWAYS_INLINE void copy_async(__local void *to, __global const void *from, uint bytes, bool exists) {
  if (bytes == 16) COPY_ASYNC("cg", 16);
  if (bytes == 8) COPY_ASYNC("ca", 8);
  if (bytes == 4) COPY_ASYNC("ca", 4);
}

// Copies are waited for in batches: all but the `pending` latest.
#define END_COPY_BATCH() asm volatile("cp.async.commit_group;")
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory")

// Counts this group as arrived, after all its writes, and returns how many groups came before. The count returns to 0
// once `last` has been reached. This needs PTX, since OpenCL does not order memory between groups.
ALWAYS_INLINE uint arrive(__global uint *count, uint last) {
  uint before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"((ulong)count), "r"(last)
               : "memory");
  return before;
}

// `ldmatrix`: each lane names a row of 16 bytes, and gets four bytes from each run of 8 rows. Those come from a row, or
// in the transposed form from a column.
#define LOAD_MATRICES(name, mode)                                                           \
  ALWAYS_INLINE float4 name(__local const void *row) {                                      \
    uint x, y, z, w;                                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)                                       \
                 : "r"(LOCAL_ADDRESS(row))                                                  \
                 : "memory");                                                               \
    return FLOAT4(as_float(x), as_float(y), as_float(z), as_float(w));                      \
  }
// Declares: load_matrices load_transposed_matrices
LOAD_MATRICES(load_matrices, "")
LOAD_MATRICES(load_transposed_matrices, ".trans")

// A warp's 16 x 8 product plus `sums`. Each float of an operand is two 16-bit elements, or one whose low 13 bits are
// ignored.
ALWAYS_INLINE float4 tensor_multiply_add(float4 a, float2 b, float4 sums) {
  float x, y, z, w;
  asm volatile("mma.sync.aligned." MMA_SHAPE " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
               : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
               : "r"(as_uint(a.x)), "r"(as_uint(a.y)), "r"(as_uint(a.z)), "r"(as_uint(a.w)), "r"(as_uint(b.x)),
                 "r"(as_uint(b.y)), "f"(sums.x), "f"(sums.y), "f"(sums.z), "f"(sums.w));
  return FLOAT4(x, y, z, w);
}
