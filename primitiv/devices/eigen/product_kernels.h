// What products are made of: the register tile, and the gathering of image patches. For kernels.cc alone.
#pragma once

#include "primitiv/devices/eigen/packet.h"

namespace primitiv::cpu::PRIMITIV_ISA {

/// The sums of a tile fill three quarters of the vector registers.
inline constexpr u32 PANEL_PACKETS = EIGEN_ARCH_ARM64 || LANES == 16 ? 4 : 2;

template <u32 PACKETS, u32 COLUMNS>
[[gnu::flatten]] void multiply(const Panels &panels) {
  Floats sums[COLUMNS][PACKETS];
  const auto for_each_sum = [&](auto visit) {
    const std::ptrdiff_t pitch = panels.sums.pitch;
    float *column = panels.sums.data;
    asm volatile("" : "+r"(column));  // Addresses are cheaper to compute anew than to keep.
#pragma GCC unroll 8
    for (u32 j = 0; j < COLUMNS; ++j, column += pitch) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < PACKETS; ++i) visit(sums[j][i], column + i * LANES);
    }
  };
  for_each_sum([](Floats &sum, const float *place) {
    sum = splat(0.0f);
    __builtin_prefetch(place);
  });

  // Two pointers and two multiples of the pitch reach all columns of b without running out of registers.
  const std::ptrdiff_t a_pitch = panels.a.pitch, b_step = panels.b.step, b_pitch = panels.b.pitch;
  const float *a = panels.a.data, *b[2] = {panels.b.data, panels.b.data + (COLUMNS > 3 ? 3 * b_pitch : 0)};
  const auto advance = [&] {
    Floats column[PACKETS];
#pragma GCC unroll 4
    for (std::size_t i = 0; i < PACKETS; ++i) column[i] = load(a + i * LANES);
#pragma GCC unroll 8
    for (u32 j = 0; j < COLUMNS; ++j) {
      const Floats factor = splat(b[j / 3][j % 3 * b_pitch]);
#pragma GCC unroll 4
      for (u32 i = 0; i < PACKETS; ++i) sums[j][i] = multiply_add(column[i], factor, sums[j][i]);
    }
    a += a_pitch;
    b[0] += b_step;
    b[1] += b_step;
    asm("" : "+r"(a), "+r"(b[0]), "+r"(b[1]));  // Keeps the compiler from making a pointer for each unrolled load.
  };
  u32 left = panels.depth;
  if (float *packed = panels.packed_a) {
    for (; left > 0; --left) {
      constexpr std::ptrdiff_t LEAD = 16;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < PACKETS; ++i, packed += LANES) {
        if (i * LANES % 16 == 0) __builtin_prefetch(a + LEAD * a_pitch + i * LANES);
        store(packed, load(a + i * LANES));
      }
      advance();
    }
  }
  const Grid ahead = panels.ahead.first;
  const u32 fetches = panels.ahead.count > 0 ? left / 4 : 0;
  for (u32 i = 0; i < fetches; ++i) {
    const float *wanted = ahead.data + i % 4 * 2 * ahead.step + i / 4 * ahead.pitch;
    for (u32 grids = panels.ahead.count;; wanted += panels.ahead.gap) {
      __builtin_prefetch(wanted, 0, 2);
      __builtin_prefetch(wanted + ahead.step, 0, 2);
      // A narrow panel never needs a second grid.
      if (PACKETS * LANES <= 16 || --grids == 0) break;
    }
#pragma GCC unroll 2
    for (u32 repeat = 0; repeat < 4; ++repeat) advance();
  }
#pragma GCC unroll 2
  for (left -= 4 * fetches; left > 0; --left) advance();

  if (panels.adds) for_each_sum([](Floats &sum, const float *place) { sum += load(place); });
  for_each_sum([](const Floats &sum, float *place) { store(place, sum); });
}

/// Walks down the rows of the patch matrix a packet at a time, and tells where each lane lies in the images.
class PatchRows {
 public:
  PatchRows(const plan::Product &product, u32 first)
      : across_(product.windows[0]),
        down_(product.windows[1]),
        deep_(product.windows[2]),
        image_size_(across_.input * down_.input * deep_.input * product.channels * product.batches[1]),
        column_(first % across_.output),
        row_(first / across_.output % down_.output),
        layer_(first / across_.output / down_.output % deep_.output),
        image_(first / across_.output / down_.output / deep_.output * image_size_) {}

