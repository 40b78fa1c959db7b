#include "primitiv/devices/opencl/product_setting.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace primitiv::devices::opencl {
namespace {

using Method = Tile::Method;
using Ending = Setting::Ending;
using Form = plan::Product::Form;

// clang-format off
constexpr Tile TILES[] = {
  // method            m    n    k   work  slices stages resident efficiency
  {Method::SERIAL,    64,  96, 128, 16,  6,   1,    1,    1,    0.5F},

  {Method::PORTABLE, 128, 128,  16,  8,  8,   1,    2,    2,    0.58F},
  {Method::PORTABLE,  64,  64,  16,  8,  8,   2,    2,    3,    0.65F},
  {Method::PORTABLE,  32,  32,  32,  4,  4,   4,    2,    3,    0.4F},
  {Method::PORTABLE, 128,  16,  16,  4,  8,   2,    2,    4,    0.45F},
  {Method::PORTABLE,  32,  16,  32,  4,  8,   4,    2,    6,    0.4F},
  {Method::ASYNC,    256, 128,   8, 16,  8,   1,    3,    1,    0.75F},
  {Method::ASYNC,    128, 128,   8,  8, 16,   1,    4,    2,    0.72F},
  {Method::ASYNC,    256,  64,   8,  8, 16,   1,    4,    2,    0.7F},
  {Method::ASYNC,     64,  24,  32,  4, 12,   4,    3,    4,    0.5F},
  {Method::ASYNC,    128,   8,   8,  4,  4,   1,    4,   10,    0.35F},
  {Method::ASYNC,     16,  16,  64,  4,  4,  16,    4,    3,    0.3F},
  {Method::TF32,     128, 128,  16,  8, 16,   1,    3,    2,    2.0F},
  {Method::TF32,      64,  64,  32,  4,  8,   1,    3,    4,    1.1F},
  {Method::TF32X3,   128,  64,  16,  8,  8,   1,    3,    3,    0.9F},
};
// clang-format on

// The most floats that the parts of a product may take.
constexpr double WORKSPACE_FLOATS = 1 << 24;

u32 pipeline_floats(const Tile &tile) { return tile.stages * tile.k * (tile.m + tile.n + (tile.is_tensor() ? 0 : 8)); }

u32 pass_floats(const Tile &tile, u32 pass_n) { return tile.slices * pass_n * (tile.n / tile.work_n) * (tile.m + 8); }

// In cycles of a compute unit.
double estimate(const Hardware &hardware, const plan::Product &product, const Setting &setting) {
  const Tile &tile = setting.tile;
  const double groups = std::ceil(static_cast<double>(tile.count(product)) * setting.parts / hardware.units);
  const double rounds = std::ceil(groups / tile.resident), depth = setting.part_k(product.k);
  const double gather = product.form == Form::MATRIX ? 0 : 12.0 * tile.m;
  const double busy =
      groups * (depth * (static_cast<double>(tile.m) * tile.n / tile.efficiency + gather) + 16.0 * tile.m * tile.n) /
      128;
  double cycles = std::max(busy, rounds * depth / tile.k * 600) + rounds * 1500;
  const double size = static_cast<double>(product.m) * product.n * product.batch_count();
  if (setting.parts > 1) cycles += size * setting.parts / hardware.units / 3;
  if (setting.ending == Ending::GATHERED) cycles += 2500 + setting.parts * tile.m * tile.n / 8.0;
  if (setting.ending == Ending::PARTIAL) cycles += hardware.serial ? 50000 : 7000;
  return cycles;
}

}  // namespace

u32 Tile::pass_n() const {
  u32 columns = work_n;
  while (columns > 1 && (work_n % columns != 0 || pass_floats(*this, columns) > pipeline_floats(*this))) --columns;
  return columns;
}

u32 Tile::local_floats() const {
  return method == Method::SERIAL ? 0 : std::max(pipeline_floats(*this), pass_floats(*this, pass_n()));
}

std::size_t Tile::count(const plan::Product &product) const {
  return std::size_t{(product.m - 1) / m + 1} * ((product.n - 1) / n + 1) * product.batch_count();
}

std::string Setting::name() const {
  constexpr const char *METHODS[] = {"serial", "portable", "async", "tf32", "tf32x3"};
  constexpr const char *ENDINGS[] = {"whole", "partial", "gathered"};
  if (tile.method == Method::CLBLAST) return "clblast";
  return fmt::format("{} {}x{}x{} work {}x{} slices {} stages {} resident {} parts {} {}",
                     METHODS[static_cast<int>(tile.method)], tile.m, tile.n, tile.k, tile.work_m, tile.work_n,
                     tile.slices, tile.stages, tile.resident, parts, ENDINGS[static_cast<int>(ending)]);
}

std::vector<Tile> tiles_for(const Hardware &hardware, Precision precision) {
  std::vector<Tile> tiles;
  for (const Tile &tile : TILES) {
    if (tile.items() > hardware.group_size || tile.local_floats() * sizeof(float) > hardware.local_bytes) continue;
    if ((hardware.serial && tile.method != Method::SERIAL) || (tile.is_async() && !hardware.ptx)) continue;
    if (tile.is_tensor() && precision != (tile.method == Method::TF32 ? Precision::TF32 : Precision::TF32X3)) continue;
    tiles.push_back(tile);
  }
  // On a GPU, single work-items are the last resort.
  if (tiles.size() > 1) std::erase_if(tiles, [](const Tile &tile) { return tile.method == Method::SERIAL; });
  return tiles;
}

std::vector<Setting> rank_settings(const Hardware &hardware, const plan::Product &product,
                                   std::span<const Tile> tiles) {
  const double size = static_cast<double>(product.m) * product.n * product.batch_count();
  std::vector<std::pair<double, Setting>> estimated;
  const auto add = [&](const Setting &setting) {
    estimated.emplace_back(estimate(hardware, product, setting), setting);
  };
  for (const Tile &tile : tiles) {
    add({tile});
    // The numbers of parts that just fill each unit with 1, 2, 3... groups.
    const u32 steps = (product.k - 1) / tile.k + 1;
    u32 last = 1;
    for (u32 halves = 1; halves <= 8 * tile.resident; halves += halves == 1 ? 1 : 2) {
      const auto wanted =
          static_cast<u32>(std::clamp<std::size_t>(halves * hardware.units / 2 / tile.count(product), 1, steps));
      const u32 parts = (steps - 1) / ((steps - 1) / wanted + 1) + 1;
      if (parts == last || parts * size > WORKSPACE_FLOATS) continue;
      last = parts;
      add({tile, parts, Ending::PARTIAL});
      if (hardware.ptx && tile.method != Method::SERIAL) add({tile, parts, Ending::GATHERED});
    }
  }
  std::stable_sort(estimated.begin(), estimated.end(), [](const auto &x, const auto &y) { return x.first < y.first; });
  std::vector<Setting> ranked;
  ranked.reserve(estimated.size());
  for (const auto &entry : estimated) ranked.push_back(entry.second);
  return ranked;
}

}  // namespace primitiv::devices::opencl
