// Writes the macros that configure a product kernel, and lists the files that make up its body.
#include "primitiv/devices/gpu/matmul/source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

using Method = Tile::Method;
using Form = plan::Product::Form;

TileLoader loader_of(const Tile &tile, u32 extent, bool along_k, u32 aligned, Form form) {
  if (tile.is_wgmma()) return {along_k, extent, tile.k / 8, 8, true};
  const u32 items = tile.items();
  const bool is_16 = tile.method == Method::MMA16;
  // An asynchronous copy cannot transpose a vector.
  const u32 vector = along_k && tile.method == Method::ASYNC ? 1 : std::min(aligned, is_16 ? 8U : 4U);
  u32 lanes_k = 0;
  if (!along_k) {
    lanes_k = std::min(tile.k, items / std::min(32U, std::bit_ceil(extent / vector)));
  } else if (form == Form::KERNEL_GRADIENT && !is_16) {
    // Each k costs divisions, so a work-item gets as few as it can.
    lanes_k = std::min(tile.k / vector, items / 4);
  } else {
    lanes_k = std::min(tile.k / vector, std::max(8U, items / std::bit_ceil(extent)));
  }
  // The smallest asynchronous copy has four bytes.
  return {along_k, extent, vector, lanes_k, tile.is_async() && (!is_16 || vector > 1)};
}

void define_type(std::string &text, const std::string &prefix, plan::Type type) {
  define(text, prefix + "NARROW", int{is_narrow(type)});
  define(text, prefix + "Element", is_narrow(type) ? "ushort" : "float");
  define(text, prefix + "widen", is_narrow(type) ? fmt::format("widen_{}", name_of(type)) : "");
}

void define_loader(std::string &text, const std::string &prefix, const TileLoader &loader, u32 blocks) {
  define(text, prefix + "IS_A", int{prefix == "a_"});
  define(text, prefix + "ALONG_K", int{loader.along_k});
  define(text, prefix + "EXTENT", loader.extent);
  define(text, prefix + "VECTOR", loader.vector);
  define(text, prefix + "LANES_K", loader.lanes_k);
  define(text, prefix + "ASYNC", int{loader.is_async});
  define(text, prefix + "BLOCKS", blocks);
}

/// A pattern filled in with 0, 1 and so on, for as many sums as one `wgmma` can have.
class NumberedList {
 public:
  explicit NumberedList(const char *pattern) {
    for (std::size_t i = 0; i < ends_.size(); ++i) {
      text_ += (i > 0 ? ", " : "") + fmt::format(fmt::runtime(pattern), i);
      ends_[i] = text_.size();
    }
  }

  std::string_view first(u32 count) const { return std::string_view(text_).substr(0, ends_.at(count - 1)); }

 private:
  std::string text_;
  std::array<std::size_t, 128> ends_ = {};
};

// The instruction's rows are our columns, so its first operand is B.
void define_wgmma(std::string &text, const plan::ProductStep &step, const Tile &tile, const TileLoader &a,
                  const TileLoader &b) {
  // A plan asks for these once for each product, so they are written only once. They are never destroyed, since the
  // destructor of a global may still run a plan.
  static const auto &REGISTERS = *new NumberedList("%{}"), &SUMS = *new NumberedList(R"("+f"(sums[{}]))");
  const u32 next = tile.m / 2;
  std::string factors = tile.method == Method::WGMMA32 ? fmt::format("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1", next,
                                                                     next + 1, next + 2, next + 3, next + 4)
                                                       : fmt::format("%{}, %{}, 1, 1, 1", next, next + 1);
  if (tile.takes_16_bits()) factors += fmt::format(", {:d}, {:d}", !b.along_k, !a.along_k);
  define(text, "WGMMA_TEXT",
         fmt::format(R"("m64n{0}k{1}.f32.{2}.{2} {{{3}}}, {4};")", tile.m, tile.k / 4, operand_type(step.a_type),
                     REGISTERS.first(next), factors));
  define(text, "WGMMA_SUMS", SUMS.first(next));
  define(text, "a_SPLITS_SECTORS", int{alignment_of(step).a_splits_sectors});
  define(text, "b_SPLITS_SECTORS", int{alignment_of(step).b_splits_sectors});
  define(text, "LAG", tile.lag());
  define(text, "USES_TMA", int{tile.uses_tma()});
}

std::string for_each_operand(const char *file) {
  return fmt::format("#define OPERAND(x) a_##x\n{0}#undef OPERAND\n#define OPERAND(x) b_##x\n{0}#undef OPERAND\n",
                     kernel_file(file));
}

}  // namespace

const char *operand_type(plan::Type type) {
  return type == plan::Type::BF16 ? "bf16" : type == plan::Type::F16 ? "f16" : "tf32";
}

std::string mma_shape(plan::Type type) {
  return fmt::format(R"("m16n8k{0}.row.col.f32.{1}.{1}.f32")", is_narrow(type) ? 16 : 8, operand_type(type));
}