  void advance(u32 count) {
    runs = 0;
    for (u32 lane = 0; lane < count;) {
      const u32 left = column_ * across_.stride + across_.origin, top = row_ * down_.stride + down_.origin;
      const u32 front = layer_ * deep_.stride + deep_.origin,
                line = (top + front * down_.input) * across_.input + image_;
      const Ints later = lane_numbers() >= static_cast<int>(lane);
      const Words xs = (bits<Words>(lane_numbers()) - lane) * static_cast<u32>(across_.stride) + left;
      x = later ? xs : x;
      y = later ? Words{} + top : y;
      z = later ? Words{} + front : z;
      starts = later ? xs + line : starts;
      const std::int64_t start = std::int64_t{left + line} - lane;
      if (runs == 0 || run_starts[runs - 1] != start) {
        run_lanes[runs] = static_cast<int>(lane);
        run_starts[runs++] = start;
      }
      const u32 taken = count - lane < across_.output - column_ ? count - lane : across_.output - column_;
      lane += taken;
      if ((column_ += taken) < across_.output) break;
      column_ = 0;
      if (++row_ < down_.output) continue;
      row_ = 0;
      if (++layer_ == deep_.output) layer_ = 0, image_ += image_size_;
    }
  }

  Words x = {}, y = {}, z = {}, starts = {};  ///< What tap 0 reads along each axis, and its address, all modulo 2^32.
  /// If the stride is 1, the lanes form runs of consecutive addresses. Each has a first lane, and an address for lane
  /// 0.
  u32 runs = 0;
  int run_lanes[LANES];
  std::int64_t run_starts[LANES];

 private:
  plan::Window across_, down_, deep_;
  u32 image_size_, column_, row_, layer_, image_;
};

[[gnu::flatten]] inline void gather_patches(const Grid &output, const plan::Product &product, const float *images,
                                            u32 first_row, u32 rows, const PatchColumns &columns) {
  const u32 width = product.windows[0].input, height = product.windows[1].input, depth = product.windows[2].input;
  const std::int64_t taps = columns.taps, plane = std::int64_t{width} * height * depth, pitch = output.pitch;
  PatchRows patch(product, first_row);
  for (u32 row = 0; row < rows; row += LANES) {
    const u32 count = rows - row < LANES ? rows - row : LANES;
    patch.advance(count);
    Ints inside[PatchColumns::MOST];
    const Words heights = lane_numbers() < static_cast<int>(count) ? Words{} + height : Words{};
    for (u32 i = 0; i < taps; ++i) inside[i] = (patch.x + columns.dx[i] < width) & (patch.y + columns.dy[i] < heights);
    for (u32 i = 0; columns.has_depth && i < taps; ++i) inside[i] &= patch.z + columns.dz[i] < depth;
    const auto for_each_column = [&](auto visit) {
      float *to = output.data + row;
      for (std::int64_t left = columns.count, shift = 0; left > 0; left -= taps, shift += plane) {
        const std::int64_t end = left < taps ? left : taps;
        for (std::int64_t i = 0; i < end; ++i, to += pitch) visit(to, inside[i], columns.offsets[i] + shift);
      }
    };

    // A few runs are each read as a whole packet and masked, unless that would stray outside the images.
    constexpr u32 MAX_RUNS = LANES / 2;
    bool by_packets = product.windows[0].stride == 1 && patch.runs <= MAX_RUNS;
    for (u32 run = 0; by_packets && run < patch.runs; ++run) {
      const std::int64_t start = patch.run_starts[run];
      by_packets = start + columns.lowest >= 0 && start + columns.highest <= columns.image_floats;
    }
    if (!by_packets) {
      for_each_column([images, starts = patch.starts](float *to, Ints mask, std::int64_t offset) {
        const Words addresses = (starts + static_cast<u32>(offset)) & bits<Words>(mask);
        Floats values = {};
#pragma GCC unroll 16
        for (u32 lane = 0; lane < LANES; ++lane) values[lane] = images[addresses[lane]];
        store(to, bits<Floats>(bits<Ints>(values) & mask));
      });
      continue;
    }
    for (u32 run = 0; run < patch.runs; ++run) {
      const auto read = [images, start = patch.run_starts[run]](Ints mask, std::int64_t offset) {
        return bits<Floats>(bits<Ints>(load(images + (start + offset))) & mask);
      };
      const Ints later = lane_numbers() >= patch.run_lanes[run];
      if (run == 0) {
        for_each_column([&](float *to, Ints mask, std::int64_t offset) { store(to, read(mask, offset)); });
      } else {
        for_each_column(
            [&](float *to, Ints mask, std::int64_t offset) { store(to, choose(later, read(mask, offset), load(to))); });
      }
    }
  }
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
