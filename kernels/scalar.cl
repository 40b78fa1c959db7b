// The vocabulary of generated code: what the formulas of scalar_ops.h use, memory access, and random numbers.

#pragma OPENCL FP_CONTRACT OFF

#define choose(condition, yes, no) ((condition) ? (yes) : (no))
#define LOAD4(buffer, address) (*(__global const float4 *)((buffer) + (address)))
#define STORE4(buffer, address, a, b, c, d) (*(__global float4 *)((buffer) + (address)) = (float4)(a, b, c, d))

float encode_index(uint index) { return as_float(index + INDEX_BIAS); }
uint decode_index(float code) { return as_uint(code) - INDEX_BIAS; }
float index_code(float x) { return x >= 0.0f && x < convert_float(INDEX_LIMIT) ? encode_index(convert_uint(x)) : INFINITY; }
float index_value(float code) { return code == INFINITY ? code : convert_float(decode_index(code)); }

// n / d for any n and a d of at least 2, without a division (Granlund and Montgomery, 1994).
uint quotient(uint n, uint multiplier, uint shift) {
  uint high = mul_hi(n, multiplier);
  return (high + ((n - high) >> 1)) >> shift;
}

float to_uniform(uint bits) { return convert_float((bits >> 8) + 1u) * 5.9604644775390625e-8f; }

// Elements 4 * block to 4 * block + 3 of a draw; see philox.h.
float4 draw4(uint block, uint key0, uint key1, uint c2, uint c3) {
  uint c0 = block, c1 = 0u;
  for (int i = 0; i < 10; ++i) {
    uint next0 = mul_hi(0xCD9E8D57u, c2) ^ c1 ^ key0, next2 = mul_hi(0xD2511F53u, c0) ^ c3 ^ key1;
    c1 = 0xCD9E8D57u * c2;
    c3 = 0xD2511F53u * c0;
    c0 = next0;
    c2 = next2;
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
  return (float4)(to_uniform(c0), to_uniform(c1), to_uniform(c2), to_uniform(c3));
}

float draw1(uint position, uint key0, uint key1, uint c2, uint c3) {
  float4 four = draw4(position >> 2, key0, key1, c2, c3);
  return (position & 2u) == 0u ? ((position & 1u) == 0u ? four.x : four.y) : ((position & 1u) == 0u ? four.z : four.w);
}

void add_atomically(volatile __global float *cell, float x) {
#if HAS_PTX
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(cell), "f"(x) : "memory");
#else
  // Bits are compared, since a NaN never equals itself.
  volatile __global uint *bits = (volatile __global uint *)cell;
  uint expected, found = *bits;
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
#define FIND_GROUP uint group = get_group_id(0);
#endif
