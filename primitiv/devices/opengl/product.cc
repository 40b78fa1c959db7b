// Chooses how to cut a product, and puts its shaders together from the files of kernels/matmul/.
#include <array>
#include <cmath>
#include <regex>

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/gpu/codegen/statements.h"
#include "primitiv/devices/gpu/matmul/geometry.h"
#include "primitiv/devices/opengl/shader.h"

namespace primitiv::devices::opengl {
namespace {

using gpu::Cell;
using gpu::kernel_file;
using gpu::ScalarArgument;
using Form = plan::Product::Form;

/// See kernels/matmul/tiled.glsl.
struct ShaderTile {
  u32 m, n, k, fours_m, fours_n, slices;
  double efficiency;  ///< Its rate on a long product, as a share of the device's peak.

  u32 items() const { return m / 4 / fours_m * (n / 4 / fours_n) * slices; }
  u32 shared_fours(u32 stages) const { return std::max(stages * k * (m / 4 + n / 4 + 2), items() * 4 * fours_m); }
  u32 count(const plan::Product &p) const { return divide_up(p.m, m) * gpu::tiles_along_n(p, n) * p.batch_count(); }
};

constexpr ShaderTile TILES[] = {{128, 128, 8, 2, 2, 1, 0.7},
                                {64, 64, 16, 2, 2, 2, 0.6},
                                {128, 16, 16, 1, 2, 2, 0.4},
                                {32, 32, 32, 1, 1, 2, 0.3},
                                {16, 16, 32, 1, 1, 8, 0.25}};
constexpr u32 MAX_SPLITS = 256;
constexpr double MAX_PARTIAL_FLOATS = 1 << 24;

/// A tile with its split-K: k is divided into `splits` of length `k_per_split`, none of them empty.
struct Config {
  ShaderTile tile;
  u32 splits, k_per_split;
};

// The time in cycles of a compute unit: its arithmetic or its waits for memory, plus the dispatch that reduces the
// splits.
double estimate(const plan::Product &p, const Config &config, u32 units) {
  const ShaderTile &tile = config.tile;
  const double groups = std::ceil(1.0 * tile.count(p) * config.splits / units), area = tile.m * tile.n;
  const double gather = p.has_images() ? 12.0 * tile.m : 0;
  const double busy = groups * (config.k_per_split * (area / tile.efficiency + gather) + 16 * area) / 128;
  const double waiting = std::ceil(groups * tile.items() / 512) * (1500 + 900.0 * config.k_per_split / tile.k);
  return std::max(busy, waiting) + std::min(busy, waiting) / 2 +
         (config.splits > 1 ? 9000 + 1.0 * p.m * p.n * p.batch_count() * config.splits / units / 3 : 0);
}

Config choose_config(const plan::Product &p, const Hardware &hardware) {
  std::optional<Config> best;
  for (const ShaderTile &tile : TILES) {
    if (tile.items() > hardware.group_size || tile.shared_fours(1) * 16 > hardware.shared_bytes) continue;
    const u32 steps = divide_up(p.k, tile.k);
    for (u32 wanted = 1; wanted <= std::min(steps, MAX_SPLITS); wanted += wanted / 4 + 1) {
      if (wanted > 1 && 1.0 * p.m * p.n * p.batch_count() * wanted > MAX_PARTIAL_FLOATS) break;
      const u32 steps_per_split = divide_up(steps, wanted);
      const Config config{tile, divide_up(steps, steps_per_split), steps_per_split * tile.k};
      if (!best || estimate(p, config, hardware.units) < estimate(p, *best, hardware.units)) best = config;
    }
  }
  PRIMITIV_REQUIRE(best, "OpenGL: a product needs groups of 128 invocations, and the driver allows {}",
                   hardware.group_size);
  return *best;
}

void add_buffer(Shader &shader, u32 slot, bool by_fours, plan::Type type = plan::Type::F32) {
  shader.buffers.push_back(slot);
  shader.cells.push_back(is_narrow(type) ? Cell::WORD : by_fours ? Cell::VECTOR : Cell::FLOAT);
}

// Starts a shader from an epilogue, which may be empty. The shader's own scalar arguments follow the epilogue's, from
// OWN_ARGS on.
Shader begin_shader(gpu::LoopSource epilogue, u32 items, bool by_fours) {
  Shader shader{std::move(epilogue), items};
  shader.text = fmt::format(
      "#define ITEMS {}u\n#define RESULT_VECTOR {}u\n#define SUMS {}\n#define OWN_ARGS {}\n"
      "void finish(uint i, SUMS product) {{\n{}}}\n",
      items, by_fours ? 4 : 1, by_fours ? "vec4" : "float", shader.scalars.size(), shader.text);
  return shader;
}

void add_geometry(Shader &shader, const plan::ProductStep &step, const Config &config) {
  using gpu::Geometry;
  const Geometry geometry =
      gpu::geometry_of(step.product, config.tile.m, config.tile.n, config.splits, config.k_per_split);
  const std::size_t start = shader.scalars.size();
  for (const u32 number : std::bit_cast<std::array<u32, sizeof geometry / sizeof(u32)>>(geometry)) {
    shader.scalars.push_back({ScalarArgument::Kind::NUMBER, number});
  }
  shader.scalars[start + offsetof(Geometry, a.offset) / sizeof(u32)] = {ScalarArgument::Kind::ADDRESS, step.a.offset,
                                                                        step.a.slot, step.a_type};
  shader.scalars[start + offsetof(Geometry, b.offset) / sizeof(u32)] = {ScalarArgument::Kind::ADDRESS, step.b.offset,
                                                                        step.b.slot, step.b_type};
  if (!step.offsets) return;
  shader.scalars[start + offsetof(Geometry, ends) / sizeof(u32)] = {ScalarArgument::Kind::ADDRESS, step.offsets->offset,
                                                                    step.offsets->slot, step.offsets->type};
}

std::string loader(const char *prefix) {
  return std::regex_replace(std::string(kernel_file("matmul/tile_loader.glsl")), std::regex(R"(OPERAND\((\w+)\))"),
                            fmt::format("{}_$1", prefix));
}

Shader product_shader(const plan::ProductStep &step, const Config &config, const Hardware &hardware,
                      std::optional<u32> partials) {
  static const std::string body =
      fmt::format("shared vec4 memory[SHARED_FOURS];\n{}{}{}{}{}", kernel_file("matmul/operands.cl"),
                  kernel_file("matmul/ragged.cl"), loader("a"), loader("b"), kernel_file("matmul/tiled.glsl"));
  const plan::Product &p = step.product;
  const ShaderTile &tile = config.tile;
  const gpu::Alignment aligned = gpu::alignment_of(step);
  const bool gradient = p.form == Form::KERNEL_GRADIENT;
  const bool a_along_k = gradient || (!p.has_images() && p.a.transposed != 0);
  const bool b_along_k = gradient || p.b.transposed == 0;
  const bool a_vector = aligned.a > 1 && !a_along_k && !is_narrow(step.a_type);
  const bool b_vector = aligned.b > 1 && !b_along_k && !is_narrow(step.b_type);
  const u32 stages = tile.shared_fours(2) * 16 <= hardware.shared_bytes ? 2 : 1;

  Shader shader = begin_shader(partials ? gpu::LoopSource() : gpu::epilogue_statements(step, aligned.result ? 4 : 1),
                               tile.items(), aligned.result);
  shader.groups = tile.count(p) * config.splits;
  // A small GPU takes under a second for so many multiplications.
  shader.most_groups = static_cast<u32>(std::max(0x1p35 / tile.m / tile.n / config.k_per_split, 1.0));
  shader.rounds = divide_up(config.k_per_split, hardware.longest_loop);
  add_geometry(shader, step, config);
  add_buffer(shader, step.a.slot, a_vector, step.a_type);
  add_buffer(shader, step.b.slot, b_vector, step.b_type);
  std::vector<const char *> names{"a_data", "b_data"};
  if (step.offsets) {
    add_buffer(shader, step.offsets->slot, false);
    names.push_back("ends_data");
    shader.text += "#define ENDS int ends\n#define ENDS_DATA ends_data\nconst int ends = 0;\n";
  }
  if (partials) {
    add_buffer(shader, *partials, aligned.result);
    names.push_back("partials");
    shader.workspace = std::size_t{p.m} * p.n * p.batch_count() * config.splits;
  }
  const auto define = [&](const char *name, auto value) {
    shader.text += fmt::format("#define {} {:d}{}\n", name, value, std::is_same_v<decltype(value), u32> ? "u" : "");
  };
  shader.text += fmt::format("#define a_read(i) {}\n#define b_read(i) {}\n",
                             gpu::element_at(step.a_type, "a_data", "i"), gpu::element_at(step.b_type, "b_data", "i"));
  define("FORM", static_cast<int>(p.form));
  define("HAS_DEPTH", p.has_depth());
  define("SPLIT_K_MODE", partials.has_value());
  define("HAS_FMA", hardware.has_precise);
  define("STAGES", static_cast<int>(stages));
  define("a_ALONG_K", a_along_k);
  define("b_ALONG_K", b_along_k);
  define("a_VECTOR", a_vector);
  define("b_VECTOR", b_vector);
  define("TILE_M", tile.m);
  define("TILE_N", tile.n);
  define("TILE_K", tile.k);
  define("a_EXTENT", tile.m);
  define("b_EXTENT", tile.n);
  define("FOURS_M", tile.fours_m);
  define("FOURS_N", tile.fours_n);
  define("SLICES", tile.slices);
  define("SHARED_FOURS", tile.shared_fours(stages));
  define("ROUND_LENGTH", hardware.longest_loop);
  shader.text = declare_buffers(shader, names) + shader.text + body;
  return shader;
}

Shader split_k_reduce_shader(const plan::ProductStep &step, u32 splits, const Hardware &hardware, u32 partials) {
  constexpr u32 ITEMS = 128;
  const u32 width = gpu::alignment_of(step).result ? 4 : 1, sums = step.epilogue.size / width;
  const u32 room = hardware.target().resident_items / sums;
  const u32 sharers = std::bit_floor(std::clamp(std::min(room, splits / 2), 1U, ITEMS / 4));
  Shader shader = begin_shader(gpu::epilogue_statements(step, width), ITEMS, width == 4);
  shader.groups = divide_up(sums, ITEMS / sharers);
  for (const u32 number : {sums, splits, sharers}) shader.scalars.push_back({ScalarArgument::Kind::NUMBER, number});
  add_buffer(shader, partials, width == 4);
  shader.text = fmt::format("{}{}{}", declare_buffers(shader, {"partials"}), shader.text,
                            kernel_file("matmul/split_k_reduce.glsl"));
  return shader;
}

}  // namespace

std::vector<Shader> product_shaders(const plan::ProductStep &step, const Hardware &hardware, u32 workspace_slot) {
  constexpr u32 LONGEST_SIDE = 0x7fff0000;
  const plan::Product &p = step.product;
  PRIMITIV_REQUIRE(std::max({p.m, p.n, p.k}) <= LONGEST_SIDE,
                   "OpenGL: a product's sides must be at most {}, got {}x{}x{}", LONGEST_SIDE, p.m, p.n, p.k);
  const Config config = choose_config(p, hardware);
  if (config.splits == 1 && config.k_per_split <= hardware.longest_loop)
    return {product_shader(step, config, hardware, std::nullopt)};
  return {product_shader(step, config, hardware, workspace_slot),
          split_k_reduce_shader(step, config.splits, hardware, workspace_slot)};
}

}  // namespace primitiv::devices::opengl
