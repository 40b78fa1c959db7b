// Matrix products by fragment shader, for GPUs that have OpenGL ES 3.0 and no compute shaders.
#pragma once

#include "primitiv/devices/blas_engine.h"

namespace primitiv::devices::opengl {

/// Unless `tiled`, a fragment computes one result instead of 16. Throws if the driver cannot render to float textures.
std::unique_ptr<detail::BlasEngine> make_gles_engine(bool tiled);

}  // namespace primitiv::devices::opengl
