// The macros that OpenCL C and CUDA share. GLSL has no pointers, and defines its own versions in opengl.glsl.

#define STRUCT(name)        \
  typedef struct name name; \
  struct name
#define BOTH(x, y) ((x) & (y))
#define LOAD4(buffer, address) (*(__global const float4 *)((buffer) + (address)))
#define STORE4(buffer, address, a, b, c, d) (*(__global float4 *)((buffer) + (address)) = FLOAT4(a, b, c, d))
// Narrow elements go one at a time, or as 1, 2 or 4 whole words. Each address counts what is accessed.
#define LOAD_BITS8(buffer, address) ((__global const uchar *)(buffer))[address]
#define LOAD_BITS16(buffer, address) ((__global const ushort *)(buffer))[address]
#define LOAD_WORDS1(buffer, address) ((__global const uint *)(buffer))[address]
#define LOAD_WORDS2(buffer, address) ((__global const uint2 *)(buffer))[address]
#define LOAD_WORDS4(buffer, address) ((__global const uint4 *)(buffer))[address]
#define STORE_BITS8(buffer, address, a) (((__global uchar *)(buffer))[address] = (a))
#define STORE_BITS16(buffer, address, a) (((__global ushort *)(buffer))[address] = (a))
#define STORE_WORDS1(buffer, address, a) (((__global uint *)(buffer))[address] = (a))
#define STORE_WORDS2(buffer, address, a, b) (((__global uint2 *)(buffer))[address] = UINT2(a, b))
#define STORE_WORDS4(buffer, address, a, b, c, d) (((__global uint4 *)(buffer))[address] = UINT4(a, b, c, d))
#define AFTER_LOADS
#define ADD_ATOMICALLY(cell, x) add_atomically(&(cell), x)
#define MAX_ATOMICALLY(cell, x) max_atomically(&(cell), x)

// Floats without a sign have the order of their bits, and those with one have the opposite order. NaN is the largest.
ALWAYS_INLINE void max_atomically(__global float *cell, float x) {
  const uint bits = x != x ? 0x7fc00000u : as_uint(x);
  if (bits < 0x80000000u) {
    atomic_max((__global int *)cell, (int)bits);
  } else {
    atomic_min((__global uint *)cell, bits);
  }
}

#if HAS_AMPERE
ALWAYS_INLINE float nvidia_round_bf16(float x) {
  uint bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(bits) : "f"(x));
  return as_float(bits);
}
#define round_bf16 nvidia_round_bf16

// The float of the warp's lane whose number differs in the bits of `far`.
ALWAYS_INLINE float from_lane_across(float x, uint far) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(far));
  return x;
}

// A full division has a branch, which would keep the arithmetic of a work-item's elements from overlapping. This is the
// division's fast path alone.
ALWAYS_INLINE float nvidia_sigmoid(float x) {
  const float divisor = 1.0f + exp(-x);
  float rough;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(divisor < 0x1p126f ? divisor : divisor * 0.25f));
  return divisor < 0x1p126f ? fma(rough, fma(-divisor, rough, 1.0f), rough) : rough * 0.25f;
}
#endif

#define LOOP_KERNEL \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void run_loop(BUFFER_PARAMETERS, ARG_PARAMETERS)
#define AT_FILE_SCOPE(declarations)
#define AT_KERNEL_SCOPE(declarations) declarations

// How a function is given a product's geometry, and how it reads it.
#define GEOMETRY const Geometry *g
#define G (*g)

#if IS_NVIDIA
// In an unrolled loop, NVIDIA's compiler (driver 580) can pass the built-in function an operand that is off by one.
#define mul_hi(a, b) (uint)((ulong)(a) * (b) >> 32)
#endif
