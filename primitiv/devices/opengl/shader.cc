// Wraps generated loops in GLSL: the prelude, the scalar operations and the buffer declarations.
#include "primitiv/devices/opengl/shader.h"

#include <fmt/format.h>

#include <regex>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::opengl {
namespace {

using gpu::kernel_file;

// The scalar operations, with their comparisons and divisions handed to the functions of dialects/math.glsl.
std::string operations() {
  constexpr std::pair<const char *, const char *> OPERATORS[] = {
      {"<", "is_less"}, {"<=", "is_at_most"}, {"==", "is_equal"}, {"!=", "is_unequal"}, {"/", "divided"}};
  const char *parameters[] = {"float a", "float a, float b", "float a, float b, float c"};
  std::string text;
  for (const plan::OpInfo &op : plan::OPS) {
    text += fmt::format("float op_{}({}) {{ precise float y = {}; return y; }}\n", op.name, parameters[op.arity - 1],
                        op.formula);
  }
  for (const auto &[symbol, function] : OPERATORS) {
    const std::regex use(fmt::format(R"(\b([abc]|0\.0f) {} ([abc]|0\.0f)\b)", symbol));
    text = std::regex_replace(text, use, fmt::format("{}($1, $2)", function));
  }
  return text;
}

}  // namespace

std::string declare_buffers(const Shader &shader, const std::vector<const char *> &names) {
  constexpr const char *TYPES[] = {"float", "vec4", "uint"};
  const std::size_t numbered = shader.buffers.size() - names.size();
  std::string text;
  for (std::size_t i = 0; i < shader.buffers.size(); ++i) {
    text += fmt::format("layout(std430, binding = {0}) buffer Buffer{0} {{ {1} {2}[]; }};\n", i,
                        TYPES[static_cast<int>(shader.cells[i])],
                        i < numbered ? fmt::format("b{}", i) : names[i - numbered]);
  }
  return text;
}

std::string prelude(const Shader &shader, const Hardware &hardware, bool es) {
  static const std::string shared =
      fmt::format("#define INDEX_BIAS {}u\n#define INDEX_LIMIT {}u\n{}{}{}{}{}", plan::INDEX_BIAS, plan::INDEX_LIMIT,
                  kernel_file("dialects/opengl.glsl"), kernel_file("dialects/math.glsl"),
                  kernel_file("dialects/narrow.cl"), kernel_file("dialects/scalar.cl"), operations());
  const char *extras = !hardware.has_precise ? "#define precise\n#define fma(x, y, z) ((x) * (y) + (z))\n"
                       : es                  ? "#extension GL_EXT_gpu_shader5 : require\n"
                                             : "";
  return fmt::format("#version {}\n{}#define GROUP_SIZE {}u\n#define ARG_FOURS {}\n{}", es ? "310 es" : "430", extras,
                     shader.group_size, (shader.scalars.size() + 3) / 4, shared);
}

Shader loop_shader(const plan::Loop &loop, const Hardware &hardware) {
  Shader shader{gpu::loop_source(loop, hardware.target()), hardware.group_size};
  if (loop.scatters() && loop.rows && loop.deterministic) {
    shader.rounds = divide_up(loop.rows->length, hardware.longest_loop);
    shader.text.insert(0, fmt::format("#define ROUND_LENGTH {}u\n", hardware.longest_loop));
  }
  shader.text.insert(0, declare_buffers(shader));
  return shader;
}

}  // namespace primitiv::devices::opengl
