// GLSL's side of what shared kernel code assumes; see dialects/opencl.cl. The host defines `precise` and `fma` where they lack.

precision highp float;
precision highp int;
layout(local_size_x = GROUP_SIZE) in;

// A kernel with more groups than one dispatch may have, or with loops too long for one, is dispatched several times.
layout(std140, binding = 0) uniform Args {
  uvec4 dispatch;
  uvec4 args[ARG_FOURS];
};
#define ARG(i) args[(i) / 4][(i) % 4]
#define ROUND dispatch.y
#define get_group_id(axis) (dispatch.x + gl_WorkGroupID.x)
#define get_local_id(axis) gl_LocalInvocationID.x

#define float4 vec4
#define uint2 uvec2
#define uint4 uvec4
#define rint roundEven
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

void sync_group() {
  memoryBarrierShared();
  barrier();
}
#define barrier(fence) sync_group()

#define ALWAYS_INLINE
#define STRUCT(name) struct name
#define BOTH(x, y) ((x) && (y))
#define FLOAT4 vec4
#define LOAD4(array, address) array[(address) >> 2]
#define STORE4(array, address, a, b, c, d) array[(address) >> 2] = vec4(a, b, c, d)
// Narrow elements lie in arrays of words. Another invocation may be storing the rest of a word.
#define WORD_AT(array, address, count, i) array[(address) * count + i]
#define LOAD_BITS8(array, address) (array[(address) >> 2] >> ((address) & 3u) * 8u)
#define LOAD_BITS16(array, address) (array[(address) >> 1] >> ((address) & 1u) * 16u)
#define LOAD_WORDS1(array, address) array[address]
#define LOAD_WORDS2(array, at) uvec2(WORD_AT(array, at, 2u, 0u), WORD_AT(array, at, 2u, 1u))
#define LOAD_WORDS4(array, at) uvec4(LOAD_WORDS2(array, (at) * 2u), LOAD_WORDS2(array, (at) * 2u + 1u))
#define STORE_FIELD(word, mask, shift, a) (atomicAnd(word, ~(mask << (shift))), atomicOr(word, (a) << (shift)))
#define STORE_BITS8(array, address, a) STORE_FIELD(array[(address) >> 2], 0xffu, ((address) & 3u) * 8u, a)
#define STORE_BITS16(array, address, a) STORE_FIELD(array[(address) >> 1], 0xffffu, ((address) & 1u) * 16u, a)
#define STORE_WORDS1(array, address, a) array[address] = (a)
#define STORE_WORDS2(array, at, a, b) (WORD_AT(array, at, 2u, 0u) = (a), WORD_AT(array, at, 2u, 1u) = (b))
#define STORE_WORDS4(array, at, a, b, c, d) (STORE_WORDS2(array, (at) * 2u, a, b), STORE_WORDS2(array, (at) * 2u + 1u, c, d))

// GLSL's own packHalf2x16 may round as it likes, and lose subnormal numbers.
float widen_F16(uint bits) {
  uint size = bits & 0x7fffu;
  uint wide = size < 0x400u ? as_uint(float(size) * 5.9604644775390625e-8) : (size << 13) + ((size < 0x7c00u ? 112u : 224u) << 23);
  return as_float(wide | (bits & 0x8000u) << 16);
}

uint narrow_F16(float x) {
  uint size = as_uint(x) & 0x7fffffffu, sign = (as_uint(x) >> 16) & 0x8000u;
  if (size > 0x7f800000u) return 0x7e00u;
  if (size < 0x38800000u) return sign | uint(roundEven(as_float(size) * 16777216.0));
  return sign | min((size - (112u << 23) + 0xfffu + ((size >> 13) & 1u)) >> 13, 0x7c00u);
}

// Mesa moves a load past a store to another binding, though both may be one buffer, but not into a branch. This one is
// always taken.
#define AFTER_LOADS if (dispatch.z == 0u)

// Takes the cell's sum out and puts it back increased. What another invocation has put there meanwhile is added next.
#define ADD_ATOMICALLY(cell, x)             \
  for (uint rest = as_uint(x); rest != 0u;) \
  rest = atomicExchange(cell, as_uint(as_float(atomicExchange(cell, 0u)) + as_float(rest)))
// Likewise, with minus infinity in the place of 0.
#define MAX_ATOMICALLY(cell, x)                      \
  for (uint rest = as_uint(x); rest != 0xff800000u;) \
  rest = atomicExchange(cell, as_uint(op_MAX(as_float(atomicExchange(cell, 0xff800000u)), as_float(rest))))

#define LOOP_KERNEL void main()
#define FIND_GROUP uint group = get_group_id(0);
#define LOCAL shared
#define AT_FILE_SCOPE(declarations) declarations
#define AT_KERNEL_SCOPE(declarations)

// The geometry is a global, since a parameter would be copied at each call.
#define GEOMETRY int g
#define G geometry
const int g = 0;
