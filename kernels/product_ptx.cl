// NVIDIA's instructions that OpenCL C lacks, for compute capability 8.0 and above.

// Starts to copy 1 or 4 floats, or zeros unless `exists`, without passing through registers.
ALWAYS_INLINE void copy_async(__local float *to, __global const float *from, uint floats, bool exists) {
  const uint cell = LOCAL_ADDRESS(to), absent = !exists;
  if (floats == 4) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
                 :
                 : "r"(cell), "l"((ulong)from), "r"(absent));
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, p; }"
                 :
                 : "r"(cell), "l"((ulong)from), "r"(absent));
  }
}

// Copies are waited for in batches: all but the `pending` latest.
#define END_COPY_BATCH() asm volatile("cp.async.commit_group;")
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory")

// Counts this group as arrived, after all that it has written, and returns how many came before. OpenCL orders no
// memory between groups; PTX does. The count returns to 0 once `last` has been reached.
ALWAYS_INLINE uint arrive(__global uint *count, uint last) {
  uint before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"((ulong)count), "r"(last)
               : "memory");
  return before;
}

// Each lane names a row of 4 floats, and gets one float from each run of 8 rows.
ALWAYS_INLINE float4 load_matrices(__local const float *row) {
  uint x, y, z, w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "r"(LOCAL_ADDRESS(row))
               : "memory");
  return FLOAT4(as_float(x), as_float(y), as_float(z), as_float(w));
}

// A warp's 16 x 8 x 8 product plus `sums`. The low 13 bits of each operand are ignored.
ALWAYS_INLINE float4 tensor_multiply_add(float4 a, float2 b, float4 sums) {
  float x, y, z, w;
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
      : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
      : "r"(as_uint(a.x)), "r"(as_uint(a.y)), "r"(as_uint(a.z)), "r"(as_uint(a.w)), "r"(as_uint(b.x)),
        "r"(as_uint(b.y)), "f"(sums.x), "f"(sums.y), "f"(sums.z), "f"(sums.w));
  return FLOAT4(x, y, z, w);
}
