// What fused loops are made of: operations, reductions, copies and random numbers over grids. For kernels.cc alone.
#pragma once

#include "primitiv/devices/eigen/packet.h"
#include "primitiv/plan/philox.h"

namespace primitiv::cpu::PRIMITIV_ISA {

namespace formulas {
#define PRIMITIV_ROW(name, arity, formula)                                                                    \
  [[gnu::always_inline]] inline Floats name(Floats a, [[maybe_unused]] Floats b, [[maybe_unused]] Floats c) { \
    return formula;                                                                                           \
  }
PRIMITIV_SCALAR_OPS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
}  // namespace formulas

using Formula = Floats(Floats, Floats, Floats);

/// Bit i of BROADCASTS tells that input i has a step of 0.
template <Formula FORMULA, u32 ARITY, u32 BROADCASTS>
[[gnu::flatten]] void apply_lines(Grid output, const Grid *inputs, u32 width, u32 height) {
  Grid a = inputs[0], b = inputs[ARITY > 1 ? 1 : 0], c = inputs[ARITY > 2 ? 2 : 0];
  for (; height > 0; --height, output.data += output.pitch, a.data += a.pitch, b.data += b.pitch, c.data += c.pitch) {
    const Floats first_a = splat(*a.data), first_b = splat(*b.data), first_c = splat(*c.data);
#pragma GCC unroll 2
    for (std::size_t i = 0; i < width; i += LANES) {
      store(output.data + i, FORMULA((BROADCASTS & 1) != 0 ? first_a : load(a.data + i),
                                     (BROADCASTS & 2) != 0 ? first_b : load(b.data + i),
                                     (BROADCASTS & 4) != 0 ? first_c : load(c.data + i)));
    }
  }
}

template <Formula FORMULA, u32 ARITY, u32 KNOWN = 0, u32 BROADCASTS = 0>
void apply(const Grid &output, const Grid *inputs, u32 width, u32 height) {
  if constexpr (KNOWN == ARITY) {
    // With broadcasts alone only the first lane is wanted, which any variant gets right.
    apply_lines<FORMULA, ARITY, BROADCASTS + 1 == 1 << ARITY ? 0 : BROADCASTS>(output, inputs, width, height);
  } else if (inputs[KNOWN].step == 0) {
    apply<FORMULA, ARITY, KNOWN + 1, BROADCASTS | 1 << KNOWN>(output, inputs, width, height);
  } else {
    apply<FORMULA, ARITY, KNOWN + 1, BROADCASTS>(output, inputs, width, height);
  }
}

template <Formula FORMULA, u32 DISTANCE, u32... LANE>
float fold_lanes(Floats x, std::integer_sequence<u32, LANE...> lanes) {
  if constexpr (DISTANCE == 0) {
    return x[0];
  } else {
    return fold_lanes<FORMULA, DISTANCE / 2>(FORMULA(x, __builtin_shufflevector(x, x, (LANE ^ DISTANCE)...), x), lanes);
  }
}

/// Folds `count` packets that lie `stride` apart, in four independent chains.
template <Formula FORMULA>
[[gnu::always_inline]] inline Floats fold_packets(Floats neutral, const float *from, std::ptrdiff_t stride, u32 count) {
  const auto join = [](Floats a, Floats b) { return FORMULA(a, b, b); };
  Floats first = neutral, second = neutral, third = neutral, fourth = neutral;
  for (; count >= 4; count -= 4, from += 4 * stride) {
    first = join(first, load(from));
    second = join(second, load(from + stride));
    third = join(third, load(from + 2 * stride));
    fourth = join(fourth, load(from + 3 * stride));
  }
  for (; count > 0; --count, from += stride) first = join(first, load(from));
  return join(join(first, second), join(third, fourth));
}

template <Formula FORMULA>
[[gnu::flatten]] void fold_with(Floats neutral, bool along, float *output, Grid input, u32 width, u32 height) {
  if (!along) {
    for (u32 i = 0; i < width; i += LANES) {
      store(output + i, fold_packets<FORMULA>(neutral, input.data + i, input.pitch, height));
    }
    return;
  }
  const u32 tail = width % LANES;
  const Ints in_tail = lane_numbers() < static_cast<int>(tail);
  for (u32 line = 0; line < height; ++line, input.data += input.pitch) {
    Floats total = fold_packets<FORMULA>(neutral, input.data, LANES, width / LANES);
    if (tail != 0) total = FORMULA(total, choose(in_tail, load(input.data + width - tail), neutral), total);
    output[line] = fold_lanes<FORMULA, LANES / 2>(total, std::make_integer_sequence<u32, LANES>());
  }
}

inline void fold(plan::Op op, bool along, float *output, const Grid &input, u32 width, u32 height) {
  switch (op) {
    case plan::Op::MAX: return fold_with<formulas::MAX>(splat(-INF), along, output, input, width, height);
    case plan::Op::MIN: return fold_with<formulas::MIN>(splat(INF), along, output, input, width, height);
    default: return fold_with<formulas::ADD>(splat(0.0f), along, output, input, width, height);
  }
}

/// Copies lines of step 0 or 1 that are at least a packet wide. The last packet overlaps the one before it.
template <typename Packet>
void copy_lines(Grid to, Grid from, u32 width, u32 height) {
  constexpr u32 SIZE = sizeof(Packet) / sizeof(float);
  const u32 last = width - SIZE;
  for (; height > 0; --height, to.data += to.pitch, from.data += from.pitch) {
    if (from.step == 0) {
      const Packet value = simd::pset1<Packet>(*from.data);
      for (u32 i = 0; i < last; i += SIZE) store(to.data + i, value);
      store(to.data + last, value);
    } else {
      for (u32 i = 0; i < last; i += SIZE) store(to.data + i, load<Packet>(from.data + i));
      store(to.data + last, load<Packet>(from.data + last));
    }
  }
}

/// Copies from a grid of pitch 1 in squares, which overlap at the edges.
template <typename Packet>
[[gnu::flatten]] void copy_transposed(Grid to, Grid from, u32 width, u32 height) {
  constexpr u32 SIZE = sizeof(Packet) / sizeof(float);
  for (u32 left = 0; left < width; left += SIZE) {
    const std::ptrdiff_t i = left + SIZE < width ? left : width - SIZE;
    for (u32 top = 0; top < height; top += SIZE) {
      const std::ptrdiff_t line = top + SIZE < height ? top : height - SIZE;
      const float *source = from.data + i * from.step + line;
      float *target = to.data + line * to.pitch + i;
      simd::PacketBlock<Packet, SIZE> square;
#pragma GCC unroll 16
      for (u32 j = 0; j < SIZE; ++j, source += from.step) square.packet[j] = load<Packet>(source);
      simd::ptranspose(square);
#pragma GCC unroll 16
      for (u32 j = 0; j < SIZE; ++j, target += to.pitch) store(target, square.packet[j]);
    }
  }
}

/// Copies to a grid of step 1 with the widest packets that fit, if any do.
template <typename Packet>
bool copy_packets(const Grid &to, const Grid &from, u32 width, u32 height) {
  constexpr u32 SIZE = sizeof(Packet) / sizeof(float);
  if (width >= SIZE && (from.step == 0 || from.step == 1)) {
    copy_lines<Packet>(to, from, width, height);
    return true;
  }
  if (width >= SIZE && height >= SIZE && from.pitch == 1) {
    copy_transposed<Packet>(to, from, width, height);
    return true;
  }
  if constexpr (SIZE > 4) return copy_packets<typename simd::unpacket_traits<Packet>::half>(to, from, width, height);
  return false;
}

inline void copy(const Grid &to, const Grid &from, u32 width, u32 height) {
  if (to.step == 1 && copy_packets<Floats>(to, from, width, height)) return;
  if (to.pitch == 1 && copy_packets<Floats>({to.data, 1, to.step}, {from.data, from.pitch, from.step}, height, width)) {
    return;
  }
  for (u32 line = 0; line < height; ++line) {
    float *target = to.data + line * to.pitch;
    const float *source = from.data + line * from.pitch;
#pragma GCC unroll 4
    for (u32 i = 0; i < width; ++i) target[i * to.step] = source[i * from.step];
  }
}

/// Copies or adds one line, whose source has a step of 0 or 1, with the widest packets that fit.
template <bool ADDS, typename Packet = Floats>
[[gnu::always_inline]] inline void move_line(float *to, const float *from, std::ptrdiff_t step, std::size_t width) {
  constexpr std::size_t SIZE = sizeof(Packet) / sizeof(float);
  const auto put = [&](std::size_t i, Packet x) { store(to + i, ADDS ? load<Packet>(to + i) + x : x); };
  const std::size_t whole = width / SIZE * SIZE;
  if (step == 0) {
    const Packet value = simd::pset1<Packet>(*from);
    for (std::size_t i = 0; i < whole; i += SIZE) put(i, value);
  } else {
#pragma GCC unroll 2
    for (std::size_t i = 0; i < whole; i += SIZE) put(i, load<Packet>(from + i));
  }
  if (whole == width) return;
  if constexpr (SIZE > 4) {
    move_line<ADDS, typename simd::unpacket_traits<Packet>::half>(to + whole, from + whole * step, step, width - whole);
  } else {
    for (std::size_t i = whole; i < whole + 3 && i < width; ++i) to[i] = ADDS ? to[i] + from[i * step] : from[i * step];
  }
}

[[gnu::flatten]] inline void gather_lines(const Grid &to, float *const *lines, u32 width, u32 height) {
  const float zero = 0;
  const Grid target = to;
  for (u32 line = 0; line < height; ++line) {
    const bool is_null = lines[line] == nullptr;
    move_line<false>(target.data + line * target.pitch, is_null ? &zero : lines[line], is_null ? 0 : 1, width);
  }
}

[[gnu::flatten]] inline void scatter_lines(float *const *lines, const Grid &from, bool adds, u32 width, u32 height) {
  const Grid source = from;
  for (u32 line = 0; line < height; ++line) {
    if (lines[line] == nullptr) continue;
    const float *numbers = source.data + line * source.pitch;
    adds ? move_line<true>(lines[line], numbers, source.step, width)
         : move_line<false>(lines[line], numbers, source.step, width);
  }
}

/// Philox keeps each word in the low half of a 64-bit lane, where products are widened for free.
using Longs [[gnu::vector_size(sizeof(Floats))]] = std::uint64_t;

inline Longs multiply_low_halves(Longs x, u32 factor) {
  const Longs y = Longs{} + factor;
#if defined(__AVX512F__)
  return bits<Longs>(_mm512_mul_epu32(bits<__m512i>(x), bits<__m512i>(y)));
#elif defined(__AVX2__)
  return bits<Longs>(_mm256_mul_epu32(bits<__m256i>(x), bits<__m256i>(y)));
#elif defined(__SSE2__) && !defined(__AVX__)
  return bits<Longs>(_mm_mul_epu32(bits<__m128i>(x), bits<__m128i>(y)));
#else
  return (x & 0xffffffff) * y;
#endif
}

/// Two packets of a draw, from one counter for each of `lanes`.
template <u32... LANE>
void draw_packets(float *output, const u32 *draw, u32 counter, std::integer_sequence<u32, LANE...> /*lanes*/) {
  Longs words[4] = {Longs{LANE...} + counter, Longs{}, Longs{} + draw[2], Longs{} + draw[3]};
#pragma GCC unroll 10
  for (u32 round = 0; round < plan::PHILOX_ROUNDS; ++round) {
    const Longs first = multiply_low_halves(words[0], plan::PHILOX_MULTIPLIERS[0]);
    const Longs second = multiply_low_halves(words[2], plan::PHILOX_MULTIPLIERS[1]);
    words[0] = (second >> 32) ^ (words[1] ^ bits<Longs>(Words{} + (draw[0] + round * plan::PHILOX_KEY_STEPS[0])));
    words[2] = (first >> 32) ^ (words[3] ^ bits<Longs>(Words{} + (draw[1] + round * plan::PHILOX_KEY_STEPS[1])));
    words[1] = second;
    words[3] = first;
  }
  const auto uniform = [](Longs x) {
    return __builtin_convertvector(bits<Ints>((bits<Words>(x) >> 8) + 1), Floats) * 0x1p-24f;
  };
  constexpr u32 COUNT = sizeof...(LANE);
  const Longs low = (words[0] & 0xffffffff) | words[1] << 32, high = (words[2] & 0xffffffff) | words[3] << 32;
  store(output, uniform(__builtin_shufflevector(low, high, (LANE / 2 + LANE % 2 * COUNT)...)));
  store(output + LANES, uniform(__builtin_shufflevector(low, high, ((COUNT + LANE) / 2 + LANE % 2 * COUNT)...)));
}

[[gnu::flatten]] inline void draw(float *output, const u32 *draw, u32 counter, u32 count) {
  const u32 words[plan::DRAW_ARGUMENTS] = {draw[0], draw[1], draw[2], draw[3]};  // Stores cannot alias a copy.
  for (u32 i = 0; i < count; i += 2 * LANES) {
    draw_packets(output + i, words, counter + i / 4, std::make_integer_sequence<u32, LANES / 2>());
  }
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
