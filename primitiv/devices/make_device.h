// Choosing a device by name.
#pragma once

#include <memory>
#include <string>

#include "primitiv/tensor/device.h"

namespace primitiv {

/// Makes the device that `spec` names, and throws with the cause if it is unknown or missing:
/// - "auto": what PRIMITIV_DEVICE names if that is set, else the best GPU (NVIDIA's through CUDA if possible), else
///   Eigen;
/// - "naive", "eigen";
/// - "opencl": the best OpenCL GPU, else any OpenCL device; "opencl:P:D": device D of platform P;
/// - "clblast": as "opencl", with CLBlast doing the matrix products;
/// - "cuda": the fastest CUDA device; "cuda:N": device N;
/// - "opengl", "opengl:es", "opengl:minimal": the OpenGL device, with each of its three APIs.
///
/// Where there are several GPUs to choose from, each `local_rank` takes the next, so that processes spread over them.
PRIMITIV_API std::unique_ptr<Device> make_device(const std::string &spec = "auto", std::uint32_t local_rank = 0);

}  // namespace primitiv
