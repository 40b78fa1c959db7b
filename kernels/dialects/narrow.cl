// Elements of 16 and 8 bits. `widen_T` reads the low bits of a word, and `narrow_T` takes a number that fits the type.
// The dialect supplies F16's pair, whose `narrow` also rounds, and the loads and stores.

float widen_BF16(uint bits) { return as_float(bits << 16); }
uint narrow_BF16(float x) { return as_uint(x) >> 16; }
float widen_U8(uint bits) { return convert_float(bits & 0xffu); }
uint narrow_U8(float x) { return convert_uint(x); }

#ifndef round_bf16
float round_bf16(float x) {
  uint bits = as_uint(x);
  return as_float((bits & 0x7fffffffu) > 0x7f800000u ? 0x7fc00000u : (bits + 0x7fffu + ((bits >> 16) & 1u)) & 0xffff0000u);
}
#endif

ALWAYS_INLINE float round_f16(float x) { return widen_F16(narrow_F16(x)); }

// Negative numbers and NaN have larger bits than infinity.
float round_u8(float x) { return as_uint(x) > 0x7f800000u ? 0.0f : x < 255.0f ? rint(x) : 255.0f; }
