#include "primitiv/devices/eigen/depthwise.h"

#include <algorithm>

namespace primitiv::cpu {
namespace {

using plan::Product;

/// The channels of a task, and the most outputs of its tile along a row and in all.
constexpr u32 BLOCK = 64, TILE_WIDTH = 32, TILE_PIXELS = 448;
/// A patch with more pixels, as a very large dilation makes it, is not worth copying.
constexpr std::uint64_t LARGEST_PATCH = 1 << 16;
/// Each part of a gradient takes at least this many pixels for each sum that it writes.
constexpr u32 MIN_PIXELS_PER_TAP = 8;

/// How many inputs so many neighbouring outputs span.
std::uint64_t span_of(const plan::Window &window, u32 outputs) {
  return std::uint64_t{outputs - 1} * window.stride + std::uint64_t{window.taps - 1} * window.step + 1;
}

/// It depends on sizes alone, and so does the order of every sum.
struct Tiling {
  explicit Tiling(const Product &p)
      : x(p.windows[0]),
        y(p.windows[1]),
        is_gradient(p.form == Product::Form::DEPTHWISE_GRADIENT),
        taps(x.taps * y.taps),
        width(even_piece(x.output, y.output == 1 ? TILE_PIXELS : TILE_WIDTH, 1)),
        height(even_piece(y.output, TILE_PIXELS / width, 1)),
        across(divide_up(x.output, width)),
        down(divide_up(y.output, height)),
        tiles(across * down * ((is_gradient ? p.k : p.m) / p.pixels())),
        tiles_per_part(is_gradient ? divide_up(MIN_PIXELS_PER_TAP * taps, width * height) : 1) {}

  u32 parts() const { return divide_up(tiles, tiles_per_part); }
  std::uint64_t patch_pixels() const { return span_of(x, width) * span_of(y, height); }
  /// The taps and the outputs are the factors and the sums, or for a gradient the other way round.
  u32 factors() const { return is_gradient ? width * height : taps; }
  u32 sums() const { return is_gradient ? taps : width * height; }

  const plan::Window &x, &y;
  bool is_gradient;
  u32 taps, width, height, across, down, tiles, tiles_per_part;
};

/// An epilogue takes the columns of a product, which here are the channels of one pixel or tap.
CompiledLoop compile_epilogue(const Kernels &kernels, const plan::ProductStep &step) {
  Product by_channel{};
  by_channel.m = step.product.channels;
  return {kernels, step.epilogue, &by_channel};
}

}  // namespace

class CompiledDepthwise::Task {
 public:
  Task(const CompiledDepthwise &compiled, const Tiling &tiling, const Context &context, u32 thread, u32 block)
      : compiled_(compiled),
        kernels_(*compiled.kernels_),
        step_(*compiled.step_),
        tiling_(tiling),
        context_(context),
        thread_(thread),
        channels_(step_.product.channels),
        first_channel_(block * BLOCK),
        block_width_(std::min(BLOCK, channels_ - first_channel_)),
        patch_(context.workspaces[thread].floats + compiled.epilogue_.workspace_size().floats),
        factors_(patch_ + tiling.patch_pixels() * MAX_LANES),
        sums_(factors_ + std::size_t{tiling.factors()} * BLOCK) {
    // What earlier steps left in the unused lanes might be denormal, and so slow to multiply.
    if (block_width_ % kernels_.lanes != 0) std::fill(factors_, sums_, 0.0f);
  }

  void convolve(u32 number) {
    const Tile tile = tile_at(number);
    const plan::Window &x = tiling_.x, &y = tiling_.y;
    read(Side::B, {factors_, 1, BLOCK}, 0, 0, block_width_, tiling_.taps);
    for_each_patch(tile, [&](u32 channel, const Grid &patch) {
      for (u32 row = 0; row < tile.height; ++row) {
        kernels_.correlate({{patch.data + row * y.stride * patch.pitch, x.step * patch.step, y.step * patch.pitch},
                            {factors_ + channel, BLOCK, x.taps * BLOCK},
                            x.taps,
                            y.taps,
                            x.stride * patch.step,
                            sums_ + row * tile.width * BLOCK + channel,
                            BLOCK,
                            tile.width,
                            false});
      }
    });
    const u32 rows_at_once = tile.width == x.output ? tile.height : 1;
    for (u32 row = 0; row < tile.height; row += rows_at_once) {
      finish(tile.first_output + row * x.output, row * tile.width, rows_at_once * tile.width);
    }
  }

  void sum_gradient(u32 part) {
    const plan::Window &x = tiling_.x, &y = tiling_.y;
    const u32 first = part * tiling_.tiles_per_part, end = std::min(first + tiling_.tiles_per_part, tiling_.tiles);
    for (u32 number = first; number < end; ++number) {
      const Tile tile = tile_at(number);
      for (u32 row = 0; row < tile.height; ++row) {
        read(Side::B, {factors_ + row * tile.width * BLOCK, 1, BLOCK}, tile.first_output + row * x.output, 0,
             block_width_, tile.width);
      }
      for_each_patch(tile, [&](u32 channel, const Grid &patch) {
        for (u32 row = 0; row < y.taps; ++row) {
          kernels_.correlate({{patch.data + row * y.step * patch.pitch, x.stride * patch.step, y.stride * patch.pitch},
                              {factors_ + channel, BLOCK, tile.width * BLOCK},
                              tile.width,
                              tile.height,
                              x.step * patch.step,
                              sums_ + row * x.taps * BLOCK + channel,
                              BLOCK,
                              x.taps,
                              number > first});
        }
      });
    }
    finish(part * tiling_.taps, 0, tiling_.taps);
  }

