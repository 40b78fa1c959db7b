// The records of TensorBoard's event files. A file is such records one after another.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace primitiv::io {

/// What a file begins with. TensorBoard then forgets what earlier files of the folder hold from `first_step` on. Times
/// are in seconds since 1970.
std::string opening_events(double time, std::uint64_t first_step);
std::string scalar_event(double time, std::uint64_t step, std::string_view name, float value);

}  // namespace primitiv::io
