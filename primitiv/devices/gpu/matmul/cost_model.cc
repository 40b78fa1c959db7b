// The cost model of the product kernels. Every estimate counts the cycles of the busiest compute unit.
#include "primitiv/devices/gpu/matmul/cost_model.h"

#include <algorithm>
#include <cmath>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/matmul/source.h"

namespace primitiv::devices::gpu {
namespace {

using Method = Tile::Method;
using Form = plan::Product::Form;

// Cycles of a compute unit with 128 lanes, fitted to timings on an NVIDIA H200. On other GPUs only their proportions
// matter, and the tuner can do better.
constexpr double LANES = 128;
constexpr double GATHER = 21, SCALAR_MOVE = 11.5;  // Lane cycles for each element of an operand that needs them.
constexpr double SPILLING = 2;
constexpr double STALL = 82, ASYNC_STALL = 17;  // For each tile of k.
constexpr double LOAD_LATENCY = 550;            // For an operand in a training step, which is seldom in the L1 cache.
constexpr double ALONE = 0.86;                  // Cycles for each of a work-item's operations when nothing else runs.
constexpr double FLOATS_PER_CYCLE = 4.9;        // From the cache to one unit.
constexpr double NARROW_CELLS_PER_CYCLE = 10;
constexpr double GROUP_START = 1310, RESULT_TURN = 137, RESULT_STAGING = 13, RESULT_STORE = 0.14;
constexpr double FINISH_LAUNCH = 7500, FINISH_LOAD = 0.16;  // The launch costs the host too.
constexpr double REPLAYED_LAUNCH = 2200;
constexpr double ARRIVAL = 2250, FIXUP_TURN = 680, FIXUP_LOAD = 0.054;
constexpr double EPILOGUE_LOAD = 700, TERM_LATENCY = 15, TERM_LANE_CYCLES = 4;

// How many of a setting's groups the busiest unit gets, and in how many waves (`rounds`) it runs them.
struct Waves {
  Waves(const Hardware &hardware, const plan::Product &p, const Setting &setting)
      : mean(static_cast<double>(setting.tile.count(p)) * setting.splits / hardware.units),
        groups(std::ceil(mean)),
        rounds(std::ceil(groups / setting.tile.resident)),
        area(static_cast<double>(setting.tile.m) * setting.tile.n),
        width(p.run() % 4 == 0 ? 4 : 1),
        turns(std::ceil(area / width / setting.tile.items())),
        results(static_cast<double>(p.m) * p.n * p.batch_count() / hardware.units) {}

