// The files of kernels/, which the build embeds in the library.
#pragma once

#include <span>
#include <string_view>

namespace primitiv::devices::gpu {

/// The text of a file, by its path within kernels/. Throws if there is no such file.
std::string_view kernel_file(std::string_view name);

/// The names of all types and functions that kernels declare after the prelude. cmake/kernels.cmake collects them.
std::span<const char *const> kernel_declarations();

}  // namespace primitiv::devices::gpu
