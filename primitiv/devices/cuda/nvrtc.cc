// Finds an NVRTC that suits the driver and the GPU, and compiles kernels with it.
#include "primitiv/devices/cuda/nvrtc.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/devices/cuda/installations.h"
#include "primitiv/devices/cuda/library.h"

namespace primitiv::devices::cuda {

namespace {

constexpr int OLDEST_MAJOR = 11;

// Every release from 11.2 to 11.8 has the same name.
std::string library_name(int major) { return major == 11 ? "libnvrtc.so.11.2" : fmt::format("libnvrtc.so.{}", major); }

// NVRTC 13 has dropped the GPUs before Turing, so later drivers get 12 too.
const char *advice_for(int driver_major) {
  return driver_major >= 12
             ? "run `pip install nvidia-cuda-nvrtc-cu12` or `conda install -c conda-forge cuda-nvrtc=12`"
             : "run `pip install nvidia-cuda-nvrtc-cu11` or `conda install -c conda-forge cudatoolkit=11`";
}

}  // namespace

Nvrtc::Nvrtc(int driver_major, int capability, const std::string &gpu_name) {
  if (const char *chosen = std::getenv("PRIMITIV_NVRTC"); chosen != nullptr && *chosen != '\0') {
    const std::string obstacle = open(chosen, driver_major, capability);
    PRIMITIV_REQUIRE(obstacle.empty(), "CUDA: PRIMITIV_NVRTC must name a libnvrtc.so that serves {}, got '{}': {}",
                     gpu_name, chosen, obstacle);
    return;
  }
  for (int major = driver_major; major >= OLDEST_MAJOR; --major) {
    const std::string name = library_name(major);
    if (open(name, driver_major, capability).empty()) return;
    for (const std::filesystem::path &file : find_installed(name)) {
      const std::string obstacle = open(file, driver_major, capability);
      if (obstacle.empty()) return;
      PRIMITIV_LOG(INFO, "CUDA: cannot use {}: {}", file.string(), obstacle);
    }
  }
  PRIMITIV_FAIL(
      "CUDA: {} needs the compiler NVRTC, of version 11.2 to {}.x and for compute capability {}.{}; install NVIDIA's "
      "package cuda-nvrtc or your distribution's (Debian 12 and Ubuntu 22.04: libnvrtc11.2, later ones: libnvrtc12), "
      "or {}",
      gpu_name, driver_major, capability / 10, capability % 10, advice_for(driver_major));
}

std::string Nvrtc::open(const std::filesystem::path &file, int driver_major, int capability) {
  constexpr const char *NOT_NVRTC = "it is not NVRTC 11.2 or later";
  const Library library(file.string());
  if (!library.is_open()) return library.failure();
  const bool is_whole =
      library.find("nvrtcVersion", call_.version) && library.find("nvrtcGetNumSupportedArchs", call_.count_targets) &&
      library.find("nvrtcGetSupportedArchs", call_.list_targets) && library.find("nvrtcCreateProgram", call_.create) &&
      library.find("nvrtcCompileProgram", call_.compile) && library.find("nvrtcDestroyProgram", call_.destroy) &&
      library.find("nvrtcGetProgramLogSize", call_.log_size) && library.find("nvrtcGetProgramLog", call_.log);
  int count = 0;
  if (!is_whole || call_.version(&major_, &minor_) != 0 || call_.count_targets(&count) != 0) return NOT_NVRTC;
  if (major_ > driver_major) return fmt::format("its version is {}, and the driver's only {}", major_, driver_major);
  std::vector<int> targets(count);
  if (call_.list_targets(targets.data()) != 0) return NOT_NVRTC;
  std::erase_if(targets, [&](int target) { return target > capability; });
  if (targets.empty()) return fmt::format("it has dropped compute capability {}.{}", capability / 10, capability % 10);
  target_ = std::ranges::max(targets);
  const bool is_exact = target_ == capability;
  has_wgmma_ = is_exact && target_ == 90 && major_ >= 12;
  architecture_ = fmt::format("{}_{}{}", is_exact ? "sm" : "compute", target_, has_wgmma_ ? "a" : "");
  if (file.has_parent_path()) {
    // NVRTC opens its second library by name, and some packages give it no run path. One that is loaded is found.
    const Library builtins(file.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", major_, minor_));
  }
  const bool gives_images = library.find(is_exact ? "nvrtcGetCUBINSize" : "nvrtcGetPTXSize", call_.image_size) &&
                            library.find(is_exact ? "nvrtcGetCUBIN" : "nvrtcGetPTX", call_.image);
  return gives_images ? "" : NOT_NVRTC;
}

std::string Nvrtc::description() const { return fmt::format("NVRTC {}.{} for {}", major_, minor_, architecture_); }

std::string Nvrtc::compile(const std::string &source, unsigned registers) const {
  const std::string target = "-arch=" + architecture_, limit = fmt::format("-maxrregcount={}", registers);
  std::vector<const char *> options{target.c_str(), "-std=c++17", "-default-device", "-fmad=false", "-w"};
  if (registers > 0) options.push_back(limit.c_str());
  // Leaves out declarations that no kernel uses, and that take as long to read as a small kernel takes to compile.
  if (version() >= Version(12, 4)) options.push_back("-minimal");
  // Its cache would only repeat ours.
  if (version() >= Version(12, 9)) options.push_back("-no-cache");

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