  double mean, groups, rounds;
  /// In each of `turns` iterations, a work-item finishes `width` results of the tile's `area`.
  double area, width, turns;
  double results;  ///< For each unit.
};

// Combines costs that overlap in time: the result is the largest of them, plus a little for the others.
double overlapped(double x, double y, double z = 0) { return std::cbrt(x * x * x + y * y * y + z * z * z); }

// Of both operands together. The extent of one group's images spans those of the other groups.
double operand_elements(const plan::Product &p) {
  return 1.0 * (p.a_extent() + p.b_extent()) * p.batch_count() / p.groups();
}

// A CPU skips what lies outside the result, and a second kernel costs it a compilation.
double serial_cycles(const Hardware &hardware, const plan::Product &p, const Setting &setting) {
  const double area = std::min(setting.tile.m, p.m + 15) * std::min(setting.tile.n, p.n + 5);
  return Waves(hardware, p, setting).groups * area * setting.k_per_split(p.k) / 16 + (setting.splits > 1 ? 1e6 : 0);
}

// A work-item has twelve loads in flight. A tile of few rows may leave part of each line of the cache to its neighbour.
// With several columns, the loads of B cost more than the arithmetic.
double vector_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  constexpr double LOADS_AT_ONCE = 12, PARTIAL_LINES = 1.2, LARGE_MATRIX = 1.6, COLUMN = 6, B_LOAD = 32;
  const Tile &tile = setting.tile;
  const Waves waves(hardware, step.product, setting);
  const auto [a, b] = loaders_of(step, tile);
  const double elements = 1.0 * tile.m * std::min(setting.k_per_split(step.product.k), step.product.k);
  const double loads = elements / a.vector / tile.items();
  const double latency = waves.rounds * (GROUP_START + std::ceil(loads / LOADS_AT_ONCE) * LOAD_LATENCY);
  const double traffic = waves.mean * elements / per_cell(step.a_type) / FLOATS_PER_CYCLE *
                         (tile.m < 32 ? PARTIAL_LINES : 1) * (has_large_matrix(step.product) ? LARGE_MATRIX : 1);
  const double each = tile.n == 1 ? 2 : tile.n * (COLUMN + B_LOAD / (a.along_k ? b.vector : a.vector));
  return std::max({latency, traffic, waves.groups * elements * each / LANES}) +
         (setting.split_k_mode == SplitKMode::PARALLEL ? FINISH_LAUNCH : 0);
}

// The instructions of a work-item of the direct kernel, for one tile of k.
double direct_instructions(const plan::ProductStep &step, const Tile &tile) {
  constexpr double MATRIX_LOAD = 4, PATCH_LOAD = 9, DIVISION = 14;
  const plan::Product &p = step.product;
  const auto [a, b] = loaders_of(step, tile);
  const auto loading = [&](const TileLoader &loader, plan::Type type, bool is_patches) {
    const double elements = 1.0 * loader.extent * tile.k,
                 widening = is_narrow(type) ? elements * tile.groups_at_once() : 0;
    if (!is_patches) return widening + elements / loader.vector * MATRIX_LOAD;
    const double places = loader.along_k ? 1.0 * tile.k / loader.vector : tile.k;
    return widening + elements / loader.vector * PATCH_LOAD + places * DIVISION * (p.has_depth() ? 3 : 2);
  };
  return tile.groups_at_once() * tile.m * tile.n * tile.k + loading(a, step.a_type, p.form == Form::PATCHES_AS_A) +
         loading(b, step.b_type, p.form == Form::PATCHES_AS_B);
}

// The lines of the L1 cache that a warp of the direct kernel touches for one tile of k. Its work-items take
// neighbouring groups of a convolution. In a matrix they take neighbouring slices of k, rows and columns.
double direct_lines(const plan::ProductStep &step, const Tile &tile) {
  constexpr double WARP = 32, LINE_BYTES = 128;
  const plan::Product &p = step.product;
  const auto [a, b] = loaders_of(step, tile);
  const double slices = std::min(WARP, a.along_k ? tile.slices : std::ceil(WARP / tile.per_group()));
  const double rows = std::min(WARP / slices, std::ceil(1.0 * p.m / tile.m));
  const auto lines = [&](const plan::Matrix &matrix, const TileLoader &loader, plan::Type type, double outer) {
    const auto spanned = [&](double count, double apart) {
      return std::clamp(count * apart * bytes_of(type) / LINE_BYTES, 1.0, count);
    };
    const double each = p.has_images() ? spanned(WARP, 1.0 * tile.groups_at_once() * matrix.batch_strides[1])
                                       : spanned(outer, 1.0 * loader.extent * (loader.along_k ? matrix.leading : 1)) *
                                             spanned(slices, 1.0 * tile.k * (loader.along_k ? 1 : matrix.leading));
    return each * loader.extent * tile.k / loader.vector;
  };
  const double columns = std::min(WARP / slices / rows, std::ceil(1.0 * p.n / tile.n));
  // Any other work-items of the warp have another split or another batch.
  const double others = p.has_images() ? 1 : WARP / slices / rows / columns;
  return others * (lines(p.a, a, step.a_type, rows) + lines(p.b, b, step.b_type, columns));
}

// The direct kernel is bound by its instructions or the L1 cache, by the latency of each step's loads, or by memory.
double direct_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  constexpr double RESULT = 10, ISSUE_RATE = 0.7, WARP = 32, BYTES_PER_CYCLE = 18, SECTOR = 2;
  const plan::Product &p = step.product;
  const Tile &tile = setting.tile;
  const double steps = divide_up(std::min(setting.k_per_split(p.k), p.k), tile.k * tile.slices);
  const double each = direct_instructions(step, tile);
  const double stores = 1.0 * tile.m * tile.n * tile.groups_at_once() / result_vector(step, tile);
  const double groups = std::ceil(1.0 * setting.groups(p) / hardware.units), items = groups * tile.items();
  const double instructions = items * (steps * each + stores * RESULT) / LANES / ISSUE_RATE;
  // A warp's store touches as many sectors of 32 bytes as its work-items lie bytes apart.
  const double apart = p.m > tile.m || p.has_images() ? tile.m * tile.groups_at_once() : p.m * tile.n;
  const double sectors = tile.slices > 1 ? 0 : stores * std::min(WARP, apart * bytes_of(step.a_type));
  const double lines = items / WARP * (steps * direct_lines(step, tile) + sectors * SECTOR);
  const double latency = std::ceil(groups / tile.resident) * (GROUP_START + steps * (LOAD_LATENCY + each));
  const double results = 1.0 * p.m * p.n * p.batch_count() / hardware.units;
  const double cycles =
      overlapped(std::max(instructions, lines), latency,
                 (operand_elements(p) / hardware.units + results) * bytes_of(step.a_type) / BYTES_PER_CYCLE);
  if (setting.split_k_mode == SplitKMode::NONE) return cycles;
  return cycles + FINISH_LAUNCH + results * setting.splits * (RESULT_STORE + FINISH_LOAD);
}

