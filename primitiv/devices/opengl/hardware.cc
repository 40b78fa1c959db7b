// Queries a context's limits, and passes them on to the planner and the code generator.
#include "primitiv/devices/opengl/hardware.h"

namespace primitiv::devices::opengl {

Hardware Hardware::of(Context &context, bool minimal) {
  constexpr GLenum SM_COUNT_NV = 0x933B;
  Hardware hardware;
  if (minimal) return hardware;
  context.call("reading the limits", [&] {
    const auto limit = [&](GLenum name) { return static_cast<u32>(context.integer(name)); };
    const auto first = [&](GLenum name) {
      GLint value = 0;
      context.gl.GetIntegeri_v(name, 0, &value);
      return static_cast<u32>(value);
    };
    hardware.storage_buffers =
        std::min({limit(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS), limit(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS),
                  limit(GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES), plan::Limits().accesses});
    hardware.group_size = std::bit_floor(
        std::min({limit(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS), first(GL_MAX_COMPUTE_WORK_GROUP_SIZE), 256U}));
    hardware.groups = first(GL_MAX_COMPUTE_WORK_GROUP_COUNT);
    hardware.shared_bytes = limit(GL_MAX_COMPUTE_SHARED_MEMORY_SIZE);
    // Drivers form byte offsets in 32 bits, some of them signed.
    hardware.buffer_bytes = std::min<std::uint64_t>(context.integer(GL_MAX_SHADER_STORAGE_BLOCK_SIZE), 0x7fffff00);
    hardware.has_precise = !context.es || context.extensions.contains("GL_EXT_gpu_shader5");
    if (context.renderer.find("llvmpipe") == std::string::npos) hardware.longest_loop = 65536;
    if (context.extensions.contains("GL_NV_shader_thread_group")) hardware.units = limit(SM_COUNT_NV);
  });
  return hardware;
}

gpu::Target Hardware::target() const {
  return {.dialect = gpu::Dialect::GLSL, .group_size = group_size, .resident_items = units * 1024};
}

plan::Limits Hardware::limits() const {
  plan::Limits limits = gpu::limits_for(target());
  limits.largest_buffer = buffer_bytes / sizeof(float);
  limits.accesses = storage_buffers;
  limits.longest_part = longest_loop;
  return limits;
}

}  // namespace primitiv::devices::opengl
