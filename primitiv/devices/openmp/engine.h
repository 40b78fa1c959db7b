// Matrix products through OpenMP: on a GPU where the module's compiler and the machine allow, else on the host.
#pragma once

#include "primitiv/devices/blas_engine.h"

namespace primitiv::devices::openmp {

/// Unless `tiled`, a simd lane computes one result instead of 64. Throws if the module or its runtime cannot be loaded.
std::unique_ptr<detail::BlasEngine> make_engine(bool tiled);

}  // namespace primitiv::devices::openmp