// Whether sums, fragments and 16-bit elements on their way would overflow a work-item's registers.
bool spills(const Tile &tile, const plan::Product &p, const TileLoader &a, const TileLoader &b) {
  if (tile.method != Method::MMA16) return false;
  const auto moving = [&](const TileLoader &loader, u32 per_place) {
    const u32 places = loader.extent * loader.lanes_k / tile.items();
    return loader.is_async ? 0 : loader.extent * tile.k / tile.items() + per_place * places;
  };
  constexpr u32 OTHERS = 16;
  const u32 fragments = 4 * tile.work_m + 2 * tile.work_n;
  return tile.work_m * tile.work_n + fragments +
             moving(a, !p.has_images() || p.form == Form::PATCHES_AS_B ? 1
                       : p.has_depth()                                 ? 4
                                                                       : 3) +
             moving(b, 1) + OTHERS >
         tile.registers();
}

// Hopper's kernel has costs of its own, fitted to timings on an H100. A line is 128 bytes of an operand's tile.
struct WgmmaCosts {
  double step, copy, load;       // Latencies: of a tile of k, of a line for each work-item, and of a fetch.
  double a_line, b_line, split;  // A unit's cycles for a line, and the share more if it splits sectors.
  double multiplication;         // Relative to the tensor cores' peak.
  double start, turn, result;    // As GROUP_START and RESULT_TURN, and a unit's cycles for each sum of a tile.
};
constexpr WgmmaCosts WGMMA16_COSTS{106, 68, 900, 1.63, 2.9, 0.84, 1.25, 1240, 89, 0.073};
constexpr WgmmaCosts WGMMA32_COSTS{590, 51, 1730, 3.42, 2.87, 0.3, 1.7, 1720, 43, 0.076};
constexpr double WGMMA_SUMS_PER_CYCLE = 32, MEMORY_BYTE = 0.08, SPLIT_LOAD = 0.31;

