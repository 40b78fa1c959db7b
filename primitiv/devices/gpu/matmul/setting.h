// The ways to run a product.
#pragma once

#include "primitiv/devices/gpu/hardware.h"

namespace primitiv::devices::gpu {

/// One member of the kernel family.
struct Tile {
  enum class Method : std::uint8_t {
    SERIAL,    ///< A single work-item, without local memory.
    PORTABLE,  ///< Operands reach local memory through registers.
    VECTOR,    ///< For a matrix and a few columns, which go straight to registers.
    ASYNC,     ///< NVIDIA's asynchronous copies.
    TF32,      ///< As ASYNC, on tensor cores.
    TF32X3,
    TENSOR16,  ///< Tensor cores, for two operands of one 16-bit type.
    WGMMA16,   ///< As TENSOR16, with Hopper's instructions.
    WGMMA32,   ///< As TF32, likewise.
    STREAM16,  ///< As WGMMA16, for groups that take many tiles, which Hopper's copy engine fetches.
    STREAM32,  ///< As WGMMA32, likewise.
    CLBLAST,   ///< Not ours: the other members do not apply.
  };

  Method method = Method::CLBLAST;
  u32 m = 1, n = 1, k = 1;     ///< What a group takes at a time.
  u32 work_m = 1, work_n = 1;  ///< The sums of one work-item.
  u32 slices = 1;              ///< Teams within the group that share out k.
  u32 stages = 1;              ///< Buffers in local memory.
  u32 resident = 1;            ///< Groups that a compute unit should hold at once.
  float efficiency = 1;        ///< Its rate on a long product, as a share of the device's float32 peak.

  bool is_streamed() const { return method == Method::STREAM16 || method == Method::STREAM32; }
  bool is_wgmma() const { return method == Method::WGMMA16 || method == Method::WGMMA32 || is_streamed(); }
  bool takes_16_bits() const {
    return method == Method::TENSOR16 || method == Method::WGMMA16 || method == Method::STREAM16;
  }
  bool is_tensor() const { return method >= Method::TF32 && method != Method::CLBLAST; }
  bool is_async() const { return method == Method::ASYNC || is_tensor(); }
  /// Whether the ending GATHERED exists.
  bool can_gather(const Hardware &hardware) const {
    return hardware.ptx && method != Method::SERIAL && method != Method::VECTOR && !is_wgmma();
  }
  /// Whether its kernel has the step's form and alignment.
  bool can_run(const plan::ProductStep &step) const;
  u32 items() const;
  /// The most for a work-item on NVIDIA, where a unit has 65,536 that are given out in eights.
  u32 registers() const { return std::min(255U, 65536 / (items() * resident) / 8 * 8); }
  /// For Hopper: how many tiles of k may still be multiplied when the next begins. Short pipelines leave it to the
  /// unit's other groups to keep its tensor cores busy.
  u32 lag() const { return stages > 3 ? 1 : 0; }
  /// How many of a work-item's columns leave through local memory at a time.
  u32 pass_n() const;
  u32 local_floats() const;
  std::size_t count(const plan::Product &product) const;
  bool operator==(const Tile &) const = default;
};

struct Setting {
  /// How the parts are added; see kernels/matmul/operands.cl.
  enum class Ending : std::uint8_t { WHOLE, PARTIAL, GATHERED };

  Tile tile;
  u32 parts = 1;  ///< Groups that share out k. None is empty.
  Ending ending = Ending::WHOLE;

  bool takes_prologue() const { return tile.method == Tile::Method::VECTOR && ending == Ending::WHOLE; }
  u32 part_k(u32 k) const { return ((k - 1) / tile.k / parts + 1) * tile.k; }
  std::string name() const;
};

/// The tiles that are within the hardware's limits, that take operands of these types, and that are no less exact than
/// `precision`.
std::vector<Tile> tiles_for(const Hardware &hardware, Precision precision, plan::Type a = plan::Type::F32,
                            plan::Type b = plan::Type::F32);

/// The tile of a single work-item, which fits any device.
const Tile &serial_tile();

/// Each sensible way to run the step's product with those of the tiles that can.
std::vector<Setting> settings_for(const Hardware &hardware, const plan::ProductStep &step, std::span<const Tile> tiles);

}  // namespace primitiv::devices::gpu
