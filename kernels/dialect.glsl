// GLSL's side of what shared kernel code assumes; see dialect.cl. The host defines `precise` and `fma` where they lack.

precision highp float;
precision highp int;
layout(local_size_x = GROUP_SIZE) in;

// A kernel with more groups than one dispatch may have, or with loops too long for one, is dispatched several times.
layout(std140, binding = 0) uniform Words {
  uvec4 dispatch;
  uvec4 words[WORD_FOURS];
};
#define WORD(i) words[(i) / 4][(i) % 4]
#define ROUND dispatch.y
#define get_group_id(axis) (dispatch.x + gl_WorkGroupID.x)
#define get_local_id(axis) gl_LocalInvocationID.x

#define float4 vec4
#define as_float uintBitsToFloat
#define as_uint floatBitsToUint
#define convert_float float
#define convert_uint uint
#define convert_ulong uint  // The host keeps a product's sides below 2^31.
#define INFINITY as_float(0x7f800000u)

uint mul_hi(uint x, uint y) {
  uint high, low;
  umulExtended(x, y, high, low);
  return high;
}

void meet() {
  memoryBarrierShared();
  barrier();
}
#define barrier(fence) meet()

#define ALWAYS_INLINE
#define STRUCT(name) struct name
#define BOTH(x, y) ((x) && (y))
#define FLOAT4 vec4
#define LOAD4(array, address) array[(address) >> 2]
#define STORE4(array, address, a, b, c, d) array[(address) >> 2] = vec4(a, b, c, d)
// Mesa moves a load past a store to another binding, though both may be one buffer, but not into a branch. This one is
// always taken.
#define AFTER_LOADS if (dispatch.z == 0u)

// Takes the cell's sum out and puts it back increased. What another invocation has put there meanwhile is added next.
#define ADD_ATOMICALLY(cell, x)              \
  for (uint rest = as_uint(x); rest != 0u;) \
  rest = atomicExchange(cell, as_uint(as_float(atomicExchange(cell, 0u)) + as_float(rest)))

#define LOOP_KERNEL void main()
#define FIND_GROUP uint group = get_group_id(0);
#define LOCAL shared
#define AT_FILE_SCOPE(declarations) declarations
#define AT_KERNEL_SCOPE(declarations)

// The geometry is a global, since a parameter would be copied at each call.
#define GEOMETRY int g
#define G geometry
const int g = 0;
