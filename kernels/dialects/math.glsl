// The functions that the formulas of scalar_ops.h use. GLSL lacks some, lets the others be off by up to 2^-11, and
// leaves them undefined at the edges of their domains. It also lets compilers assume that no NaN exists, so
// comparisons test bits.

#define NOT_A_NUMBER as_float(0x7fc00000u)
#define LN2_HIGH 0.693359375
#define LN2_LOW (-2.12194440e-4)
#define LOG2_E 1.44269504

uint magnitude(float x) { return as_uint(x) & 0x7fffffffu; }
bool is_nan(float x) { return magnitude(x) > 0x7f800000u; }
bool is_finite(float x) { return magnitude(x) < 0x7f800000u; }
bool is_negative(float x) { return as_uint(x) > 0x80000000u; }
float with_sign(float x, float of) { return as_float(as_uint(x) ^ (as_uint(of) & 0x80000000u)); }

bool are_ordered(float x, float y) { return max(magnitude(x), magnitude(y)) <= 0x7f800000u; }
bool is_less(float x, float y) { return are_ordered(x, y) && x < y; }
bool is_at_most(float x, float y) { return are_ordered(x, y) && x <= y; }
bool is_equal(float x, float y) { return are_ordered(x, y) && x == y; }
bool is_unequal(float x, float y) { return !is_equal(x, y); }

// A driver may multiply by an approximate reciprocal. One correction makes 6 / 3 exactly 2.
float divided(float x, float y) {
  precise float rough = x / y;
  precise float better = rough + fma(-rough, y, x) / y;
  return is_finite(better) && rough != 0.0 ? better : rough;
}

// Subnormal numbers count as 0 in arithmetic, so their bits are read as an integer.
float full_sqrt(float x) {
  if (is_negative(x)) return NOT_A_NUMBER;
  if (!is_finite(x) || magnitude(x) == 0u) return x;
  bool is_tiny = as_uint(x) < 0x00800000u;
  float square = is_tiny ? float(2u * as_uint(x)) : x, root = sqrt(square);
  float better = root + fma(-root, root, square) * (0.5 / root);
  return (is_finite(better) ? better : root) * (is_tiny ? 2.64697796e-23 : 1.0);
}

// For |x| up to ln(2) / 2.
float near_expm1(float x) {
  float tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0));
  return x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail)));
}

// x * 2^n for x near 1, in two steps, since 2^n itself may be out of range.
float scaled(float x, float n) {
  int whole = int(clamp(n, -200.0, 200.0));
  precise float result = intBitsToFloat((whole / 2 + 127) << 23) * x * intBitsToFloat((whole - whole / 2 + 127) << 23);
  return whole > 128 ? INFINITY : whole < -150 ? 0.0 : result;
}

// x - n ln(2), nearly exactly.
float less_ln2(float x, float n) {
  precise float rest = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x));
  return rest;
}

float full_exp(float x) {
  float bounded = clamp(x, -110.0, 110.0), n = floor(bounded * LOG2_E + 0.5);
  return is_nan(x) ? x : scaled(1.0 + near_expm1(less_ln2(bounded, n)), n);
}

float expm1(float x) { return is_less(abs(x), 0.34) ? near_expm1(x) : full_exp(x) - 1.0; }

// For 1 + x from sqrt(1/2) to sqrt(2), as 2 atanh(s).
float near_log1p(float x) {
  float s = x / (2.0 + x), z = s * s;
  return x - s * (x - z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0)))));
}

// (n, y) such that a positive, finite x is 2^n e^y, with |y| at most ln(2) / 2.
vec2 log_parts(float x) {
  bool is_tiny = as_uint(x) < 0x00800000u;
  int bits = floatBitsToInt(is_tiny ? float(as_uint(x)) : x), n = (bits - 0x3f3504f3) >> 23;
  return vec2(n - (is_tiny ? 149 : 0), near_log1p(intBitsToFloat(bits - (n << 23)) - 1.0));
}

float full_log(float x) {
  if (magnitude(x) == 0u) return -INFINITY;
  if (is_negative(x)) return NOT_A_NUMBER;
  vec2 parts = log_parts(x);
  return is_finite(x) ? less_ln2(parts.y, -parts.x) : x;
}

float log1p(float x) { return is_less(-0.29, x) && x < 0.41 ? near_log1p(x) : full_log(1.0 + x); }

