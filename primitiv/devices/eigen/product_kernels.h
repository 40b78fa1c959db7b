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

  bool has_unit_stride() const { return across_.stride == 1; }

  void advance(u32 count) {
    runs = 0;
    for (u32 lane = 0; lane < count;) {
      // These are negative where tap 0 lies in the padding.
      const std::int64_t left = std::int64_t{column_} * across_.stride + across_.origin;
      const std::int64_t top = std::int64_t{row_} * down_.stride + down_.origin;
      const std::int64_t front = std::int64_t{layer_} * deep_.stride + deep_.origin;
      const std::int64_t line = (top + front * down_.input) * across_.input + image_;
      const Ints later = lane_numbers() >= static_cast<int>(lane);
      const Words xs = (bits<Words>(lane_numbers()) - lane) * static_cast<u32>(across_.stride) + static_cast<u32>(left);
      x = later ? xs : x;
      y = later ? Words{} + static_cast<u32>(top) : y;
      z = later ? Words{} + static_cast<u32>(front) : z;
      starts = later ? xs + static_cast<u32>(line) : starts;
      const std::int64_t start = left + line - lane;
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

/// Which lanes of a packet of `count` rows read inside the images, for each tap. The masks lie `stride` apart.
inline void find_inside(Ints *inside, u32 stride, const PatchRows &patch, u32 count, const plan::Product &product,
                        const PatchColumns &columns) {
  const u32 width = product.windows[0].input, depth = product.windows[2].input;
  const Words heights = lane_numbers() < static_cast<int>(count) ? Words{} + product.windows[1].input : Words{};
  for (std::size_t i = 0; i < columns.taps; ++i)
    inside[i * stride] = (patch.x + columns.dx[i] < width) & (patch.y + columns.dy[i] < heights);
  for (std::size_t i = 0; columns.has_depth && i < columns.taps; ++i)
    inside[i * stride] &= patch.z + columns.dz[i] < depth;
}

/// Calls `visit(to, tap, offset)` for each column of the patch matrix, with its line of `output`.
template <typename Visit>
void for_each_column(Grid output, std::int64_t plane, const PatchColumns &columns, Visit visit) {
  const std::int64_t taps = columns.taps;
  for (std::int64_t left = columns.count, shift = 0; left > 0; left -= taps, shift += plane) {
    const std::int64_t end = left < taps ? left : taps;
    for (std::int64_t i = 0; i < end; ++i, output.data += output.pitch)
      visit(output.data, i, columns.offsets[i] + shift);
  }
}

/// Whether whole packets can be read for all columns from this address of tap 0, without straying outside the images.
inline bool stays_inside(std::int64_t start, const PatchColumns &columns) {
  return start + columns.lowest >= 0 && start + columns.highest <= columns.image_floats;
}

inline Floats masked(Floats values, Ints mask) { return bits<Floats>(bits<Ints>(values) & mask); }

/// A few runs are each read as a whole packet and masked. Otherwise each lane is read by itself.
inline void gather_packet(const Grid &output, std::int64_t plane, const float *images, const PatchRows &patch,
                          const Ints *inside, u32 stride, const PatchColumns &columns) {
  bool by_packets = patch.has_unit_stride() && patch.runs <= LANES / 2;
  for (u32 run = 0; by_packets && run < patch.runs; ++run) by_packets = stays_inside(patch.run_starts[run], columns);
  if (!by_packets) {
    return for_each_column(
        output, plane, columns, [=, starts = patch.starts](float *to, std::int64_t tap, std::int64_t offset) {
          const Words addresses = (starts + static_cast<u32>(offset)) & bits<Words>(inside[tap * stride]);
          Floats values = {};
#pragma GCC unroll 16
          for (u32 lane = 0; lane < LANES; ++lane) values[lane] = images[addresses[lane]];
          store(to, masked(values, inside[tap * stride]));
        });
  }
  for (u32 run = 0; run < patch.runs; ++run) {
    const auto read = [=, start = patch.run_starts[run]](std::int64_t tap, std::int64_t offset) {
      return masked(load(images + (start + offset)), inside[tap * stride]);
    };
    const Ints later = lane_numbers() >= patch.run_lanes[run];
    if (run == 0) {
      for_each_column(output, plane, columns,
                      [=](float *to, std::int64_t tap, std::int64_t offset) { store(to, read(tap, offset)); });
    } else {
      for_each_column(output, plane, columns, [=](float *to, std::int64_t tap, std::int64_t offset) {
        store(to, choose(later, read(tap, offset), load(to)));
      });
    }
  }
}

/// Takes two packets of rows at a time. If each is one run, they go through the columns together, since they read the
/// same lines of the cache, and the planes of large images crowd those out of it.
[[gnu::flatten]] inline void gather_patches(const Grid &output, const plan::Product &product, const float *images,
                                            u32 first_row, u32 rows, const PatchColumns &columns) {
  const std::int64_t plane =
      std::int64_t{product.windows[0].input} * product.windows[1].input * product.windows[2].input;
  const auto is_one_run = [&](const PatchRows &packet) {
    return packet.has_unit_stride() && packet.runs == 1 && stays_inside(packet.run_starts[0], columns);
  };
  PatchRows patch(product, first_row);
  Ints inside[2 * PatchColumns::MOST];
  for (u32 row = 0; row < rows;) {
    const auto next_packet = [&](Ints *masks) {
      const u32 count = rows - row < LANES ? rows - row : LANES;
      patch.advance(count);
      find_inside(masks, 2, patch, count, product, columns);
      row += LANES;
    };
    const Grid left{output.data + row, 1, output.pitch}, right{left.data + LANES, 1, output.pitch};
    next_packet(inside);
    if (row >= rows || !is_one_run(patch)) {
      gather_packet(left, plane, images, patch, inside, 2, columns);
      continue;
    }
    const std::int64_t first = patch.run_starts[0];
    next_packet(inside + 1);
    // If the second packet is not one run too, it is written again afterwards.
    const bool are_alike = is_one_run(patch);
    const std::int64_t second = are_alike ? patch.run_starts[0] : first;
    for_each_column(left, plane, columns,
                    [&inside, images, first, second](float *to, std::int64_t tap, std::int64_t offset) {
                      store(to, masked(load(images + (first + offset)), inside[2 * tap]));
                      store(to + LANES, masked(load(images + (second + offset)), inside[2 * tap + 1]));
                      __builtin_prefetch(images + (second + offset) + 4 * LANES, 0, 2);
                    });
    if (!are_alike) gather_packet(right, plane, images, patch, inside + 1, 2, columns);
  }
}

}  // namespace primitiv::cpu::PRIMITIV_ISA
