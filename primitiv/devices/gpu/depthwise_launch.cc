// Tiles a depthwise convolution, and launches one of the kernels of kernels/conv/ for it.
#include "primitiv/devices/gpu/depthwise_launch.h"

#include <numeric>

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

using plan::Product;

constexpr u32 GROUP_SIZE = 128;
/// With more taps than this, a convolution takes depthwise_large.cl.
constexpr u32 FEW_TAPS = 9;
/// The kernels hold a row of inputs in registers, and that one holds the taps in so many bytes of local memory.
constexpr u32 LONGEST_ROW = 16, LOCAL_BYTES = 16384;
/// The work-items that a compute unit runs at once, and the registers that NVIDIA's units then have for each. Its
/// compiler delays loads to save registers, unless it is told that it may use that many.
struct Occupancy {
  u32 items, registers;
};
constexpr Occupancy USUAL{512, 128}, FOR_LARGE_TILES{384, 168};
/// The most rows of outputs in a tile.
constexpr u32 RUN_Y = 2;

// For few taps.

constexpr u32 SMALL_RUN_X = 4;
/// Each part of a gradient keeps at least this many pixels for each sum that it writes.
constexpr u32 MIN_PIXELS_PER_TAP = 3;

// For many taps.

/// The most outputs along a row of a tile, and the most inputs that they should need.
constexpr u32 LARGE_RUN_X = 8, LARGE_SPAN = 14;
/// The channels of a work-group.
constexpr u32 BLOCK_CHANNELS = 32;
/// A work-item of a gradient holds at most so many sums.
constexpr u32 MOST_SUMS = 100;

/// How tiles cover an axis. kernels/conv/depthwise_common.cl explains the terms.
struct Axis {
  Axis(const plan::Window &of, u32 taken_taps, u32 longest_run) : window(of), taps(taken_taps) {
    const u32 common = std::gcd(window.stride, window.step);
    if (longest_run > 1 && window.stride / common <= taps && window.step / common < window.output) {
      gap = window.step / common;
      hop = window.stride / common;
      run = std::min(longest_run, divide_up(window.output, gap));
    }
    runs = divide_up(divide_up(window.output, gap), run) * gap;
  }

  u32 span() const { return (run - 1) * hop + taps; }

  std::string macros(char name) const {
    return fmt::format(
        "#define TAPS_{0} {1}u\n#define STRIDE_{0} {2}u\n#define STEP_{0} {3}u\n#define RUN_{0} {4}u\n"
        "#define GAP_{0} {5}u\n#define HOP_{0} {6}u\n",
        name, taps, window.stride, window.step, run, gap, hop);
  }

  /// What lies within the image in every tile, as depthwise_large.cl takes it.
  std::string macros_of_edges(char name) const {
    const auto count_below = [](std::int64_t first, std::int64_t step, std::int64_t limit, u32 most) {
      return std::clamp<std::int64_t>((limit - first + step - 1) / step, 0, most);
    };
    const std::int64_t last_tile = std::int64_t{runs - gap} * run + gap - 1;
    return fmt::format("#define SURE_OUTPUTS_{0} {1}\n#define SURE_FROM_{0} {2}\n#define SURE_TO_{0} {3}\n", name,
                       count_below(last_tile, gap, window.output, run),
                       count_below(window.origin, window.step, 0, span()),
                       count_below(window.origin + last_tile * window.stride, window.step, window.input, span()));
  }

  plan::Window window;
  u32 taps, run = 1, gap = 1, hop = 1, runs;
};

/// The run that takes the fewest instructions. For each row of outputs, an input costs about two multiplications.
Axis cheapest_run(const plan::Window &window) {
  const auto cost = [](const Axis &x) { return std::uint64_t{x.runs} * (x.run * x.taps + 2 * x.span()); };
  Axis best(window, window.taps, 1);
  for (u32 run = 2; run <= LARGE_RUN_X; ++run) {
    const Axis other(window, window.taps, run);
    if (other.span() <= std::max(LARGE_SPAN, other.taps + 3) && cost(other) <= cost(best)) best = other;
  }
  return best;
}

struct Tiling {
  /// `offsets` has the bits of both operands' offsets.
  Tiling(const Product &p, u32 offsets)
      : is_gradient(p.form == Product::Form::DEPTHWISE_GRADIENT),
        taps(is_gradient ? p.m : p.k),
        pixels(is_gradient ? p.k : p.m),
        is_large(taps > FEW_TAPS),
        x(p.windows[0], p.windows[0].taps, SMALL_RUN_X),
        y(p.windows[1], p.windows[1].taps, 1) {
    const u32 widest = is_large && is_gradient ? 2 : 4;
    vector = (p.channels | offsets) % widest == 0 ? widest : 1;
    vectors = p.channels / vector;
    is_large ? tile_for_many_taps() : tile_for_few_taps();
    tiles = x.runs * y.runs * (pixels / p.pixels());
  }

  void tile_for_few_taps() {
    const bool may_cross = y.window.output % (std::uint64_t{RUN_Y} * y.window.step) != 0;
    if (x.window.stride == 1 && !(is_gradient && may_cross)) y = Axis(y.window, y.taps, RUN_Y);
  }

