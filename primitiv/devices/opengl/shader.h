// Turns a step into compute shaders. Loops come from the generator that OpenCL uses, and so does a product's indexing.
#pragma once

#include "primitiv/devices/opengl/hardware.h"

namespace primitiv::devices::opengl {

/// `text` is the shader's own part. `buffers` are in the order of their bindings, and `scalars` form its uniform block.
struct Shader : gpu::LoopSource {
  u32 group_size = 0;
  u32 rounds = 1;             ///< It is dispatched once for each stretch of its longest loop.
  u32 most_groups = ~u32{0};  ///< In one dispatch, so that no watchdog takes it for a hang.
  std::size_t workspace = 0;  ///< The floats that it needs in the workspace.
};

Shader loop_shader(const plan::Loop &loop, const Hardware &hardware);
/// The product's shader. With split-K a second shader follows, which adds up the partial sums in `workspace_slot`.
std::vector<Shader> product_shaders(const plan::ProductStep &step, const Hardware &hardware, u32 workspace_slot);

/// Declares the buffers as b0, b1..., except that the last ones get `names`.
std::string declare_buffers(const Shader &shader, const std::vector<const char *> &names = {});
/// What precedes a shader's text.
std::string prelude(const Shader &shader, const Hardware &hardware, bool es);

}  // namespace primitiv::devices::opengl
