// Makes CUDA C++ read the part of OpenCL C that the kernels use; see dialects/opencl.cl.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define __kernel extern "C" __global__
#define reqd_work_group_size(x, y, z) launch_bounds(x)
#define __global
#define __local
#define restrict __restrict__
#define get_group_id(axis) blockIdx.x
#define get_num_groups(axis) gridDim.x
#define get_local_id(axis) threadIdx.x
#define barrier(fence) __syncthreads()
#define mem_fence(fence) __threadfence_block()

#define as_float __uint_as_float
#define as_uint __float_as_uint
#define convert_float(x) ((float)(x))
#define convert_uint(x) ((uint)(x))
#define convert_ulong(x) ((ulong)(x))
#define INFINITY as_float(0x7f800000u)

// CUDA's own float4 has no arithmetic, and cannot be set to 0.
struct alignas(16) Four {
  float x, y, z, w;

  Four() = default;
  Four(float a, float b, float c, float d) : x(a), y(b), z(c), w(d) {}
  Four(int all) : Four(all, all, all, all) {}
  Four(float) = delete;  // Or OpenCL's literal (float4)(a, b, c, d) would compile, and mean d.
  void operator+=(Four other) { *this = Four(x + other.x, y + other.y, z + other.z, w + other.w); }
};
#define float4 Four

#define ALWAYS_INLINE static __forceinline__
#define UINT2 make_uint2
#define UINT4 make_uint4
#define FLOAT2 make_float2
#define FLOAT4 Four
#define LOCAL __shared__
#define LOCAL_ADDRESS(pointer) ((uint)__cvta_generic_to_shared(pointer))
#define HOPPER
#define add_atomically atomicAdd
#define atomic_max atomicMax
#define atomic_min atomicMin

ALWAYS_INLINE float widen_F16(uint bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((ushort)bits));
  return x;
}

ALWAYS_INLINE uint narrow_F16(float x) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// Programmatic dependent launch: in a CUDA graph, a kernel may start before its predecessor has ended, so it must wait
// before it touches any buffer. A small kernel then lets its own successor start early. A large one does not, since the
// successor's groups would be spread unevenly over the device.
#if __CUDA_ARCH__ >= 900
#define AWAIT_EARLIER_KERNELS asm volatile("griddepcontrol.wait;" ::: "memory");
#define ADMIT_NEXT_KERNEL asm volatile("griddepcontrol.launch_dependents;");
#define PREFETCH(pointer) asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(pointer)))
#define ADD4_ATOMICALLY(cell, a, b, c, d)                                                                        \
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(&(cell))), "f"(a), \
               "f"(b), "f"(c), "f"(d) : "memory")
#else
#define AWAIT_EARLIER_KERNELS
#define ADMIT_NEXT_KERNEL
#define PREFETCH(pointer)
#define ADD4_ATOMICALLY(cell, a, b, c, d) \
  (atomicAdd(&(cell), a), atomicAdd(&(cell) + 1, b), atomicAdd(&(cell) + 2, c), atomicAdd(&(cell) + 3, d))
#endif
#define FOLLOW_EARLIER_KERNELS \
  AWAIT_EARLIER_KERNELS        \
  if (gridDim.x <= 16) {       \
    ADMIT_NEXT_KERNEL          \
  }
