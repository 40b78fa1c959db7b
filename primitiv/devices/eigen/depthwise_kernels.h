// The innermost loop of depthwise convolutions and their gradients. For kernels.cc alone.
#pragma once

#include "primitiv/devices/eigen/packet.h"

namespace primitiv::cpu::PRIMITIV_ISA {

/// Makes COUNT sums, from sum `first` on, in registers.
template <u32 COUNT>
[[gnu::flatten]] void correlate_run(const Correlation &c, u32 first) {
  Floats sums[COUNT];
#pragma GCC unroll 8
  for (u32 i = 0; i < COUNT; ++i) sums[i] = splat(0.0f);
  const std::ptrdiff_t hop = c.hop, input_step = c.inputs.step, factor_step = c.factors.step;
  for (u32 line = 0; line < c.height; ++line) {
    const float *input = c.inputs.data + first * hop + line * c.inputs.pitch;
    const float *factor = c.factors.data + line * c.factors.pitch;
    for (u32 left = c.width; left > 0; --left, input += input_step, factor += factor_step) {
      const Floats by = load(factor);
#pragma GCC unroll 8
      for (u32 i = 0; i < COUNT; ++i) sums[i] = multiply_add(load(input + i * hop), by, sums[i]);
    }
  }
#pragma GCC unroll 8
  for (u32 i = 0; i < COUNT; ++i) {
    float *to = c.sums + (first + i) * c.sum_step;
    store(to, c.adds ? load(to) + sums[i] : sums[i]);
  }
}

inline void correlate(const Correlation &c) {
  constexpr u32 LONGEST = 8;
  static constexpr void (*RUNS[LONGEST])(const Correlation &, u32) = {
      correlate_run<1>, correlate_run<2>, correlate_run<3>, correlate_run<4>,
      correlate_run<5>, correlate_run<6>, correlate_run<7>, correlate_run<8>};
  // Runs are of nearly equal length, since a short one waits for its own additions.
  for (u32 first = 0, runs = (c.count + LONGEST - 1) / LONGEST; runs > 0; --runs) {
    const u32 length = (c.count - first) / runs;
    RUNS[length - 1](c, first);
    first += length;
  }
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
