// The backend of the Eigen device.
#pragma once

#include <atomic>
#include <memory>

#include "primitiv/devices/eigen/kernels.h"
#include "primitiv/runtime/backend.h"

namespace primitiv::cpu {

/// Each run uses as many threads as `threads` then says.
std::unique_ptr<plan::Backend> make_backend(const Kernels &kernels, std::shared_ptr<const std::atomic<u32>> threads);

}  // namespace primitiv::cpu
