// What attention needs beyond the kernels of loops and products. For kernels.cc alone.
#pragma once

#include "primitiv/devices/eigen/packet.h"

namespace primitiv::cpu::PRIMITIV_ISA {

// A shift by 8 bits leaves the products modulo 2^24 at the top of their words.
[[gnu::flatten]] inline void drop(const Grid &weights, const Dropout &dropout, u32 width, u32 height) {
  const Words limit = Words{} + (dropout.limit << 8);
  const Floats factor = splat(dropout.factor);
  const u32 *of_lines = dropout.of_lines;
  const std::ptrdiff_t pitch = weights.pitch;
  for (u32 i = 0; i < width; i += LANES) {
    Words of_lanes;
    __builtin_memcpy(&of_lanes, dropout.of_lanes + i, sizeof of_lanes);
    of_lanes <<= 8;
    float *packet = weights.data + i;
#pragma GCC unroll 2
    for (u32 line = 0; line < height; ++line, packet += pitch) {
      store(packet, choose(of_lanes * of_lines[line] < limit, load(packet) * factor, 0.0f));
    }
  }
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
