// OpenCL C's side of what shared kernel code assumes; dialect.glsl is the other. The shared files are scalar.cl, map.cl,
// rows.cl and product_operands.cl, and generated statements. They keep to what both languages have: no pointers, casts,
// typedefs, braced initializers or token pasting, and a `u` on every unsigned literal.

#pragma OPENCL FP_CONTRACT OFF

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define STRUCT(name)        \
  typedef struct name name; \
  struct name
#define BOTH(x, y) ((x) & (y))
#define FLOAT4(a, b, c, d) ((float4)(a, b, c, d))
#define LOAD4(buffer, address) (*(__global const float4 *)((buffer) + (address)))
#define STORE4(buffer, address, a, b, c, d) (*(__global float4 *)((buffer) + (address)) = FLOAT4(a, b, c, d))
#define AFTER_LOADS
#define ADD_ATOMICALLY(cell, x) add_atomically(&(cell), x)

#define LOOP_KERNEL \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void run_loop(BUFFER_PARAMETERS, WORD_PARAMETERS)
#define LOCAL __local
#define AT_FILE_SCOPE(declarations)
#define AT_KERNEL_SCOPE(declarations) declarations

// How a function is given a product's geometry, and how it reads it.
#define GEOMETRY const Geometry *g
#define G (*g)

#if HAS_PTX
// In an unrolled loop, NVIDIA's compiler (driver 580) can pass the built-in function an operand that is off by one.
#define mul_hi(a, b) (uint)((ulong)(a) * (b) >> 32)
#endif

void add_atomically(volatile __global float *cell, float x) {
#if HAS_PTX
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

// How a loop kernel gets its words, WORD(i), and the number of its work-group within its step.
#if HAS_TABLE
#define WORD_PARAMETERS __global const uint *restrict table, uint start, uint steps
#define WORD(i) words[i]
#define FIND_GROUP                                                                 \
  SHARE_BUFFERS                                                                    \
  uint group = get_group_id(0), step = 0u;                                         \
  for (uint above = steps - 1u; step < above;) {                                   \
    uint middle = (step + above) >> 1;                                             \
    bool is_later = table[start + middle] <= group;                                \
    step = is_later ? middle + 1u : step;                                          \
    above = is_later ? above : middle;                                             \
  }                                                                                \
  group -= step == 0u ? 0u : table[start + step - 1u];                             \
  __global const uint *restrict words = table + start + steps + step * WORD_COUNT;
#else
#define WORD_PARAMETERS Words words
#define WORD(i) words.at[i]
#define FIND_GROUP SHARE_BUFFERS uint group = get_group_id(0);
#endif
