// Elements of each type, a packet at a time: conversions, and products with a vector. For kernels.cc alone.
#pragma once

#include "primitiv/devices/eigen/loop_kernels.h"

namespace primitiv::cpu::PRIMITIV_ISA {

using plan::Type;

using Shorts [[gnu::vector_size(sizeof(Floats) / 2)]] = std::uint16_t;
using Bytes [[gnu::vector_size(sizeof(Floats) / 4)]] = std::uint8_t;

template <Type TYPE>
struct Narrow {
  static constexpr std::size_t SIZE = TYPE == Type::U8 ? 1 : TYPE == Type::F32 ? 4 : 2;

  /// Like all loads, it may read past the end of an array.
  [[gnu::always_inline]] static Floats load(const void *array, std::size_t address) {
    const char *from = static_cast<const char *>(array) + address * SIZE;
    if constexpr (TYPE == Type::F32) return PRIMITIV_ISA::load(static_cast<const float *>(array) + address);
    if constexpr (TYPE == Type::U8) {
      Bytes bytes;
      __builtin_memcpy(&bytes, from, sizeof bytes);
      return __builtin_convertvector(__builtin_convertvector(bytes, Ints), Floats);
    }
    Shorts shorts;
    __builtin_memcpy(&shorts, from, sizeof shorts);
#ifdef __F16C__
    if constexpr (TYPE == Type::F16) return from_f16(bits<decltype(to_f16(Floats()))>(shorts));
#endif
    const Words words = extended(shorts);
    if constexpr (TYPE == Type::BF16) return bits<Floats>(words << 16);
    const Words size = words & 0x7fff;
    const Floats subnormal = __builtin_convertvector(bits<Ints>(size), Floats) * 0x1p-24f;
    const Words others = (size << 13) + (size < 0x7c00 ? Words{} + (112U << 23) : Words{} + (224U << 23));
    return with_sign_of(bits<Floats>(words << 16), choose(size < 0x400, subnormal, bits<Floats>(others)));
  }

  /// `x` must fit the type.
  [[gnu::always_inline]] static void store(void *array, std::size_t address, Floats x, u32 count) {
    char *to = static_cast<char *>(array) + address * SIZE;
    const auto write = [&](auto packet) {
      count == LANES ? __builtin_memcpy(to, &packet, sizeof packet) : __builtin_memcpy(to, &packet, count * SIZE);
    };
#ifdef __F16C__
    if constexpr (TYPE == Type::F16) return void(write(to_f16(x)));
#endif
    const auto words = bits<Words>(x);
    if constexpr (TYPE == Type::U8) {
      write(__builtin_convertvector(bits<Words>(x + 0x1p23f), Bytes));
    } else if constexpr (TYPE == Type::BF16) {
      write(__builtin_convertvector(words >> 16, Shorts));
    } else {
      const Words size = words & 0x7fffffff, subnormal = bits<Words>(fabs(x) + 0.5f) & 0x7ff;
      const Words others = size < 0x7f800000 ? (size - (112U << 23)) >> 13 : size >> 13 & 0x7fff;
      write(__builtin_convertvector((words >> 16 & 0x8000) | (size < 0x38800000 ? subnormal : others), Shorts));
    }
  }