 private:
  enum class Side { A, B };
  struct Tile {
    u32 image, x, y, width, height;
    u32 first_output;  ///< Among the pixels of all images.
  };

  Tile tile_at(u32 number) const {
    const Tiling &t = tiling_;
    const u32 x = number % t.across * t.width, y = number / t.across % t.down * t.height,
              image = number / t.across / t.down;
    return {image,
            x,
            y,
            std::min(t.width, t.x.output - x),
            std::min(t.height, t.y.output - y),
            x + t.x.output * (y + t.y.output * image)};
  }

  /// Copies `width` of the block's channels, from `channel` on, of so many consecutive pixels of an operand.
  void read(Side side, const Grid &to, std::size_t pixel, u32 channel, u32 width, u32 pixels) const {
    const auto [slot, offset] = side == Side::A ? step_.a : step_.b;
    const plan::Type type = side == Side::A ? step_.a_type : step_.b_type;
    const std::size_t first = offset + pixel * channels_ + first_channel_ + channel;
    if (is_narrow(type)) return kernels_.widen(to, {type, context_.slots[slot], first, channels_}, width, pixels);
    kernels_.copy(to, {context_.slots[slot] + first, 1, channels_}, width, pixels);
  }

  /// Calls `visit(channel, patch)` for each packet of the block. An element of the patch is a packet.
  template <typename Visit>
  void for_each_patch(const Tile &tile, const Visit &visit) const {
    const plan::Window &x = tiling_.x, &y = tiling_.y;
    const auto columns = static_cast<std::int64_t>(span_of(x, tile.width)),
               rows = static_cast<std::int64_t>(span_of(y, tile.height));
    const std::int64_t left = x.origin + std::int64_t{tile.x} * x.stride,
                       top = y.origin + std::int64_t{tile.y} * y.stride;
    const std::int64_t from = std::max<std::int64_t>(left, 0), to = std::min<std::int64_t>(left + columns, x.input);
    const std::int64_t bottom = from < to ? std::min<std::int64_t>(top + rows, y.input) : 0;
    const Grid patch{patch_, kernels_.lanes, columns * kernels_.lanes};
    std::fill_n(patch_, rows * patch.pitch, 0.0f);
    for (u32 channel = 0; channel < block_width_; channel += kernels_.lanes) {
      for (std::int64_t row = std::max<std::int64_t>(top, 0); row < bottom; ++row) {
        const Grid line{patch_ + (from - left) * patch.step + (row - top) * patch.pitch, 1, patch.step};
        read(Side::A, line, from + x.input * (row + std::int64_t{y.input} * tile.image), channel,
             std::min(kernels_.lanes, block_width_ - channel), static_cast<u32>(to - from));
      }
      visit(channel, patch);
    }
  }

  /// Hands `count` lines of sums to the epilogue, as the result's lines from `first_line` on.
  void finish(u32 first_line, u32 first_sum, u32 count) const {
    const Strip strip{first_line * channels_ + first_channel_, 1, channels_, block_width_, count};
    compiled_.epilogue_.finish_product(context_, thread_, strip, {sums_ + first_sum * BLOCK, 1, BLOCK});
  }

  const CompiledDepthwise &compiled_;
  const Kernels &kernels_;
  const plan::ProductStep &step_;
  const Tiling &tiling_;
  const Context &context_;
  u32 thread_, channels_, first_channel_, block_width_;
  float *patch_, *factors_, *sums_;
};

u32 CompiledDepthwise::parts(const Product &product) {
  const Tiling tiling(product);
  if (tiling.patch_pixels() > LARGEST_PATCH) return 0;
  return tiling.is_gradient ? tiling.parts() : 1;
}

CompiledDepthwise::CompiledDepthwise(const Kernels &kernels, const plan::ProductStep &step)
    : kernels_(&kernels), step_(&step), epilogue_(compile_epilogue(kernels, step)) {}

WorkspaceSize CompiledDepthwise::workspace_size() const {
  const Tiling tiling(step_->product);
  WorkspaceSize size = epilogue_.workspace_size();
  size.floats += (tiling.patch_pixels() + 1) * MAX_LANES + (std::size_t{tiling.factors()} + tiling.sums()) * BLOCK;
  return size;
}

void CompiledDepthwise::run(const Context &context) const {
  const Product &product = step_->product;
  const Tiling tiling(product);
  const u32 blocks = divide_up(product.channels, BLOCK);
  const double cycles = 1.0 * product.m * product.k * divide_up(product.channels, kernels_->lanes) + epilogue_.cycles();
  context.pool.for_each(blocks * tiling.parts(), cycles, [&](u32 thread, u32 item) {
    Task task(*this, tiling, context, thread, item % blocks);
    tiling.is_gradient ? task.sum_gradient(item / blocks) : task.convolve(item / blocks);
  });
}

}  // namespace primitiv::cpu