// Adds the memory traffic, and the launch that reduces the splits, to the `work` of one of Hopper's kernels.
double with_memory(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting, double work) {
  const plan::Product &p = step.product;
  const Waves waves(hardware, p, setting);
  const double elements = waves.results + operand_elements(p) / hardware.units;
  const double cycles = overlapped(work, elements * bytes_of(step.a_type) * MEMORY_BYTE);
  if (setting.split_k_mode == SplitKMode::NONE) return cycles;
  const double launch = hardware.replays ? REPLAYED_LAUNCH : FINISH_LAUNCH;
  return cycles + launch + waves.results * setting.splits * SPLIT_LOAD;
}

double wgmma_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  const plan::Product &p = step.product;
  const Tile &tile = setting.tile;
  const WgmmaCosts &costs = tile.takes_16_bits() ? WGMMA16_COSTS : WGMMA32_COSTS;
  const Waves waves(hardware, p, setting);
  const Alignment aligned = alignment_of(step);
  const double multiplying = waves.area / WGMMA_SUMS_PER_CYCLE;
  const double traffic = tile.m * costs.a_line * (aligned.a_splits_sectors ? 1 + costs.split : 1) +
                         tile.n * costs.b_line * (aligned.b_splits_sectors ? 1 + costs.split : 1);
  const double own_work =
      costs.step + (tile.lag() == 0 ? multiplying : 0) + costs.copy * (tile.m + tile.n) / tile.items();
  const double latency = waves.rounds * std::max(own_work, costs.load / (tile.stages - 1 - tile.lag()));
  const double each = overlapped(waves.groups * multiplying * costs.multiplication, waves.groups * traffic, latency);
  const double work = each * setting.k_per_split(p.k) / tile.k +
                      waves.rounds * (costs.start + costs.turn * waves.turns) +
                      waves.groups * waves.area * costs.result;
  return with_memory(hardware, step, setting, work);
}

// In the ping-pong schedule, two warpgroups take tiles in turn, so only the last epilogue leaves the tensor cores idle.
double tma_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  constexpr double START = 6000, MULTIPLICATION = 0.88, LOADING_ROWS = 30, RESULT = 0.145, HIDDEN_RESULT = 0.08;
  const Tile &tile = setting.tile;
  const Waves waves(hardware, step.product, setting);
  const bool is_ping_pong = tile.work_n > 2;
  const double steps = 1.0 * setting.k_per_split(step.product.k) / tile.k;
  const double each =
      steps * (MULTIPLICATION + LOADING_ROWS / tile.m) / WGMMA_SUMS_PER_CYCLE + (is_ping_pong ? HIDDEN_RESULT : RESULT);
  const double work = START + waves.area * (waves.groups * each + (is_ping_pong ? RESULT : 0));
  return with_memory(hardware, step, setting, work);
}

double product_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  const plan::Product &p = step.product;
  const Tile &tile = setting.tile;
  if (tile.method == Method::SERIAL) return serial_cycles(hardware, p, setting);
  if (tile.method == Method::GEMV) return vector_cycles(hardware, step, setting);
  if (tile.is_direct()) return direct_cycles(hardware, step, setting);
  if (tile.uses_tma()) return tma_cycles(hardware, step, setting);
  if (tile.is_wgmma()) return wgmma_cycles(hardware, step, setting);
  const Waves waves(hardware, p, setting);
  const auto [a, b] = loaders_of(step, tile);
  const bool gathers = p.has_planar_images() && a.vector == 1;

  // A tile of k is bound by instructions, latency or traffic.
  const double moves = tile.m * (gathers         ? GATHER
                                 : a.vector == 1 ? SCALAR_MOVE
                                                 : 0) +
                       tile.n * (b.vector == 1 ? SCALAR_MOVE : 0);
  const double work = tile.k * (waves.area / tile.efficiency + moves) * (spills(tile, p, a, b) ? SPILLING : 1);
  const double instructions = waves.groups * work / LANES;
  const bool is_held = !a.is_async || !b.is_async;
  const double alone = std::max(ALONE * work / tile.items(), LOAD_LATENCY / (is_held ? 1 : tile.stages - 1));
  const double latency = waves.rounds * ((tile.is_async() ? ASYNC_STALL : STALL) + alone);
  const double traffic = waves.mean * tile.k *
                         ((gathers ? 0 : 1.0 * tile.m / per_cell(step.a_type)) + 1.0 * tile.n / per_cell(step.b_type)) /
                         (tile.method == Method::MMA16 ? NARROW_CELLS_PER_CYCLE : FLOATS_PER_CYCLE);
  const double each = overlapped(instructions, latency, traffic);

  double cycles = each * setting.k_per_split(p.k) / tile.k + waves.rounds * (GROUP_START + RESULT_TURN * waves.turns);
  cycles +=
      waves.groups * waves.area * tile.slices * RESULT_STAGING / LANES + waves.results * setting.splits * RESULT_STORE;
  if (setting.split_k_mode == SplitKMode::PARALLEL)
    cycles += FINISH_LAUNCH + waves.results * setting.splits * FINISH_LOAD;
  if (setting.split_k_mode == SplitKMode::FIXUP) {
    cycles +=
        ARRIVAL + std::ceil(setting.splits / 8.0) * waves.turns * FIXUP_TURN + setting.splits * waves.area * FIXUP_LOAD;
  }
  return cycles;
}

}  // namespace

