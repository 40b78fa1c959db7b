// The vocabulary of the scalar operations over Eigen's widest packet, whose operators the compiler supplies. No lane
// depends on another, and NaN, infinities and denormals give what the standard library gives. For kernels.cc alone.
#pragma once

#if defined(__AVX512F__) && !defined(__clang__)  // GCC 12 warns about its own intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#define EIGEN_FAST_MATH 0  // Otherwise sqrt is an estimate that fails on denormals and infinity.
#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "primitiv/devices/eigen/kernels.h"

namespace primitiv::cpu::PRIMITIV_ISA {

namespace simd = Eigen::internal;

using Floats = simd::packet_traits<float>::type;
using Ints [[gnu::vector_size(sizeof(Floats))]] = std::int32_t;
using Words [[gnu::vector_size(sizeof(Floats))]] = std::uint32_t;

inline constexpr u32 LANES = sizeof(Floats) / sizeof(float);
inline constexpr float INF = std::numeric_limits<float>::infinity();
static_assert(LANES >= 4 && LANES <= MAX_LANES);

template <typename To, typename From>
[[gnu::always_inline]] inline To bits(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename Packet = Floats>
[[gnu::always_inline]] inline Packet load(const float *from) {
  return simd::ploadu<Packet>(from);
}

template <typename Packet>
[[gnu::always_inline]] inline void store(float *to, Packet packet) {
  simd::pstoreu(to, packet);
}

inline Floats splat(float x) { return simd::pset1<Floats>(x); }
inline Floats splat(Floats x) { return x; }
inline Ints lane_numbers() { return __builtin_convertvector(simd::plset<Floats>(0.0f), Ints); }

template <typename X, typename Y>
[[gnu::always_inline]] inline Floats choose(Ints condition, X x, Y y) {
  return condition ? splat(x) : splat(y);
}

/// x * y + z, rounded once where the processor can.
template <typename Y, typename Z>
[[gnu::always_inline]] inline Floats multiply_add(Floats x, Y y, Z z) {
  return simd::pmadd(x, splat(y), splat(z));
}

inline Floats index_code(Floats x) {
  const Ints valid = 0.0f <= x && x < static_cast<float>(plan::INDEX_LIMIT);
  const Ints index = __builtin_convertvector(choose(valid, x, 0.0f), Ints);
  return choose(valid, bits<Floats>(bits<Words>(index) + plan::INDEX_BIAS), INF);
}

inline Floats index_value(Floats code) {
  const Words index = bits<Words>(code) - plan::INDEX_BIAS;
  return choose(index < plan::INDEX_LIMIT, __builtin_convertvector(bits<Ints>(index), Floats), INF);
}

inline Floats fabs(Floats x) { return simd::pabs(x); }
inline Floats with_sign_of(Floats x, Floats size) {
  return bits<Floats>(bits<Words>(size) | (bits<Words>(x) & 0x80000000U));
}
inline Floats round_bf16(Floats x) {
  const auto word = bits<Words>(x);
  return choose(x != x, std::numeric_limits<float>::quiet_NaN(),  // NOLINT(misc-redundant-expression)
                bits<Floats>((word + 0x7fff + (word >> 16 & 1)) & 0xffff0000));
}

#if defined(__F16C__) && defined(__AVX512F__)
inline __m256i to_f16(Floats x) { return _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
inline Floats from_f16(__m256i x) { return _mm512_cvtph_ps(x); }
#elif defined(__F16C__)
inline __m128i to_f16(Floats x) { return _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
inline Floats from_f16(__m128i x) { return _mm256_cvtph_ps(x); }
#endif

/// Adding a number whose last place is that of the result rounds the sum there.
inline Floats round_f16(Floats x) {
#ifdef __F16C__
  return from_f16(to_f16(x));
#else
  const Floats size = fabs(x), bounded = choose(size < 0x1p-14f, 0x1p-14f, choose(size < 65536.0f, size, 65536.0f));
  const Floats rounder = bits<Floats>(bits<Words>(bounded) & 0x7f800000) * 0x1p13f;
  return with_sign_of(x, choose(65520.0f <= size, INF, (size + rounder) - rounder));
#endif
}

inline Floats round_u8(Floats x) { return (choose(0.0f < x, choose(x < 255.0f, x, 255.0f), 0.0f) + 0x1p23f) - 0x1p23f; }

inline Floats floor(Floats x) { return simd::pfloor(x); }
inline Floats sqrt(Floats x) { return simd::psqrt(x); }
inline Floats sin(Floats x) { return simd::psin(x); }
inline Floats cos(Floats x) { return simd::pcos(x); }
inline Floats tan(Floats x) { return sin(x) / cos(x); }

/// exp(x) as 2^exponent * (1 + fraction).
struct Exponential {
  Ints exponent;
  Floats fraction;
};

[[gnu::always_inline]] inline Exponential split_exponential(Floats x) {
  constexpr float ROUNDER = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  constexpr float LOG2_E = 1.44269504f, LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;
  const Floats shifted = multiply_add(x, LOG2_E, ROUNDER), n = shifted - ROUNDER;
  const Floats r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x)), square = r * r;
  const Floats high = multiply_add(r, 1.0f / 5040, 1.0f / 720), middle = multiply_add(r, 1.0f / 120, 1.0f / 24);
  const Floats series = multiply_add(multiply_add(high, square, middle), square, multiply_add(r, 1.0f / 6, 0.5f));
  return {bits<Ints>(bits<Words>(shifted) - bits<u32>(ROUNDER)), multiply_add(series, square, r)};
}

inline Floats power_of_two(Ints exponent) { return bits<Floats>((bits<Words>(exponent) + 127) << 23); }

[[gnu::always_inline]] inline Floats exp(Floats x) {
  // Lanes that give 0 are kept out of the arithmetic: masks make them common, and underflow is slow on some processors.
  const Ints vanishes = x < -104.0f;
  const auto [exponent, fraction] = split_exponential(choose(vanishes, 0.0f, choose(89.0f < x, 89.0f, x)));
  const Floats half = power_of_two(exponent >> 1), rest = power_of_two(exponent - (exponent >> 1));
  return choose(vanishes, 0.0f, multiply_add(fraction, half, half) * rest);
}

[[gnu::always_inline]] inline Floats expm1(Floats x) {
  const auto [exponent, fraction] = split_exponential(choose(x < -20.0f, -20.0f, choose(89.0f < x, 89.0f, x)));
  const Floats half = power_of_two(exponent - 1);
  return choose(fabs(x) < 0x1p-25f, x, 2.0f * multiply_add(fraction, half, half - 0.5f));
}

[[gnu::always_inline]] inline Floats tanh(Floats x) {
  const Floats size = fabs(x);
  const auto [exponent, fraction] = split_exponential(choose(10.0f < size, 20.0f, size + size));
  const Floats scale = power_of_two(exponent), excess = multiply_add(fraction, scale, scale - 1.0f);
  return with_sign_of(x, excess / (excess + 2.0f));
}

inline Floats log(Floats x) {
  constexpr float SMALLEST_NORMAL = 0x1p-126f, LOG_OF_SCALE = 16.6355323f;
  const Ints denormal = x < SMALLEST_NORMAL;
  return simd::plog(choose(denormal, x * 0x1p24f, x)) - choose(denormal, LOG_OF_SCALE, 0.0f);
}

inline Floats log1p(Floats x) {
  const Floats sum = 1.0f + x;  // The quotient below undoes this rounding.
  return choose(sum == 1.0f || sum == INF, x, log(sum) * (x / (sum - 1.0f)));
}

/// The coefficients start with that of the highest power.
template <typename... Rest>
[[gnu::always_inline]] inline Floats polynomial(Floats x, float first, Rest... rest) {
  Floats sum = splat(first);
  ((sum = multiply_add(sum, x, rest)), ...);
  return sum;
}

/// erf(x) is t / sqrt(1 + t^2), where t / x is a minimax fit over x^2. That form damps the fit's error as it nears 1.
inline Floats erf(Floats x) {
  const Floats size = choose(4.0f < fabs(x), 4.0f, fabs(x));
  const Floats t = size * polynomial(size * size, 2.18802853e-07f, -1.59290221e-06f, 2.5123456e-05f, 9.33452538e-05f,
                                     0.00146017806f, 0.0125898123f, 0.0804802924f, 0.34221971f, 1.12837923f);
  return with_sign_of(x, t / sqrt(multiply_add(t, t, 1.0f)));
}

/// x^y for a normal, positive x. The logarithm's error is multiplied by y, so that is computed in double precision.
inline Floats positive_power(Floats x, Floats y) {
  using Doubles [[gnu::vector_size(2 * sizeof(Floats))]] = double;
  constexpr u32 SQRT_HALF = 0x3f3504f3;
  // x is 2^exponent * mantissa, where the mantissa lies within a factor of sqrt(2) of 1.
  const Ints exponent = bits<Ints>(bits<Words>(x) - SQRT_HALF) >> 23;
  const Doubles mantissa =
      __builtin_convertvector(bits<Floats>(bits<Words>(x) - (bits<Words>(exponent) << 23)), Doubles);
  // log(mantissa) is 2 atanh(s). The later terms of that series are small enough for single precision.
  const Doubles s = (mantissa - 1.0) / (mantissa + 1.0), square = s * s;
  const Floats late =
      polynomial(__builtin_convertvector(square, Floats), 1.0f / 13, 1.0f / 11, 1.0f / 9, 1.0f / 7, 0.2f);
  const Doubles series = (__builtin_convertvector(late, Doubles) * square + 1.0 / 3) * square + 1.0;
  const Doubles log = __builtin_convertvector(exponent, Doubles) * std::numbers::ln2 + (s + s) * series;
  const Doubles product = log * __builtin_convertvector(y, Doubles);
  const Floats high = __builtin_convertvector(product, Floats);
  const Floats low = __builtin_convertvector(product - __builtin_convertvector(high, Doubles), Floats);
  // NaN marks the results near overflow or underflow.
  const Floats power = exp(high);
  return choose(fabs(high) < 80.0f, multiply_add(power, low, power), std::numeric_limits<float>::quiet_NaN());
}

/// The standard library takes the lanes with special cases.
[[gnu::noinline]] inline Floats pow(Floats x, Floats y) {
  Floats result = choose(0x1p-126f <= x && x < INF, positive_power(x, y), std::numeric_limits<float>::quiet_NaN());
  const Ints is_special = result != result;  // NOLINT(misc-redundant-expression)
  if (!simd::predux_any(bits<Floats>(is_special))) return result;
  for (u32 lane = 0; lane < LANES; ++lane) {
    if (is_special[lane] != 0) result[lane] = ::powf(x[lane], y[lane]);
  }
  return result;
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
