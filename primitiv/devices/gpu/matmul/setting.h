// The configurations of the product kernels: a tile, and how k is split among work-groups.
#pragma once

#include "primitiv/devices/gpu/hardware.h"

namespace primitiv::devices::gpu {

/// One configuration of the kernel family, apart from split-K.
struct Tile {
  enum class Method : std::uint8_t {
    SERIAL,    ///< A single work-item, without local memory.
    PORTABLE,  ///< Operands reach local memory through registers.
    GEMV,      ///< A matrix times a few columns. The matrix goes straight to registers.
    DIRECT,    ///< For thin products and narrow groups. Each work-item reads its own operands.
    DIRECT4,   ///< As DIRECT, with the same tile of four neighbouring groups of a depthwise convolution.
    ASYNC,     ///< NVIDIA's asynchronous copies.
    TF32,      ///< As ASYNC, on tensor cores.
    TF32X3,
    MMA16,    ///< Tensor cores through `mma.sync`, for two operands of one 16-bit type.
    WGMMA16,  ///< As MMA16, with Hopper's warpgroup instructions.
    WGMMA32,  ///< As TF32, likewise.
    TMA16,    ///< As WGMMA16, in a persistent kernel that loads its tiles by TMA.
    TMA32,    ///< As WGMMA32, likewise.
    CLBLAST,  ///< CLBlast's own kernels. The other members do not apply.
  };

  Method method = Method::CLBLAST;
  u32 m = 1, n = 1, k = 1;     ///< The tile of one work-group, or for the direct methods of one work-item.
  u32 work_m = 1, work_n = 1;  ///< The accumulators of one work-item.
  u32 slices = 1;              ///< Sliced-K: teams within the group that share out k.
  u32 stages = 1;              ///< Pipeline stages, each a buffer in local memory.
  u32 resident = 1;            ///< The occupancy: groups that a compute unit should hold at once.
  float efficiency = 1;        ///< Its rate on a long product, as a share of the device's float32 peak.

  bool is_direct() const { return method == Method::DIRECT || method == Method::DIRECT4; }
  bool uses_tma() const { return method == Method::TMA16 || method == Method::TMA32; }
  bool is_wgmma() const { return method == Method::WGMMA16 || method == Method::WGMMA32 || uses_tma(); }
  bool takes_16_bits() const { return method == Method::MMA16 || method == Method::WGMMA16 || method == Method::TMA16; }
  bool is_tensor() const { return method >= Method::TF32 && method != Method::CLBLAST; }
  bool is_async() const { return method == Method::ASYNC || is_tensor(); }
  /// Whether its kernel supports SplitKMode::FIXUP.
  bool supports_fixup(const Hardware &hardware) const {
    return hardware.ptx && method != Method::SERIAL && method != Method::GEMV && !is_direct() && !is_wgmma();
  }
  /// Whether its kernel supports the step's form and alignment.
  bool can_run(const plan::ProductStep &step) const;
  u32 items() const;
  /// How many tiles one work-group computes.
  u32 per_group() const { return is_direct() ? items() / slices * groups_at_once() : 1; }
  /// How many groups of a convolution one work-item takes.
  u32 groups_at_once() const { return method == Method::DIRECT4 ? 4 : 1; }
  /// The register limit of a work-item on NVIDIA, where a unit has 65,536 registers and allocates them in eights.
  u32 registers() const { return std::min(255U, 65536 / (items() * resident) / 8 * 8); }
  /// For Hopper: how many tiles of k may still be in the tensor cores when the next one starts. A short pipeline has
  /// none, and relies on the unit's other groups to keep the tensor cores busy.
  u32 lag() const { return stages > 3 ? 1 : 0; }
  /// How many of a work-item's columns of results pass through local memory at a time.
  u32 pass_n() const;
  u32 local_floats() const;
  std::size_t count(const plan::Product &product) const;
  bool operator==(const Tile &) const = default;
};

/// How the partial sums of split-K are added up. kernels/matmul/operands.cl has the same numbers.
enum class SplitKMode : std::uint8_t {
  NONE,      ///< There is one split, and the product's kernel applies the epilogue.
  PARALLEL,  ///< The product's kernel stores partial sums. A second kernel adds them and applies the epilogue.
  FIXUP,     ///< The last group of each tile to finish adds the partial sums and applies the epilogue.
};

/// All that selects and configures the kernels of a product.
struct Setting {
  Tile tile;
  u32 splits = 1;  ///< Split-K: the number of groups that share out k. No split is empty.
  SplitKMode split_k_mode = SplitKMode::NONE;

  bool takes_prologue() const { return tile.method == Tile::Method::GEMV && split_k_mode == SplitKMode::NONE; }
  /// How many work-groups a product takes.
  std::size_t groups(const plan::Product &product) const;
  u32 k_per_split(u32 k) const { return ((k - 1) / tile.k / splits + 1) * tile.k; }
  /// Tuning results are stored under these names, so their wording must not change.
  std::string name() const;
};

/// The tiles that are within the hardware's limits, that take operands of these types, and that are no less exact than
/// `precision`.
std::vector<Tile> tiles_for(const Hardware &hardware, Precision precision, plan::Type a = plan::Type::F32,
                            plan::Type b = plan::Type::F32);

/// Whether A takes much of a GPU's L2 cache, or more.
bool has_large_matrix(const plan::Product &product);

/// Whether a product has few rows, and had better be `transposed`, since the kernels for thin products take few
/// columns.
bool prefers_transposed(const plan::ProductStep &step);

/// The tile of a single work-item, which fits any device.
const Tile &serial_tile();

/// Every sensible setting for the step, from those of the tiles that can run it.
std::vector<Setting> settings_for(const Hardware &hardware, const plan::ProductStep &step, std::span<const Tile> tiles);

}  // namespace primitiv::devices::gpu
