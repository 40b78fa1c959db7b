// Fits attention's tiles to the device's local memory and registers, and writes the kernels' macros.
#include "primitiv/devices/gpu/attention_source.h"

#include <utility>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/gpu/matmul/source.h"

namespace primitiv::devices::gpu {
namespace {

using Method = AttentionKernel::Method;
using Part = AttentionKernel::Part;

constexpr u32 LONGEST_SHORT_SIDE = 512;
constexpr u32 SLICE = 128, LINE_BYTES = 128, WIDEST = 256;
constexpr u32 HOPPER_LOCAL_BYTES = 226 << 10, MIN_UNIT_LOCAL_BYTES = 99 << 10, STATIC_LOCAL_BYTES = 48 << 10;
constexpr u32 UNIT_REGISTERS = 65536, SPARE_REGISTERS = 30, MIN_REGISTERS = 128;

struct Blocking {
  u32 rows, tile, stages;
};

/// Rounds a width up to whole lines of a tile, or to whole slices.
u32 padded(const plan::Attention &a, u32 width) {
  const u32 unit = width > SLICE ? SLICE : LINE_BYTES / bytes_of(a.type);
  return round_up(width, unit);
}

/// The most local memory that a group should take. Without `wgmma`, it takes two groups to keep one of NVIDIA's units
/// busy, and the driver reserves 1 KiB for each.
std::size_t local_budget(const Hardware &hardware) {
  if (hardware.wgmma) return HOPPER_LOCAL_BYTES;
  if (!hardware.nvidia_compiler || hardware.local_bytes <= STATIC_LOCAL_BYTES) return hardware.local_bytes;
  return std::max<std::size_t>((hardware.local_bytes - 1024) / 2, STATIC_LOCAL_BYTES);
}

/// The MASK_ON of attention/tiles.cl.
int mask_side(const plan::Attention &a, Part part) {
  constexpr int OWN_SIDE = 1, OTHER_SIDE = 2, PAIRS = 3;
  if (!a.has_mask) return 0;
  if (a.mask_varies.by_pair()) return PAIRS;
  return a.mask_varies.by_query == (part == Part::KEY_GRADIENT) ? OTHER_SIDE : OWN_SIDE;
}

/// The best first.
std::vector<Blocking> blockings_for(const Hardware &hardware, const plan::Attention &a, Method method, Part part) {
  const u32 own = part == Part::KEY_GRADIENT ? a.most_keys : a.queries;
  std::vector<Blocking> blockings;
  // Larger groups read the other side less often. Smaller ones fill a short length better, and skip more of what a
  // packing or a mask of pairs hides. The words of such a mask serve at most 64 rows.
  const bool skips_finely = a.is_packed || a.mask_varies.by_pair();
  if (method != Method::FMA && own > LONGEST_SHORT_SIDE && !skips_finely &&
      (part != Part::KEY_GRADIENT || a.key_width > 64))
    blockings.push_back({128, 64, 2});
  if (method == Method::WGMMA) {
    blockings.push_back({64, 64, 2});
    return blockings;
  }
  for (const u32 rows : {64, 32}) {
    for (const u32 tile : {64, 32, 16}) {
      if (hardware.ptx) blockings.push_back({rows, tile, 2});
      blockings.push_back({rows, tile, 1});
    }
  }
  return blockings;
}

AttentionKernel kernel_of(const Hardware &hardware, const plan::Attention &a, Method method, Part part,
                          Blocking blocking) {
  AttentionKernel kernel{method, part, blocking.rows, blocking.tile, blocking.stages};
  const u32 key = padded(a, a.key_width), value = padded(a, a.value_width);
  const u32 key_columns = part == Part::FORWARD ? 0 : key, value_columns = part == Part::QUERY_GRADIENT ? 0 : value;
  kernel.slices = divide_up(std::max(key_columns, value_columns), SLICE);
  const u32 elements =
      blocking.rows * (key + (part == Part::FORWARD ? 0 : value)) + blocking.stages * blocking.tile * (key + value);
  const u32 floats = (part == Part::KEY_GRADIENT ? blocking.stages * blocking.tile * 4 : 0) +
                     (a.drops ? blocking.rows + (part == Part::KEY_GRADIENT ? 0 : 2 * 4 * kernel.items()) : 0) +
                     (method == Method::FMA ? blocking.rows * (blocking.tile + 4) : 0);
  kernel.local_bytes = elements * bytes_of(a.type) + floats * sizeof(float);
  if (!hardware.ptx) return kernel;
  // Limits the registers so that as many groups fit a unit as its local memory allows.
  const u32 sums = (std::min(key_columns, SLICE) + std::min(value_columns, SLICE)) / 2;
  // Beside its scores, a work-item holds their gradient, or in the forward pass their bias.
  const u32 needed = sums + blocking.tile / 2 * (part == Part::FORWARD && !a.has_bias ? 1 : 2) + SPARE_REGISTERS;
  const u32 unit_bytes =
      hardware.wgmma ? HOPPER_LOCAL_BYTES : std::max(static_cast<u32>(hardware.local_bytes), MIN_UNIT_LOCAL_BYTES);
  const u32 by_memory = unit_bytes / kernel.local_bytes;
  const u32 by_registers = UNIT_REGISTERS / (std::max(needed, MIN_REGISTERS) * kernel.items());
  const u32 resident = std::max(std::min(by_memory, by_registers), 1U);
  kernel.registers = std::min(255U, UNIT_REGISTERS / (resident * kernel.items()) / 8 * 8);
  return kernel;
}

}  // namespace

std::vector<AttentionKernel> attention_kernels(const Hardware &hardware, const plan::Attention &a, Part part) {
  if (hardware.serial || std::max(a.key_width, a.value_width) > WIDEST) return {};
  std::vector<Method> methods;
  if (hardware.wgmma && is_narrow(a.type)) methods.push_back(Method::WGMMA);
  if (hardware.ptx && (is_narrow(a.type) || a.precision == Precision::TF32 || a.precision == Precision::TF32X3))
    methods.push_back(Method::MMA);
  methods.push_back(Method::FMA);
  std::vector<AttentionKernel> kernels;
  for (const Method method : methods) {
    u32 last_rows = 0;
    for (const Blocking blocking : blockings_for(hardware, a, method, part)) {
      const AttentionKernel kernel = kernel_of(hardware, a, method, part, blocking);
      if (kernel.items() > hardware.group_size) continue;
      if (kernel.local_bytes > local_budget(hardware)) continue;
      if (std::exchange(last_rows, kernel.rows) != kernel.rows) kernels.push_back(kernel);
    }
  }
  return kernels;
}

std::string attention_macros(const Hardware &hardware, const plan::Attention &a, const AttentionKernel &kernel,
                             KeySplit split) {
  std::string text;
  define(text, "PART", static_cast<int>(kernel.part));
  define(text, "METHOD", static_cast<int>(kernel.method));
  define(text, "ROWS", kernel.rows);
  define(text, "TILE", kernel.tile);
  define(text, "STAGES", kernel.stages);
  define(text, "SLICES", kernel.slices);
  define(text, "LOCAL_BYTES", kernel.local_bytes);
  define(text, "KEY_WIDTH", a.key_width);
  define(text, "VALUE_WIDTH", a.value_width);
  define(text, "KEY_PADDED", padded(a, a.key_width));
  define(text, "VALUE_PADDED", padded(a, a.value_width));
  define(text, "MASK_ON", mask_side(a, kernel.part));
  define(text, "IS_PACKED", int{a.is_packed});
  define(text, "HAS_SOFTCAP", int{a.has_softcap});
  define(text, "HAS_BIAS", int{a.has_bias});
  define(text, "BIAS_BY_KEY", int{a.bias_varies.by_key});
  define(text, "BIAS_BY_QUERY", int{a.bias_varies.by_query});
  const Part for_bias = a.bias_varies.by_query ? Part::QUERY_GRADIENT : Part::KEY_GRADIENT;
  const bool gives_bias_gradient = a.wants_bias_gradient && kernel.part == for_bias;
  define(text, "STORES_BIAS_ROWS", int{gives_bias_gradient && a.bias_varies.by_query});
  define(text, "SUMS_BIAS_ROWS", int{gives_bias_gradient && !a.bias_varies.by_query});
  define(text, "DROPS", int{a.drops});
  define(text, "IS_SPLIT", int{split != KeySplit::NONE});
  define(text, "JOINS_PARTS", int{split == KeySplit::JOIN});
  define(text, "HAS_PTX", int{hardware.ptx});
  define(text, "SKIPS_COPIES", int{hardware.skips_copies});
  define(text, "IS_HOPPER", int{hardware.wgmma});
  define(text, "HAS_FMA", int{hardware.has_fma});
  define(text, "IS_TF32X3", int{!is_narrow(a.type) && a.precision == Precision::TF32X3});
  define(text, "NARROW", int{is_narrow(a.type)});
  define(text, "TYPE_NAME", fmt::format(R"("{}")", operand_type(a.type)));
  define(text, "MMA_SHAPE", mma_shape(a.type));
  define(text, "WIDEN", fmt::format("widen_{}", name_of(a.type)));
  define(text, "ROUNDED", is_narrow(a.type) ? fmt::format("round_{}", operand_type(a.type)) : "");
  define(text, "BITS_OF(x)", is_narrow(a.type) ? fmt::format("narrow_{}(ROUNDED(x))", name_of(a.type)) : "(x)");
  return text;
}

std::string attention_body(const Hardware &hardware, const AttentionKernel &kernel) {
  constexpr const char *PRODUCTS[] = {"wgmma", "mma", "fma"};
  std::string text(kernel_file("matmul/common.cl"));
  if (hardware.ptx) text += kernel_file("matmul/ptx.cl");
  for (const char *file : {"mask_bits", "tiles", PRODUCTS[static_cast<int>(kernel.method)], "sweep", "visibility",
                           "scores", "bias", "dropout", "attention"})
    text += kernel_file(fmt::format("attention/{}.cl", file));
  return text;
}

KernelSource mask_packing_source() {
  return {"pack_mask", fmt::format("#define PACKS_MASK\n{}", kernel_file("attention/mask_bits.cl"))};
}

}  // namespace primitiv::devices::gpu