double epilogue_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  if (setting.tile.method == Method::SERIAL || setting.tile.method == Method::CLBLAST) return 0;
  double terms = 0, loads = 0;
  for (const plan::Term &term : step.epilogue.terms) {
    using Kind = plan::Term::Kind;
    terms += term.kind == Kind::RANDOM ? 6 : term.kind == Kind::CONSTANT || term.kind == Kind::PRODUCT ? 0 : 1;
    if (term.kind == Kind::LOAD || term.kind == Kind::GATHER) ++loads;
  }
  const Waves waves(hardware, step.product, setting);
  const double instructions = waves.results * terms * TERM_LANE_CYCLES / LANES;
  const double turn = (loads > 0 ? EPILOGUE_LOAD : 0) + terms * waves.width * TERM_LATENCY;
  if (setting.split_k_mode == SplitKMode::PARALLEL)
    return turn + std::max(instructions, waves.results * loads / FLOATS_PER_CYCLE);
  // Hopper's kernel starts the loads of several turns at once.
  double turns = waves.turns / (setting.tile.is_wgmma() ? 4 : 1);
  // Beside so many sums, a long epilogue is short of registers.
  if (setting.tile.uses_tma() && setting.tile.m > 192) turns *= 1.5;
  // A work-item's iterations cannot overlap, since each may store what the next one loads. Other groups can hide the
  // latency.
  const double exposed = setting.tile.resident > 1 ? 1 : std::ceil(waves.rounds / setting.splits);
  return std::hypot(instructions, exposed * turns * turn);
}

std::vector<Setting> rank_settings(const Hardware &hardware, const plan::ProductStep &step, std::span<const Tile> tiles,
                                   bool has_prologue) {
  // The ranges of k are taken to be equal.
  std::optional<plan::ProductStep> even;
  if (step.product.form == Form::RAGGED_K)
    even.emplace(step).product.k = divide_up(step.product.k, step.product.batches[1]);
  const plan::ProductStep &typical = even ? *even : step;
  std::vector<std::pair<double, Setting>> estimated;
  for (const Setting &setting : settings_for(hardware, step, tiles)) {
    const double apart = has_prologue && !setting.takes_prologue() ? FINISH_LAUNCH : 0;
    estimated.emplace_back(
        product_cycles(hardware, typical, setting) + epilogue_cycles(hardware, typical, setting) + apart, setting);
  }
  std::stable_sort(estimated.begin(), estimated.end(), [](const auto &x, const auto &y) { return x.first < y.first; });
  std::vector<Setting> ranked;
  ranked.reserve(estimated.size());
  for (const auto &entry : estimated) ranked.push_back(entry.second);
  return ranked;
}

}  // namespace primitiv::devices::gpu
