// What an OpenGL context can do.
#pragma once

#include "primitiv/devices/gpu/codegen/loop_source.h"
#include "primitiv/devices/opengl/context.h"

namespace primitiv::devices::opengl {

using plan::u32;

/// What compute shaders may use. The defaults are the least that OpenGL ES 3.1 allows.
struct Hardware {
  u32 storage_buffers = 4;
  u32 group_size = 128;
  u32 groups = 65535;  ///< In one dispatch.
  u32 shared_bytes = 16384;
  std::size_t buffer_bytes = 1 << 27;
  bool has_precise = false;  ///< And `fma`.
  /// The most positions of a row, or values of k, that one invocation loops over. llvmpipe ends a shader's loops, with
  /// no error, once they have made 65,535 iterations together.
  u32 longest_loop = 4096;
  u32 units = 16;  ///< A guess, unless the driver tells.

  /// With `minimal`, the limits stay at their defaults.
  static Hardware of(Context &context, bool minimal);
  gpu::Target target() const;
  plan::Limits limits() const;
};

}  // namespace primitiv::devices::opengl
