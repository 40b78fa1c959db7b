#include "primitiv/devices/cuda/nvrtc.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "primitiv/base/require.h"
#include "primitiv/devices/cuda/library.h"

namespace primitiv::devices::cuda {

Nvrtc::Nvrtc(int driver_major, int capability) {
  for (int major = driver_major; major >= 11; --major) {
    if (open(major == 11 ? "libnvrtc.so.11.2" : fmt::format("libnvrtc.so.{}", major), capability)) return;
  }
  PRIMITIV_FAIL(
      "CUDA: found no libnvrtc.so of version 11.2 to {} that compiles for compute capability {}.{}; install NVIDIA's "
      "package cuda-nvrtc (Debian and Ubuntu: libnvrtc12), or add the folder of one to LD_LIBRARY_PATH",
      driver_major, capability / 10, capability % 10);
}

bool Nvrtc::open(const std::string &name, int capability) {
  const Library library(name);
  const bool is_whole =
      library.is_open() && library.find("nvrtcVersion", call_.version) &&
      library.find("nvrtcGetNumSupportedArchs", call_.count_targets) &&
      library.find("nvrtcGetSupportedArchs", call_.list_targets) && library.find("nvrtcCreateProgram", call_.create) &&
      library.find("nvrtcCompileProgram", call_.compile) && library.find("nvrtcDestroyProgram", call_.destroy) &&
      library.find("nvrtcGetProgramLogSize", call_.log_size) && library.find("nvrtcGetProgramLog", call_.log);
  int count = 0;
  if (!is_whole || call_.version(&major_, &minor_) != 0 || call_.count_targets(&count) != 0) return false;
  std::vector<int> targets(count);
  if (call_.list_targets(targets.data()) != 0) return false;
  std::erase_if(targets, [&](int target) { return target > capability; });
  if (targets.empty()) return false;
  target_ = std::ranges::max(targets);
  const bool is_exact = target_ == capability;
  has_wgmma_ = is_exact && target_ == 90 && major_ >= 12;
  architecture_ = fmt::format("{}_{}{}", is_exact ? "sm" : "compute", target_, has_wgmma_ ? "a" : "");
  return library.find(is_exact ? "nvrtcGetCUBINSize" : "nvrtcGetPTXSize", call_.image_size) &&
         library.find(is_exact ? "nvrtcGetCUBIN" : "nvrtcGetPTX", call_.image);
}

std::string Nvrtc::description() const { return fmt::format("NVRTC {}.{} for {}", major_, minor_, architecture_); }

std::string Nvrtc::compile(const std::string &source, unsigned registers) const {
  const std::string target = "-arch=" + architecture_, limit = fmt::format("-maxrregcount={}", registers);
  std::vector<const char *> options{target.c_str(), "-std=c++17", "-default-device", "-fmad=false", "-w"};
  if (registers > 0) options.push_back(limit.c_str());
  // Leaves out declarations that no kernel uses, and that take as long to read as a small kernel takes to compile.
  if (std::pair(major_, minor_) >= std::pair(12, 4)) options.push_back("-minimal");
  // Its cache would only repeat ours.
  if (std::pair(major_, minor_) >= std::pair(12, 9)) options.push_back("-no-cache");

  void *program = nullptr;
  int status = call_.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  PRIMITIV_REQUIRE(status == 0, "CUDA: NVRTC failed to start with status {}", status);
  const std::unique_ptr<void *, int (*)(void **)> owner(&program, call_.destroy);
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    std::string bytes(get_size(program, &size) == 0 ? size : 0, '\0');
    return !bytes.empty() && get(program, bytes.data()) == 0 ? bytes : "";
  };
  status = call_.compile(program, static_cast<int>(options.size()), options.data());
  std::string image = status == 0 ? fetch(call_.image_size, call_.image) : "";
  PRIMITIV_REQUIRE(!image.empty(),
                   "CUDA: a kernel failed to build with status {} in {} (PRIMITIV_LOG=trace shows its source):\n{}",
                   status, description(), fetch(call_.log_size, call_.log).c_str());
  return image;
}

}  // namespace primitiv::devices::cuda
