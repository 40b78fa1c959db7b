// The table of tiles, and the rules for which of them a device and a product can use.
#include "primitiv/devices/gpu/matmul/setting.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/matmul/geometry.h"

namespace primitiv::devices::gpu {
namespace {

using Method = Tile::Method;
using Form = plan::Product::Form;

// The efficiencies are fitted with the costs in matmul/cost_model.cc. Those of Hopper's tiles only bound a launch's
// time.
// clang-format off
constexpr Tile TILES[] = {
  // method            m    n    k   work  slices stages resident efficiency
  {Method::SERIAL,    64,  96, 128, 16,  6,   1,    1,    1,    1},

  {Method::PORTABLE, 128,  64,  16,  8,  8,   1,    2,    3,    0.74F},
  {Method::PORTABLE,  64,  64,  16,  8,  8,   2,    2,    3,    0.68F},
  {Method::PORTABLE,  64,  32,  32,  8,  8,   4,    2,    3,    0.62F},
  {Method::PORTABLE,  64,  24,  32,  4, 12,   4,    2,    4,    0.54F},
  {Method::PORTABLE,  32,  32,  16,  4,  4,   2,    2,    6,    0.55F},
  {Method::PORTABLE,  32,  32,  32,  4,  4,   4,    2,    3,    0.43F},
  {Method::PORTABLE,  16,  16,  64,  4,  4,  16,    2,    3,    0.25F},
  {Method::PORTABLE, 128,  16,  16,  4,  8,   2,    2,    4,    0.55F},
  {Method::PORTABLE, 128,   8,  16,  4,  4,   2,    2,    5,    0.45F},
  {Method::PORTABLE,  32,  16,  32,  4,  8,   8,    2,    4,    0.45F},
  {Method::PORTABLE,  32,   8,  32,  4,  4,   4,    2,   10,    0.35F},

  {Method::GEMV,    16,   1, 128,  1,  1,  16,    1,    3,    0.02F},
  {Method::GEMV,    32,   1, 128,  1,  1,   8,    1,    3,    0.02F},
  {Method::GEMV,    16,   4, 128,  1,  4,  16,    1,    2,    0.08F},

  {Method::DIRECT,   4,   8,   4,  4,  8,   1,    1,    4,    0.45F},
  {Method::DIRECT,   8,   8,   4,  8,  8,   1,    1,    3,    0.55F},
  {Method::DIRECT,  12,   4,   4, 12,  4,   4,    1,    3,    0.40F},
  {Method::DIRECT,   4,   4,   4,  4,  4,   1,    1,    6,    0.30F},
  {Method::DIRECT,   4,   1,   4,  4,  1,   1,    1,    8,    0.10F},
  {Method::DIRECT,   4,   1,  16,  4,  1,   1,    1,    5,    0.20F},
  {Method::DIRECT,   8,   4,   8,  8,  4,   8,    1,    3,    0.50F},
  {Method::DIRECT,   8,   4,   8,  8,  4,  16,    1,    3,    0.50F},
  {Method::DIRECT,   8,   1,   8,  8,  1,   8,    1,    4,    0.20F},
  {Method::DIRECT,   8,   1,   8,  8,  1,  16,    1,    4,    0.20F},
  {Method::DIRECT,   4,   4,   4,  4,  4, 128,    1,    5,    0.30F},
  {Method::DIRECT,   1,   1,  16,  1,  1, 128,    1,    8,    0.10F},
  {Method::DIRECT4,  1,   8,   1,  1,  8,   1,    1,    4,    0.20F},
  {Method::DIRECT4,  9,   1,   2,  9,  1,   1,    1,    3,    0.20F},

  {Method::ASYNC,    256, 128,   8, 16,  8,   1,    3,    1,    0.80F},
  {Method::ASYNC,    128, 128,   8, 16,  8,   1,    4,    2,    0.79F},
  {Method::ASYNC,    256,  64,   8,  8, 16,   1,    4,    2,    0.80F},
  {Method::ASYNC,     64,  24,  32,  4, 12,   4,    4,    4,    0.53F},

  {Method::TF32,     256, 128,   8,  8, 16,   1,    4,    1,    2.2F},
  {Method::TF32,     128, 128,  16,  8, 16,   1,    3,    2,    2.8F},
  {Method::TF32,     128,  64,  32,  8,  8,   1,    2,    3,    1.8F},
  {Method::TF32,      64,  64,  32,  4,  8,   1,    3,    4,    1.7F},
  {Method::TF32X3,   256, 128,   8,  8, 16,   1,    4,    1,    1.05F},
  {Method::TF32X3,   128,  64,  16,  8,  8,   1,    4,    3,    0.90F},

  {Method::MMA16, 128, 128,  32,  8, 16,   1,    3,    2,    6.9F},
  {Method::MMA16, 128, 256,  16,  8, 16,   1,    4,    1,    3.6F},
  {Method::MMA16, 128,  64,  32,  8,  8,   1,    3,    3,    5.6F},
  {Method::MMA16,  64, 128,  32,  8,  8,   1,    3,    3,    5.4F},
  {Method::MMA16, 128,  64,  16,  8,  8,   1,    4,    3,    4.8F},
  {Method::MMA16,  64,  64,  32,  4,  8,   1,    4,    4,    3.2F},

  {Method::WGMMA16,  256, 128,  64, 64,  2,   1,    4,    1,    10},
  {Method::WGMMA16,  256,  64,  64, 64,  2,   1,    2,    2,    10},
  {Method::WGMMA16,  192, 256,  64, 48,  4,   1,    4,    1,    10},
  {Method::WGMMA16,  192, 128,  64, 48,  2,   1,    5,    1,    10},
  {Method::WGMMA16,  192,  64,  64, 48,  2,   1,    3,    2,    10},
  {Method::WGMMA16,  128, 256,  64, 32,  4,   1,    4,    1,    10},
  {Method::WGMMA16,  128, 128,  64, 32,  2,   1,    6,    1,    10},
  {Method::WGMMA16,  128, 128,  64, 32,  2,   1,    3,    2,    10},
  {Method::WGMMA16,  128,  64,  64, 32,  2,   1,    4,    2,    10},
  {Method::WGMMA16,   64, 128,  64, 16,  4,   1,    3,    3,    10},
  {Method::WGMMA16,   64, 128,  64, 16,  2,   1,    4,    2,    10},
  {Method::WGMMA16,   64,  64,  64, 16,  2,   1,    6,    2,    10},
  {Method::WGMMA16,   64,  64,  64, 16,  2,   1,    3,    4,    10},
  {Method::WGMMA16,   32, 128,  64,  8,  4,   1,    3,    3,    10},
  {Method::WGMMA16,   16, 128,  64,  4,  4,   1,    3,    4,    10},

  {Method::WGMMA32,  192, 128,  32, 48,  2,   1,    5,    1,    4},
  {Method::WGMMA32,  192,  64,  32, 48,  2,   1,    3,    2,    4},
  {Method::WGMMA32,  128, 256,  32, 32,  4,   1,    4,    1,    4},
  {Method::WGMMA32,  128, 128,  32, 32,  4,   1,    3,    2,    4},
  {Method::WGMMA32,  128, 128,  32, 32,  2,   1,    3,    2,    4},
  {Method::WGMMA32,  128,  64,  32, 32,  2,   1,    3,    3,    4},
  {Method::WGMMA32,   64, 128,  32, 16,  4,   1,    3,    3,    4},
  {Method::WGMMA32,   64,  64,  32, 16,  2,   1,    6,    2,    4},
  {Method::WGMMA32,   32, 128,  32,  8,  2,   1,    3,    3,    4},

  {Method::TMA16, 256, 128,  64, 64,  2,   1,    4,    1,    12},
  {Method::TMA16, 192, 128,  64, 48,  2,   1,    4,    1,    12},
  {Method::TMA16, 128, 128,  64, 32,  4,   1,    6,    1,    12},

  {Method::TMA32, 256, 128,  32, 64,  2,   1,    4,    1,    6},
  {Method::TMA32, 192, 128,  32, 48,  2,   1,    4,    1,    6},
  {Method::TMA32, 128, 128,  32, 32,  4,   1,    6,    1,    6},
};
// clang-format on

// The most floats that the partial sums of a product may take.
constexpr double WORKSPACE_FLOATS = 1 << 24;
// A side of a product is thin up to this size, and short up to that one.
constexpr u32 THIN_SIDE = 4, SHORT_SIDE = 64;
constexpr u32 DIRECT_ITEMS = 128;
constexpr u32 LARGE_MATRIX = 1 << 24;  // In elements.

u32 pipeline_floats(const Tile &tile) {
  return tile.stages * tile.k * (tile.m + tile.n + (tile.is_tensor() ? 0 : 8)) / (tile.takes_16_bits() ? 2 : 1);
}

bool takes(const Tile &tile, Precision precision, plan::Type a, plan::Type b) {
  if (tile.takes_16_bits()) return is_narrow(a) && a == b;
  if (tile.is_async() && (is_narrow(a) || is_narrow(b))) return false;
  return !tile.is_tensor() || precision == (tile.method == Method::TF32X3 ? Precision::TF32X3 : Precision::TF32);
}

bool runs_on(const Tile &tile, const Hardware &hardware) {
  if (tile.items() > hardware.group_size || (hardware.serial && tile.method != Method::SERIAL)) return false;
  if (tile.method == Method::WGMMA32 && hardware.overwrites_fragments) return false;
  if (tile.is_wgmma()) return hardware.wgmma && (hardware.has_tma || !tile.uses_tma());
  return tile.local_floats() * sizeof(float) <= hardware.local_bytes && (hardware.ptx || !tile.is_async());
}

u32 pass_floats(const Tile &tile, u32 pass_n) { return tile.slices * pass_n * (tile.n / tile.work_n) * (tile.m + 8); }

// How many tiles of k one group may take on a driver that limits loop iterations. Only the serial kernel comes near
// that limit, with its loops that pack, multiply and apply the epilogue.
u32 most_steps(const Hardware &hardware, const Tile &tile) {
  if (tile.method != Method::SERIAL || hardware.max_loop_iterations == ~u32{0}) return ~u32{0};
  const u32 blocks = tile.m / tile.work_m * (tile.n / tile.work_n);
  return (hardware.max_loop_iterations - (tile.m + 2) * tile.n) / ((tile.k + 4) * (2 + tile.m + blocks));
}

// TMA has 31-bit coordinates, cannot transpose floats, and cannot read lines that overlap.
bool suits_tma(const Tile &tile, const plan::Product &p) {
  const bool are_along_k = p.a.transposed != 0 && p.b.transposed == 0;
  const bool are_apart =
      p.a.leading >= (p.a.transposed != 0 ? p.k : p.m) && p.b.leading >= (p.b.transposed != 0 ? p.n : p.k);
  // The matrices of a RAGGED_N product are read as one, so a tile must not reach into the next along k.
  const std::uint64_t lines = p.a.transposed != 0 ? p.m : p.k;
  const bool are_stacked = p.a.batch_strides[1] == lines * p.a.leading && lines * p.batches[1] < 1U << 30 &&
                           (p.a.transposed != 0 || p.k % tile.k == 0);
  const bool has_one_map = p.form == Form::RAGGED_N
                               ? are_stacked
                               : p.form == Form::RAGGED_K || (p.form == Form::MATRIX && p.batch_count() == 1);
  return has_one_map && (tile.takes_16_bits() || are_along_k) && are_apart &&
         std::max({p.m, p.n, p.k, p.a.leading, p.b.leading}) < 1U << 30;
}

// A small matrix times one column is left to the GEMV kernel, whose start overlaps with the kernel before it.
bool suits_direct(const Tile &tile, const plan::Product &p) {
  if (p.has_images())
    return p.groups() > 1 && !p.has_planar_images() && (tile.slices == 1 || p.form == Form::PATCHES_AS_A);
  if (p.is_ragged()) return false;
  if (tile.slices == 1) return p.k <= SHORT_SIDE && std::min({p.m, p.n, p.k}) <= THIN_SIDE;
  return p.n <= THIN_SIDE && (p.n > 1 || std::min(p.m, p.k) <= SHORT_SIDE || has_large_matrix(p));
}

}  // namespace

u32 Tile::items() const {
  constexpr u32 THREE_WARPGROUPS = 3 * 128;
  if (is_direct()) return DIRECT_ITEMS;
  return method == Method::SERIAL ? 1 : uses_tma() ? THREE_WARPGROUPS : m / work_m * (n / work_n) * slices;
}

u32 Tile::pass_n() const {
  if (is_wgmma()) return work_n;
  u32 columns = work_n;
  while (columns > 1 && (work_n % columns != 0 || pass_floats(*this, columns) > pipeline_floats(*this))) --columns;
  return columns;
}

bool Tile::can_run(const plan::ProductStep &step) const {
  const plan::Product &p = step.product;
  if (method == Method::GEMV) return p.form == Form::MATRIX || p.form == Form::TRANSPOSED;
  if (is_direct()) return method == Method::DIRECT ? suits_direct(*this, p) : alignment_of(step).across_groups;
  if (uses_tma() && !suits_tma(*this, p)) return false;
  // Lines across k come in blocks of 64 rows. The costs of shorter tiles are known only for convolutions.
  if (is_wgmma() && m < 64 && (p.form != Form::PATCHES_AS_B || p.a.transposed == 0 || p.m >= 64)) return false;
  return !is_wgmma() || alignment_of(step).lines;
}

u32 Tile::local_floats() const {
  constexpr u32 LINE = 32, PIECES = 8 * 64 * 16, BARRIERS = 64;
  if (uses_tma()) return stages * (m + n) * LINE + PIECES + BARRIERS;
  if (method == Method::GEMV) return items() * per_vector(plan::Type::BF16);
  if (is_direct()) return slices > 1 ? m * n * (items() + 1) : 0;
  return method == Method::SERIAL ? 0 : std::max(pipeline_floats(*this), pass_floats(*this, pass_n()));
}

std::size_t Tile::count(const plan::Product &product) const {
  return std::size_t{divide_up(product.m, m)} * tiles_along_n(product, n) * product.batch_count();
}

std::size_t Setting::groups(const plan::Product &product) const {
  return divide_up(tile.count(product) * splits, std::size_t{tile.per_group()});
}

std::string Setting::name() const {
  constexpr const char *METHODS[] = {"serial", "portable", "vector",  "direct",  "direct4",  "async",   "tf32",
                                     "tf32x3", "tensor16", "wgmma16", "wgmma32", "stream16", "stream32"};
  constexpr const char *SPLIT_K_MODES[] = {"whole", "partial", "gathered"};
  if (tile.method == Method::CLBLAST) return "clblast";
  return fmt::format("{} {}x{}x{} work {}x{} slices {} stages {} resident {} parts {} {}",
                     METHODS[static_cast<int>(tile.method)], tile.m, tile.n, tile.k, tile.work_m, tile.work_n,
                     tile.slices, tile.stages, tile.resident, splits, SPLIT_K_MODES[static_cast<int>(split_k_mode)]);
}

std::vector<Tile> tiles_for(const Hardware &hardware, Precision precision, plan::Type a, plan::Type b) {
  std::vector<Tile> tiles;
  for (const Tile &tile : TILES) {
    if (runs_on(tile, hardware) && takes(tile, precision, a, b)) tiles.push_back(tile);
  }
  // On a GPU, single work-items are the last resort.
  if (tiles.size() > 1) std::erase_if(tiles, [](const Tile &tile) { return tile.method == Method::SERIAL; });
  return tiles;
}

bool has_large_matrix(const plan::Product &product) {
  return std::uint64_t{product.m} * product.k * product.batch_count() >= LARGE_MATRIX;
}

// Otherwise neighbouring work-items take neighbouring columns of B, which should then share lines of the cache.
bool prefers_transposed(const plan::ProductStep &step) {
  constexpr u32 LINE_BYTES = 128;
  const plan::Product &p = step.product;
  const bool has_long_columns = p.k > SHORT_SIDE || (p.b.transposed == 0 && p.k * bytes_of(step.b_type) >= LINE_BYTES);
  return p.form == Form::MATRIX && p.m <= THIN_SIDE && p.n > p.m && has_long_columns;
}

const Tile &serial_tile() { return TILES[0]; }

std::vector<Setting> settings_for(const Hardware &hardware, const plan::ProductStep &step,
                                  std::span<const Tile> tiles) {
  const plan::Product &product = step.product;
  const double size = static_cast<double>(product.m) * product.n * product.batch_count();
  std::vector<Setting> settings;
  for (const Tile &tile : tiles) {
    if (!tile.can_run(step) || (tile.method == Method::GEMV && product.n > tile.n)) continue;
    const u32 steps = divide_up(product.k, tile.k);
    if (const u32 most = most_steps(hardware, tile); steps > most) {
      settings.push_back({tile, divide_up(steps, most), SplitKMode::PARALLEL});
      continue;
    }
    settings.push_back({tile});
    // Tries the numbers of splits that give each unit half a group, one group, two groups and so on.
    for (u32 halves = 1, last = 1; halves <= 8 * tile.resident; halves += halves == 1 ? 1 : 2) {
      const std::size_t wanted = std::clamp<std::size_t>(
          std::size_t{halves} * hardware.units / 2 * tile.per_group() / tile.count(product), 1, steps);
      const u32 splits = (steps - 1) / ((steps - 1) / static_cast<u32>(wanted) + 1) + 1;
      if (splits == std::exchange(last, splits) || splits * size > WORKSPACE_FLOATS) continue;
      settings.push_back({tile, splits, SplitKMode::PARALLEL});
      if (tile.supports_fixup(hardware)) settings.push_back({tile, splits, SplitKMode::FIXUP});
    }
  }
  return settings;
}

}  // namespace primitiv::devices::gpu