  void tile_for_many_taps() {
    while (is_gradient && bands < y.taps && (y.taps % bands != 0 || taps / bands * vector > MOST_SUMS)) ++bands;
    x = cheapest_run(x.window);
    if (const Axis taller(y.window, y.taps / bands, RUN_Y); is_gradient || taller.hop == 1) y = taller;
    if (is_gradient || y.run > 1) occupancy = FOR_LARGE_TILES;
    block = std::min(std::bit_ceil(vectors), BLOCK_CHANNELS / vector);
    while (!is_gradient && block > 1 && block * local_bytes_of_vector() > LOCAL_BYTES) block /= 2;
  }

  std::size_t local_bytes_of_vector() const { return std::size_t{taps} * vector * sizeof(float); }

  /// For many taps: the parts whose work-groups just fill the device, or one for each set of tiles if those are fewer.
  u32 resident_parts(const Hardware &hardware) const {
    const u32 groups = hardware.units * (occupancy.items / GROUP_SIZE),
              groups_of_part = divide_up(vectors, block) * bands;
    return std::clamp(groups / groups_of_part, 1U, divide_up(tiles, GROUP_SIZE / block));
  }

  bool is_gradient;
  u32 taps, pixels;
  bool is_large;
  Axis x, y;
  u32 vector, vectors, tiles;
  u32 bands = 1, block = 1;
  Occupancy occupancy = USUAL;
};

}  // namespace

u32 depthwise_parts(const Hardware &hardware, const Product &product) {
  const Tiling tiling(product, 0);
  if (hardware.serial || tiling.x.taps > LONGEST_ROW || tiling.local_bytes_of_vector() > LOCAL_BYTES) return 0;
  if (!tiling.is_gradient) return 1;
  if (tiling.is_large) return tiling.resident_parts(hardware);
  const u32 items = divide_up(product.channels, 4U);
  const u32 most = std::min(hardware.units * USUAL.items / items, tiling.pixels / tiling.taps / MIN_PIXELS_PER_TAP);
  // The fewest parts that give each work-item no more tiles than `most` parts would.
  return divide_up(tiling.tiles, divide_up(tiling.tiles, std::max(most, 1U)));
}

DepthwiseLaunch::DepthwiseLaunch(Queue &queue, const plan::ProductStep &step)
    : a_{ScalarArgument::Kind::ADDRESS, step.a.offset, step.a.slot, step.a_type},
      b_{ScalarArgument::Kind::ADDRESS, step.b.offset, step.b.slot, step.b_type},
      epilogue_(epilogue_source({&step}, queue.hardware.target())) {
  const Product &p = step.product;
  const Tiling tiling(p, step.a.offset | step.b.offset);
  const auto side = [](const Axis &axis) {
    return Side{axis.window.input, axis.window.output, axis.window.origin, Divisor::of(axis.runs)};
  };
  vector_ = tiling.vector;
  sizes_.tiles = tiling.tiles;
  sizes_.parts = tiling.is_large ? tiling.resident_parts(queue.hardware) : tiling.tiles;
  if (tiling.is_gradient) sizes_.parts = step.epilogue.size / p.channels / tiling.taps;
  sizes_.vectors = Divisor::of(tiling.vectors);
  sizes_.x = side(tiling.x);
  sizes_.y = side(tiling.y);

  const u32 registers = queue.hardware.ptx ? tiling.occupancy.registers : 0;
  // A kernel may allow smaller groups than its device does.
  for (group_size_ = std::min(queue.hardware.target().group_size, GROUP_SIZE);; group_size_ /= 2) {
    PRIMITIV_REQUIRE(group_size_ > 0, "{}: the depthwise kernel does not fit {}", queue.hardware.api,
                     queue.hardware.name);
    std::string head = fmt::format(
        "#define ITEMS {}\n#define LIMITS_REGISTERS {:d}\n#define HAS_FMA {:d}\n#define IS_GRADIENT {:d}\n"
        "#define VECTOR {}\n#define A_TYPE TYPE_{}\n#define B_TYPE TYPE_{}\n{}{}",
        group_size_, registers > 0, queue.hardware.has_fma, tiling.is_gradient, vector_, name_of(step.a_type),
        name_of(step.b_type), tiling.x.macros('X'), tiling.y.macros('Y'));
    groups_ = divide_up(tiling.vectors * sizes_.parts, group_size_);
    if (tiling.is_large) {
      const u32 block = std::min(tiling.block, group_size_);
      sizes_.blocks = Divisor::of(divide_up(tiling.vectors, block));
      groups_ = sizes_.blocks.value * tiling.bands * sizes_.parts;
      head += fmt::format("#define VECTORS {}u\n#define BLOCK {}u\n#define BANDS {}u\n{}{}", tiling.vectors, block,
                          tiling.bands, tiling.x.macros_of_edges('X'), tiling.y.macros_of_edges('Y'));
    }
    head += epilogue_.text;
    kernel_ = queue.compiler.kernel(head, [&] {
      const std::string_view body =
          kernel_file(tiling.is_large ? "conv/depthwise_large.cl" : "conv/depthwise_small.cl");
      return KernelSource{"depthwise", fmt::format("{}{}{}", head, kernel_file("conv/depthwise_common.cl"), body),
                          registers};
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
  queue.launch({kernel_, std::move(list), groups_, group_size_});
  return 1;
}

}  // namespace primitiv::devices::gpu
