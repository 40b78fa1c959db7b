// Tiles a depthwise convolution, and launches kernels/conv/depthwise.cl for it.
#include "primitiv/devices/gpu/depthwise_launch.h"

#include <numeric>

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

using plan::Product;

constexpr u32 GROUP_SIZE = 128, VECTOR = 4;
/// The most outputs of a work-item's tile along each axis.
constexpr u32 RUN_X = 4, RUN_Y = 2;
/// The kernel holds a row of taps in registers.
constexpr u32 LONGEST_ROW = 16;
/// With so few taps, all the loads of a tile can be in flight together. With more, a tile has one row, and each row of
/// taps has its own work-items for the gradient.
constexpr u32 FEW_TAPS = 9;
/// NVIDIA's compiler delays those loads to save registers, unless it is told that it may use this many.
constexpr u32 REGISTERS = 128;
/// A gradient is split into parts until each compute unit has this many work-items.
constexpr u32 ITEMS_PER_UNIT = 512;
/// Each part keeps at least this many pixels for each sum that it writes.
constexpr u32 MIN_PIXELS_PER_TAP = 3;

/// How tiles cover an axis. kernels/conv/depthwise.cl explains the terms.
struct Axis {
  Axis(const plan::Window &window, u32 taken_taps, u32 longest_run) : taps(taken_taps) {
    const u32 common = std::gcd(window.stride, window.step);
    if (longest_run > 1 && window.stride / common <= taps && window.step / common < window.output) {
      gap = window.step / common;
      hop = window.stride / common;
      run = std::min(longest_run, divide_up(window.output, gap));
    }
    runs = divide_up(divide_up(window.output, gap), run) * gap;
  }

  std::string macros(char name, const plan::Window &window) const {
    return fmt::format(
        "#define TAPS_{0} {1}u\n#define STRIDE_{0} {2}u\n#define STEP_{0} {3}u\n#define RUN_{0} {4}u\n"
        "#define GAP_{0} {5}u\n#define HOP_{0} {6}u\n",
        name, taps, window.stride, window.step, run, gap, hop);
  }

  u32 taps, run = 1, gap = 1, hop = 1, runs;
};

struct Tiling {
  explicit Tiling(const Product &p)
      : is_gradient(p.form == Product::Form::DEPTHWISE_GRADIENT),
        taps(is_gradient ? p.m : p.k),
        pixels(is_gradient ? p.k : p.m),
        bands(is_gradient && taps > FEW_TAPS ? p.windows[1].taps : 1),
        x(p.windows[0], p.windows[0].taps, RUN_X),
        y(p.windows[1], p.windows[1].taps / bands, tile_rows(p)),
        tiles(x.runs * y.runs * (pixels / p.pixels())) {}

  u32 tile_rows(const Product &p) const {
    const plan::Window &across = p.windows[0], &down = p.windows[1];
    const bool may_cross = down.output % (std::uint64_t{RUN_Y} * down.step) != 0;
    return taps > FEW_TAPS || across.stride > 1 || (is_gradient && may_cross) ? 1 : RUN_Y;
  }

  bool is_gradient;
  u32 taps, pixels, bands;
  Axis x, y;
  u32 tiles;
};

}  // namespace

u32 depthwise_parts(const Hardware &hardware, const Product &product) {
  const Tiling tiling(product);
  if (hardware.serial || tiling.x.taps > LONGEST_ROW) return 0;
  if (!tiling.is_gradient) return 1;
  const u32 items = divide_up(product.channels, VECTOR) * tiling.bands;
  const u32 most = std::min(hardware.units * ITEMS_PER_UNIT / items, tiling.pixels / tiling.taps / MIN_PIXELS_PER_TAP);
  // The fewest parts that give each work-item no more tiles than `most` parts would.
  return divide_up(tiling.tiles, divide_up(tiling.tiles, std::max(most, 1U)));
}

DepthwiseLaunch::DepthwiseLaunch(Queue &queue, const plan::ProductStep &step)
    : a_{ScalarArgument::Kind::ADDRESS, step.a.offset, step.a.slot, step.a_type},
      b_{ScalarArgument::Kind::ADDRESS, step.b.offset, step.b.slot, step.b_type},
      epilogue_(epilogue_source({&step}, queue.hardware.target())),
      vector_((step.product.channels | step.a.offset | step.b.offset) % VECTOR == 0 ? VECTOR : 1) {
  const Product &p = step.product;
  const plan::Window &x = p.windows[0], &y = p.windows[1];
  const Tiling tiling(p);
  sizes_.tiles = tiling.tiles;
  sizes_.parts = tiling.is_gradient ? step.epilogue.size / p.channels / tiling.taps : tiling.tiles;
  sizes_.vectors = Divisor::of(p.channels / vector_);
  sizes_.x = {x.input, x.output, x.origin, Divisor::of(tiling.x.runs)};
  sizes_.y = {y.input, y.output, y.origin, Divisor::of(tiling.y.runs)};
  items_ = sizes_.vectors.value * tiling.bands * sizes_.parts;

  const u32 registers = queue.hardware.ptx && tiling.taps <= FEW_TAPS ? REGISTERS : 0;
  // A kernel may allow smaller groups than its device does.
  for (group_size_ = std::min(queue.hardware.target().group_size, GROUP_SIZE);; group_size_ /= 2) {
    PRIMITIV_REQUIRE(group_size_ > 0, "{}: the depthwise kernel does not fit {}", queue.hardware.api,
                     queue.hardware.name);
    const std::string head = fmt::format(
        "#define ITEMS {}\n#define LIMITS_REGISTERS {:d}\n#define HAS_FMA {:d}\n#define IS_GRADIENT {:d}\n"
        "#define HAS_FEW_TAPS {:d}\n#define VECTOR {}\n#define BANDS {}u\n"
        "#define A_TYPE TYPE_{}\n#define B_TYPE TYPE_{}\n{}{}{}",
        group_size_, registers > 0, queue.hardware.has_fma, tiling.is_gradient, tiling.taps <= FEW_TAPS, vector_,
        tiling.bands, name_of(step.a_type), name_of(step.b_type), tiling.x.macros('X', x), tiling.y.macros('Y', y),
        epilogue_.text);
    kernel_ = queue.compiler.kernel(head, [&] {
      return KernelSource{"depthwise", head + std::string(kernel_file("conv/depthwise.cl")), registers};
    });
    PRIMITIV_REQUIRE(kernel_->failure.empty(), "{}", kernel_->failure);
    if (kernel_->largest_group >= group_size_) break;
  }
  std::string().swap(epilogue_.text);
}

u32 DepthwiseLaunch::enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const {
  Sizes sizes = sizes_;
  sizes.a_start = a_.resolve(slots, arguments) / vector_;
  sizes.b_start = b_.resolve(slots, arguments) / vector_;
  Arguments list;
  for (const ScalarArgument &operand : {a_, b_}) list.add(Memory::of(slots[operand.slot]).buffer());
  list.add(sizes);
  add_buffers(list, epilogue_, slots);
  add_scalars(list, epilogue_, slots, arguments);
  queue.launch({kernel_, std::move(list), divide_up(items_, group_size_), group_size_});
  return 1;
}

}  // namespace primitiv::devices::gpu
