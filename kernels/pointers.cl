// What OpenCL C and CUDA say alike, and GLSL without pointers; see dialect.cl.

#define STRUCT(name)        \
  typedef struct name name; \
  struct name
#define BOTH(x, y) ((x) & (y))
#define LOAD4(buffer, address) (*(__global const float4 *)((buffer) + (address)))
#define STORE4(buffer, address, a, b, c, d) (*(__global float4 *)((buffer) + (address)) = FLOAT4(a, b, c, d))
#define AFTER_LOADS
#define ADD_ATOMICALLY(cell, x) add_atomically(&(cell), x)

#define LOOP_KERNEL \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void run_loop(BUFFER_PARAMETERS, WORD_PARAMETERS)
#define AT_FILE_SCOPE(declarations)
#define AT_KERNEL_SCOPE(declarations) declarations

// How a function is given a product's geometry, and how it reads it.
#define GEOMETRY const Geometry *g
#define G (*g)

#if IS_NVIDIA
// In an unrolled loop, NVIDIA's compiler (driver 580) can pass the built-in function an operand that is off by one.
#define mul_hi(a, b) (uint)((ulong)(a) * (b) >> 32)
#endif
