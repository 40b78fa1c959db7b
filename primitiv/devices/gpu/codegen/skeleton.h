// What the generators for all the skeletons of kernels/loops/ share.
#pragma once

#include "primitiv/devices/gpu/codegen/statements.h"

namespace primitiv::devices::gpu {

/// It takes this many neighbouring rows to fill a memory transaction.
inline constexpr u32 MIN_NEIGHBOUR_ROWS = 8;

/// How many positions a work-item takes at a time, so that its accesses have 16 bytes. It divides `length`.
u32 widest_span(const plan::Loop &loop, const Target &target, u32 length, u32 most = 8);

/// The text of a kernel file, with `body` in the place that the file marks.
std::string splice(const char *skeleton, const std::string &body);

}  // namespace primitiv::devices::gpu