std::pair<TileLoader, TileLoader> loaders_of(const plan::ProductStep &step, const Tile &tile) {
  const plan::Product &p = step.product;
  const Alignment aligned = alignment_of(step);
  if (tile.method == Method::GEMV) {
    const bool a_along_k = p.a.transposed != 0, b_along_k = p.b.transposed == 0;
    const u32 vector = aligned.a == per_vector(step.a_type) ? aligned.a : 1;
    const bool is_b_alike = a_along_k && b_along_k && aligned.b == vector && vector == per_vector(step.b_type);
    return {{a_along_k, tile.m, vector, 0, false}, {b_along_k, tile.n, is_b_alike ? vector : 1, 0, false}};
  }
  if (tile.is_direct()) {
    const auto direct = [&](bool along_k, u32 extent, u32 widest) {
      return TileLoader{along_k, extent, std::gcd(widest, along_k ? tile.k : extent), 0, false};
    };
    return {direct(p.a.transposed != 0, tile.m, aligned.a), direct(p.b.transposed == 0, tile.n, aligned.b)};
  }
  const bool gradient = p.form == Form::KERNEL_GRADIENT;
  return {loader_of(tile, tile.m, gradient || (!p.has_planar_images() && p.a.transposed != 0), aligned.a, p.form),
          loader_of(tile, tile.n, gradient || p.b.transposed == 0, aligned.b, p.form)};
}

u32 result_vector(const plan::ProductStep &step, const Tile &tile) {
  if (tile.method == Method::DIRECT4) return step.product.form == Form::PATCHES_AS_B && tile.m == 1 ? 4 : 1;
  const bool takes_vectors = tile.method != Method::SERIAL && tile.method != Method::GEMV && tile.m % 4 == 0;
  return takes_vectors && alignment_of(step).result ? 4 : 1;
}

std::string product_macros(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting) {
  const plan::Product &p = step.product;
  const Tile &tile = setting.tile;
  const bool tiled = tile.method != Method::SERIAL;
  std::string text;
  define(text, "FORM", static_cast<u32>(p.form));
  define(text, "HAS_DEPTH", int{p.has_depth()});
  define(text, "SPLIT_K_MODE", static_cast<u32>(setting.split_k_mode));
  define(text, "RESULT_VECTOR", result_vector(step, tile));
  define(text, "HAS_FMA", int{hardware.has_fma});
  define(text, "TILE_M", tile.m);
  define(text, "TILE_N", tile.n);
  define(text, "TILE_K", tile.k);
  define(text, "WORK_N", tile.work_n);
  define_type(text, "a_", step.a_type);
  define_type(text, "b_", step.b_type);
  if (!tiled) return text + "#define a_ALONG_K 0\n#define b_ALONG_K 0\n";

  define(text, "WORK_M", tile.work_m);
  define(text, "ITEMS", tile.items());
  if (tile.is_direct()) define(text, "GROUPS_AT_ONCE", tile.groups_at_once());
  define(text, "ITEMS_M", tile.m / tile.work_m);
  define(text, "ITEMS_N", tile.n / tile.work_n);
  define(text, "SLICES", tile.slices);
  define(text, "STAGES", tile.stages);
  define(text, "PASS_N", tile.pass_n());
  define(text, "LOCAL_FLOATS", tile.local_floats());
  define(text, "ASYNC", int{tile.is_async()});
  define(text, "TENSOR", tile.method == Method::TF32X3 ? 3 : int{tile.is_tensor()});
  define(text, "MMA16", int{tile.method == Method::MMA16});
  define(text, "MMA_SHAPE", mma_shape(tile.takes_16_bits() ? step.a_type : plan::Type::F32));
  define(text, "HAS_PTX", int{hardware.ptx});
  define(text, "SKIPS_COPIES", int{hardware.skips_copies});
  define(text, "IS_HOPPER", int{hardware.ptx && tile.is_wgmma()});
  const auto [a, b] = loaders_of(step, tile);
  define_loader(text, "a_", a, tile.work_m);
  define_loader(text, "b_", b, tile.work_n / 2);
  if (tile.is_wgmma()) define_wgmma(text, step, tile, a, b);
  return text;
}

std::string product_body(const Tile &tile) {
  std::string text(kernel_file("matmul/common.cl"));
  text += kernel_file("matmul/parameters.cl");
  text += kernel_file("matmul/operands.cl");
  text += kernel_file("matmul/ragged.cl");
  if (tile.method == Method::SERIAL) return text.append(kernel_file("matmul/serial.cl"));
  if (tile.method == Method::GEMV || tile.is_direct()) text += kernel_file("matmul/runs.cl");
  if (tile.method == Method::GEMV) return text.append(kernel_file("matmul/gemv.cl"));
  if (tile.is_direct())
    return text.append(for_each_operand("matmul/direct_loader.cl")).append(kernel_file("matmul/direct.cl"));
  if (tile.is_wgmma()) {
    text += fmt::format("#if IS_HOPPER\n{}#endif\n{}{}", kernel_file("matmul/ptx.cl"),
                        kernel_file("matmul/wgmma_ptx.cl"), kernel_file("matmul/wgmma_epilogue.cl"));
    if (tile.uses_tma()) return text.append(kernel_file("matmul/tma_ptx.cl")).append(kernel_file("matmul/tma.cl"));
    text += for_each_operand("matmul/wgmma_tile_loader.cl");
    return text.append(kernel_file("matmul/wgmma_tf32.cl")).append(kernel_file("matmul/wgmma.cl"));
  }
  text += fmt::format("#if ASYNC || SPLIT_K_MODE == SPLIT_K_FIXUP\n{}#endif\n", kernel_file("matmul/ptx.cl"));
  text += for_each_operand("matmul/tile_loader.cl");
  text += kernel_file(tile.is_tensor() ? "matmul/mma.cl" : "matmul/fma.cl");
  return text.append(kernel_file("matmul/tiled.cl"));
}

}  // namespace primitiv::devices::gpu
