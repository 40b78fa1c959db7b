// The vocabulary of generated code: what the formulas of scalar_ops.h use, indices, and random numbers.

#define choose(condition, yes, no) ((condition) ? (yes) : (no))

float encode_index(uint index) { return as_float(index + INDEX_BIAS); }
uint decode_index(float code) { return as_uint(code) - INDEX_BIAS; }
float index_code(float x) { return x >= 0.0f && x < convert_float(INDEX_LIMIT) ? encode_index(convert_uint(x)) : INFINITY; }
float index_value(float code) { return code == INFINITY ? code : convert_float(decode_index(code)); }

// n / d for any n and a d of at least 2, without a division (Granlund and Montgomery, 1994).
uint quotient(uint n, uint multiplier, uint shift) {
  uint high = mul_hi(n, multiplier);
  return (high + ((n - high) >> 1)) >> shift;
}

// Renumbers lines of `blocks` * 4 items, so that each 32 in a row are 4 items of 8 lines.
uint in_blocks(uint item, uint blocks, uint multiplier, uint shift) {
  uint band = quotient(item / 32u, multiplier, shift), block = item / 32u - band * blocks;
  return ((band * 8u + item % 32u / 4u) * blocks + block) * 4u + item % 4u;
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
  return FLOAT4(to_uniform(c0), to_uniform(c1), to_uniform(c2), to_uniform(c3));
}

float draw1(uint position, uint key0, uint key1, uint c2, uint c3) {
  float4 four = draw4(position >> 2, key0, key1, c2, c3);
  return (position & 2u) == 0u ? ((position & 1u) == 0u ? four.x : four.y) : ((position & 1u) == 0u ? four.z : four.w);
}
