// The whole public interface of the main library. Include this header alone, and link primitiv::primitiv.
#pragma once

// A program that includes this header may use these without including them.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <ostream>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "primitiv/base/error.h"
#include "primitiv/blas.h"
#include "primitiv/config.h"
#include "primitiv/devices/eigen/device.h"
#include "primitiv/devices/make_device.h"
#include "primitiv/devices/naive/device.h"
#include "primitiv/functions/functions.h"
#include "primitiv/graph/debugging.h"
#include "primitiv/io/array.h"
#include "primitiv/model/model.h"
#include "primitiv/model/parameter.h"
#include "primitiv/nn/layers.h"
#include "primitiv/nn/mixture_of_experts.h"
#include "primitiv/nn/pytorch.h"
#include "primitiv/nn/recurrent.h"
#include "primitiv/nn/sequential.h"
#include "primitiv/nn/transformer.h"
#include "primitiv/tensor/arrays.h"
#include "primitiv/train/batches.h"
#include "primitiv/train/gradient_check.h"
#include "primitiv/train/html_report.h"
#include "primitiv/train/initializers.h"
#include "primitiv/train/meter.h"
#include "primitiv/train/moving_average.h"
#include "primitiv/train/optimizers.h"
#include "primitiv/train/progress_line.h"
#include "primitiv/train/run.h"
#include "primitiv/train/scalar_log.h"
#include "primitiv/train/schedules.h"
#include "primitiv/train/team.h"

#ifdef PRIMITIV_USE_OPENCL
#include "primitiv/devices/opencl/device.h"
#endif
#ifdef PRIMITIV_USE_CUDA
#include "primitiv/devices/cuda/device.h"
#endif
#ifdef PRIMITIV_USE_OPENGL
#include "primitiv/devices/opengl/device.h"
#endif
