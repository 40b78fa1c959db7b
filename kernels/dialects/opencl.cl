// The OpenCL dialect: the macros and functions that kernels need beyond OpenCL C itself. The files of this folder form
// the prelude of every kernel.
//
// CUDA compiles every .cl file but matmul/serial.cl, so those files use no vector literals or swizzles. GLSL compiles
// scalar.cl, narrow.cl, loops/map.cl, loops/rows.cl, matmul/operands.cl and the generated statements. Those also have
// no pointers, casts, typedefs, braced initializers or token pasting, and every unsigned literal in them ends in `u`.

#pragma OPENCL FP_CONTRACT OFF

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UINT2(a, b) ((uint2)(a, b))
#define UINT4(a, b, c, d) ((uint4)(a, b, c, d))
#define FLOAT2(a, b) ((float2)(a, b))
#define FLOAT4(a, b, c, d) ((float4)(a, b, c, d))
#define LOCAL __local
#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))
#define FOLLOW_EARLIER_KERNELS
#define AWAIT_EARLIER_KERNELS
#define ADMIT_NEXT_KERNEL
#define PREFETCH(pointer)
// NVIDIA's OpenCL compiler refuses Hopper's instructions. So they pass through it as comments, and the host uncomments
// them in the PTX.
#define HOPPER "//@"

#define ADD4_ATOMICALLY(cell, a, b, c, d) \
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(&(cell)), "f"(a), "f"(b), "f"(c), "f"(d) : "memory")

// OpenCL C 1.2 converts to and from this type on every device, though few compute in it.
float widen_F16(uint bits) {
  const ushort stored = bits;
  return vload_half(0, (const half *)&stored);
}

uint narrow_F16(float x) {
  ushort stored;
  vstore_half_rte(x, 0, (half *)&stored);
  return stored;
}

void add_atomically(volatile __global float *cell, float x) {
#if IS_NVIDIA
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(cell), "f"(x) : "memory");
#else
  // Bits are compared, since a NaN never equals itself. The first try guesses, since a plain read would be a race.
  volatile __global uint *bits = (volatile __global uint *)cell;
  uint expected, found = 0u;
  do {
    expected = found;
    found = atomic_cmpxchg(bits, expected, as_uint(as_float(expected) + x));
  } while (found != expected);
#endif
}
