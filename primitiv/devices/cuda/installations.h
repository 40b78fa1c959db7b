// Finds NVIDIA's libraries where pip, conda and the CUDA toolkit put them, which the dynamic loader does not search.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace primitiv::devices::cuda {

/// The absolute paths of the files with this name. Those of an active environment come first, and the system's last.
std::vector<std::filesystem::path> find_installed(const std::string &name);

}  // namespace primitiv::devices::cuda
