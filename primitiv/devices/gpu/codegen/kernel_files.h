#pragma once

#include <string_view>

namespace primitiv::devices::gpu {

/// The text of a file of kernels/, which the build embeds in the library.
std::string_view kernel_file(std::string_view name);

}  // namespace primitiv::devices::gpu
