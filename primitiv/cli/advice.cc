// Advice on which driver to install. It finds GPUs through Linux's sysfs, and so needs no driver itself.
#include <fstream>

#include "primitiv/cli/inventory.h"

namespace primitiv::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t DISPLAY_CLASS = 0x03, ARM = 0x13b5;

constexpr std::pair<std::uint32_t, const char *> ADVICE[] = {
    {0x10de,
     "An NVIDIA GPU has no usable driver: install nvidia-driver (Ubuntu: the one that `ubuntu-drivers devices` "
     "recommends), with NVRTC for CUDA (`pip install nvidia-cuda-nvrtc-cu12`, or Debian 12's libnvrtc11.2) or "
     "nvidia-opencl-icd for OpenCL. In a container, OpenCL needs the line "
     "libnvidia-opencl.so.1 in /etc/OpenCL/vendors/nvidia.icd."},
    {0x1002,
     "An AMD GPU has no usable OpenCL driver: install ROCm's rocm-opencl-runtime, or mesa-opencl-icd with "
     "RUSTICL_ENABLE=radeonsi, and join the group render."},
    {0x8086, "An Intel GPU has no usable OpenCL driver: install intel-opencl-icd, and join the group render."},
    {ARM,
     "A Mali GPU has no usable OpenCL driver: install your board's libmali, or mesa-opencl-icd with "
     "RUSTICL_ENABLE=panfrost."}};

std::uint32_t read_hex(const fs::path &path) {
  std::uint32_t number = 0;
  std::ifstream(path) >> std::hex >> number;
  return number;
}

}  // namespace

std::vector<std::string> driver_advice(const fs::path &sysfs, const std::set<std::uint32_t> &served) {
  std::set<std::uint32_t> present;
  std::error_code absent;
  for (const fs::path &device : fs::directory_iterator(sysfs / "bus/pci/devices", absent)) {
    if (read_hex(device / "class") >> 16 == DISPLAY_CLASS) present.insert(read_hex(device / "vendor"));
  }
  for (const fs::path &device : fs::directory_iterator(sysfs / "bus/platform/devices", absent)) {
    std::string compatible;
    std::getline(std::ifstream(device / "of_node/compatible"), compatible);
    // Arm's display processors, arm,mali-dp..., and its image processors, arm,mali-c..., are no GPUs.
    const std::size_t at = compatible.find("arm,mali");
    if (at != std::string::npos && compatible.find("mali-d", at) == std::string::npos &&
        compatible.find("mali-c", at) == std::string::npos) {
      present.insert(ARM);
    }
  }
  std::vector<std::string> advice;
  for (const auto &[vendor, text] : ADVICE) {
    if (present.contains(vendor) && !served.contains(vendor)) advice.emplace_back(text);
  }
  return advice;
}

}  // namespace primitiv::cli