 private:
  // GCC would convert each half by itself.
  [[gnu::always_inline]] static Words extended(Shorts x) {
#if defined(__AVX512F__)
    return bits<Words>(_mm512_cvtepu16_epi32(bits<__m256i>(x)));
#elif defined(__AVX2__)
    return bits<Words>(_mm256_cvtepu16_epi32(bits<__m128i>(x)));
#else
    return __builtin_convertvector(x, Words);
#endif
  }
};

template <typename Work>
[[gnu::always_inline]] inline void with_type(Type type, const Work &work) {
  if (type == Type::BF16) return work(Narrow<Type::BF16>());
  if (type == Type::F16) return work(Narrow<Type::F16>());
  work(Narrow<Type::U8>());
}

[[gnu::flatten]] inline void widen(const Grid &to, const NarrowLines &from, u32 width, u32 height) {
  with_type(from.type, [&](auto elements) {
    for (u32 line = 0; line < height; ++line) {
      float *target = to.data + line * to.pitch;
      const std::size_t first = from.first + line * from.pitch;
      u32 i = 0;
      for (; i + LANES <= width; i += LANES) store(target + i, elements.load(from.array, first + i));
      if (i == width) continue;
      const Floats rest = elements.load(from.array, first + i);
      __builtin_memcpy(target + i, &rest, (width - i) * sizeof(float));
    }
  });
}

[[gnu::flatten]] inline void narrow(const NarrowLines &to, const Grid &from, u32 width, u32 height) {
  with_type(to.type, [&](auto elements) {
    for (u32 line = 0; line < height; ++line) {
      const float *source = from.data + line * from.pitch;
      const std::size_t first = to.first + line * to.pitch;
      u32 i = 0;
      for (; i + LANES <= width; i += LANES) elements.store(to.array, first + i, load(source + i), LANES);
      if (i < width) elements.store(to.array, first + i, load(source + i), width - i);
    }
  });
}

/// Adds COUNT columns of the matrix, each times its factor. The columns after them are fetched meanwhile.
template <u32 COUNT, typename Elements>
[[gnu::always_inline]] inline void add_columns(float *sums, NarrowLines matrix, const float *factors, u32 rows) {
  const Ints in_tail = lane_numbers() < static_cast<int>(rows % LANES);
  for (u32 i = 0; i < rows; i += LANES) {
    Floats sum = load(sums + i);
#pragma GCC unroll 8
    for (u32 k = 0; k < COUNT; ++k) {
      const std::size_t address = matrix.first + k * matrix.pitch + i;
      __builtin_prefetch(static_cast<const char *>(matrix.array) + (address + COUNT * matrix.pitch) * Elements::SIZE);
      sum = multiply_add(Elements::load(matrix.array, address), factors[k], sum);
    }
    if (i + LANES <= rows) {
      store(sums + i, sum);
    } else {
      store(sums + i, choose(in_tail, sum, load(sums + i)));
    }
  }
}

/// Adds the products of COUNT rows of the matrix with the vector. The rows after them are fetched meanwhile.
template <u32 COUNT, typename Elements>
[[gnu::always_inline]] inline void add_rows(float *sums, NarrowLines matrix, const float *vector, u32 depth) {
  Floats totals[COUNT] = {};
  for (u32 k = 0; k < depth; k += LANES) {
    const Ints exists = lane_numbers() < static_cast<int>(depth - k);
    const Floats factors = choose(exists, load(vector + k), 0.0f);
#pragma GCC unroll 8
    for (u32 i = 0; i < COUNT; ++i) {
      const std::size_t address = matrix.first + i * matrix.pitch + k;
      __builtin_prefetch(static_cast<const char *>(matrix.array) + (address + COUNT * matrix.pitch) * Elements::SIZE);
      totals[i] = multiply_add(choose(exists, Elements::load(matrix.array, address), 0.0f), factors, totals[i]);
    }
  }
  for (u32 i = 0; i < COUNT; ++i) {
    sums[i] += fold_lanes<formulas::ADD, LANES / 2>(totals[i], std::make_integer_sequence<u32, LANES>());
  }
}

[[gnu::flatten]] inline void multiply_vector(float *sums, const NarrowLines &matrix, bool transposed,
                                             const float *vector, u32 rows, u32 depth) {
  const auto multiply = [&]<typename Elements>(Elements) {
    constexpr u32 LINES = 8;
    const auto from = [&](u32 line) {
      return NarrowLines{matrix.type, matrix.array, matrix.first + line * matrix.pitch, matrix.pitch};
    };
    u32 line = 0;
    if (transposed) {
      for (; line + LINES <= rows; line += LINES) add_rows<LINES, Elements>(sums + line, from(line), vector, depth);
      for (; line < rows; ++line) add_rows<1, Elements>(sums + line, from(line), vector, depth);
    } else {
      for (; line + LINES <= depth; line += LINES) add_columns<LINES, Elements>(sums, from(line), vector + line, rows);
      for (; line < depth; ++line) add_columns<1, Elements>(sums, from(line), vector + line, rows);
    }
  };
  is_narrow(matrix.type) ? with_type(matrix.type, multiply) : multiply(Narrow<Type::F32>());
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
