// Puts a product's kernel together from the files of kernels/matmul/.
#pragma once

#include <fmt/format.h>

#include "primitiv/devices/gpu/matmul/geometry.h"
#include "primitiv/devices/gpu/matmul/setting.h"

namespace primitiv::devices::gpu {

template <typename Value>
void define(std::string &text, std::string_view name, const Value &value) {
  text.append("#define ").append(name).append(" ").append(fmt::to_string(value)).append("\n");
}

/// PTX's name for the type in which tensor cores take such elements, and the shape of their `mma.sync` instruction.
const char *operand_type(plan::Type type);
std::string mma_shape(plan::Type type);

/// How the tiles of one operand reach local memory; see kernels/matmul/tile_loader.cl.
struct TileLoader {
  bool along_k;
  u32 extent, vector, lanes_k;
  bool is_async;  ///< Otherwise it passes through registers.
};
std::pair<TileLoader, TileLoader> loaders_of(const plan::ProductStep &step, const Tile &tile);

/// How many results the kernel's epilogue takes at a time: 1 or 4.
u32 result_vector(const plan::ProductStep &step, const Tile &tile);

/// The macros that select a kernel. They hold no size, so that many products share them.
std::string product_macros(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting);

/// The source of the kernel `product`, which follows the prelude, the macros and the epilogue.
std::string product_body(const Tile &tile);

}  // namespace primitiv::devices::gpu