float positive_pow(float x, float y) {
  if (magnitude(x) == 0u || !is_finite(x) || abs(y) > 1e30) return (x < 1.0) == (y < 0.0) ? INFINITY : 0.0;
  // Twelve bits of y times x's exponent are exact, so whole powers of two leave without rounding.
  vec2 parts = log_parts(x);
  float high = as_float(as_uint(y) & 0xfffff000u), whole = floor(high * parts.x + 0.5);
  precise float twos = (high * parts.x - whole) + (y - high) * parts.x;
  float n = floor(twos + y * parts.y * LOG2_E + 0.5);
  return scaled(1.0 + near_expm1(less_ln2(y * parts.y, n - twos)), whole + n);
}

float full_pow(float x, float y) {
  if (magnitude(y) == 0u || is_equal(x, 1.0)) return 1.0;
  if (!are_ordered(x, y)) return NOT_A_NUMBER;
  if (y == 1.0 || y == 2.0 || y == 3.0) return x * (y > 1.0 ? x : 1.0) * (y > 2.0 ? x : 1.0);
  bool is_whole = !is_finite(y) || floor(y) == y, is_odd = is_whole && is_finite(y) && floor(0.5 * y) != 0.5 * y;
  if (is_negative(x) && is_finite(x) && !is_whole) return NOT_A_NUMBER;
  float result = x == -1.0 ? 1.0 : positive_pow(as_float(magnitude(x)), y);
  return is_odd ? with_sign(result, x) : result;
}

// The sine and cosine. x is reduced in integers, by the 96 bits of 2 / pi that matter at its exponent (Payne and
// Hanek, 1983).
vec2 sin_cos(float x) {
  const uint TWO_OVER_PI[8] =
      uint[8](0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  if (!is_finite(x)) return vec2(NOT_A_NUMBER);
  float r = abs(x);
  uint quadrant = 0u;
  if (r > 0.78) {
    uint start = (magnitude(x) >> 23) - 120u, at = start >> 5, digits = (as_uint(x) & 0x7fffffu) | 0x800000u;
    uvec4 four = uvec4(TWO_OVER_PI[at], TWO_OVER_PI[at + 1u], TWO_OVER_PI[at + 2u], TWO_OVER_PI[at + 3u]);
    uvec3 window = (four.xyz << (start & 31u)) | ((four.yzw >> 1) >> (31u - (start & 31u)));
    uint carry, low = uaddCarry(digits * window.y, mul_hi(digits, window.z), carry);
    uint high = digits * window.x + mul_hi(digits, window.y) + carry;
    quadrant = (high + 0x20000000u) >> 30;
    r = (float(int(high - (quadrant << 30))) + float(low) * 2.32830644e-10) * 1.46291808e-9;
  }
  float z = r * r;
  float s = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0))));
  float c = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z * (1.0 / 3628800.0)))));
  vec2 both = ((quadrant & 1u) == 0u ? vec2(s, c) : vec2(c, -s)) * ((quadrant & 2u) == 0u ? 1.0 : -1.0);
  return vec2(with_sign(both.x, x), both.y);
}

float full_tan(float x) {
  vec2 both = sin_cos(x);
  return both.x / both.y;
}

float full_tanh(float x) {
  float e = expm1(2.0 * min(abs(x), 10.0));
  return is_nan(x) ? x : with_sign(abs(x) > 9.0 ? 1.0 : e / (e + 2.0), x);
}

// Taylor's series, and further out formula 7.1.26 of Abramowitz and Stegun.
float erf(float x) {
  float z = x * x, t = 1.0 / (1.0 + 0.3275911 * abs(x));
  float series = 1.0 / 216.0 + z * (-1.0 / 1320.0 + z * (1.0 / 9360.0 - z * (1.0 / 75600.0)));
  if (is_less(z, 0.5)) return 1.12837917 * (x + x * z * (-1.0 / 3.0 + z * (0.1 + z * (-1.0 / 42.0 + z * series))));
  float tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return is_nan(x) ? x : with_sign(1.0 - tail * full_exp(-z), x);
}

#define fabs abs
#define sqrt full_sqrt
#define exp full_exp
#define log full_log
#define pow full_pow
#define sin(x) sin_cos(x)[0]
#define cos(x) sin_cos(x)[1]
#define tan full_tan
#define tanh full_tanh
