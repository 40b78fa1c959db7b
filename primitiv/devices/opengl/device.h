// The device for GPUs that have no OpenCL driver.
#pragma once

#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// A GPU reached through compute shaders. It needs no display, and leaves the application's own contexts alone.
class PRIMITIV_API OpenGL : public Device {
 public:
  /// The version of OpenGL to ask the driver for.
  enum class Api {
    ANY,         ///< OpenGL 4.3 if the driver has it, else OpenGL ES 3.1.
    ES,          ///< OpenGL ES 3.1.
    MINIMAL_ES,  ///< OpenGL ES 3.1 with no extension, and within the least limits that it allows.
  };

  /// Takes the first GPU that EGL lists and that offers `api`, else a software renderer. Throws if there is neither.
  /// Each further `local_rank` begins its search at the next GPU.
  explicit OpenGL(Api api = Api::ANY, std::uint32_t local_rank = 0);

  /// Always `DeviceType::OPENGL`.
  DeviceType type() const override { return DeviceType::OPENGL; }
};

}  // namespace primitiv::devices
