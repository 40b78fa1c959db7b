// The table of GPU drivers, and the search for the best GPU among them.
#include "primitiv/devices/gpu_choice.h"

#include <algorithm>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/config.h"
#include "primitiv/devices/cuda/api.h"
#include "primitiv/devices/cuda/device.h"
#include "primitiv/devices/cuda/driver.h"
#include "primitiv/devices/cuda/hardware.h"
#include "primitiv/devices/gpu/backend.h"
#include "primitiv/devices/opencl/choice.h"
#include "primitiv/devices/opencl/device.h"
#include "primitiv/devices/opencl/driver.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::devices {
namespace {

template <typename Public>
class Chosen : public Public {
 public:
  explicit Chosen(std::unique_ptr<plan::Backend> backend) : Public(plan::make_runtime(std::move(backend))) {}
};

template <typename Public>
std::unique_ptr<Device> device_of(std::unique_ptr<plan::Backend> backend) {
  return std::make_unique<Chosen<Public>>(std::move(backend));
}

/// One that the build leaves out has no functions.
struct KnownDriver {
  std::string_view spec, api, option;
  gpu::Hardware (*find_hardware)(std::string_view spec, std::uint32_t turn) = nullptr;
  std::unique_ptr<gpu::Driver> (*make_driver)(gpu::Hardware) = nullptr;
  std::unique_ptr<Device> (*make_device)(std::unique_ptr<plan::Backend>) = nullptr;
  /// For a driver of one vendor: its PCI id, and whether it sees a GPU, usable or not.
  std::uint32_t vendor = 0;
  bool (*has_gpu)() = nullptr;
};

// Of two drivers for one vendor's GPUs, the faster comes first.
// clang-format off
constexpr KnownDriver DRIVERS[] = {
    {"cuda", "CUDA", "PRIMITIV_USE_CUDA",
#ifdef PRIMITIV_USE_CUDA
     cuda::find_hardware, cuda::make_driver, device_of<CUDA>, gpu::Hardware::NVIDIA, cuda::has_gpu,
#endif
    },
    {"opencl", "OpenCL", "PRIMITIV_USE_OPENCL",
#ifdef PRIMITIV_USE_OPENCL
     opencl::find_hardware, opencl::make_driver, device_of<OpenCL>,
#endif
    },
};
// clang-format on

/// Null if the spec names none.
const KnownDriver *driver_named_by(std::string_view spec) {
  const std::string_view name = spec == "clblast" ? "opencl" : spec.substr(0, spec.find(':'));
  const KnownDriver *found = std::ranges::find(DRIVERS, name, &KnownDriver::spec);
  return found != std::end(DRIVERS) ? found : nullptr;
}

const KnownDriver &driver_of(const gpu::Hardware &hardware) {
  const KnownDriver *found = std::ranges::find(DRIVERS, hardware.api, &KnownDriver::api);
  PRIMITIV_REQUIRE(found != std::end(DRIVERS) && found->make_driver != nullptr, "this library was built without {}",
                   hardware.api);
  return *found;
}

}  // namespace

bool names_gpu_driver(std::string_view spec) { return driver_named_by(spec) != nullptr; }

gpu::Hardware find_hardware(std::string_view spec, std::uint32_t turn) {
  const KnownDriver *driver = driver_named_by(spec);
  PRIMITIV_REQUIRE(driver != nullptr, "make_device: '{}' names no GPU driver", spec);
  PRIMITIV_REQUIRE(driver->find_hardware != nullptr,
                   "make_device: '{}' needs {}, and this library was built with {}=OFF", spec, driver->api,
                   driver->option);
  return driver->find_hardware(spec, turn);
}

std::optional<gpu::Hardware> find_best_gpu(std::uint32_t turn) {
  std::optional<gpu::Hardware> best;
  std::vector<std::pair<const KnownDriver *, std::string>> obstacles;
  for (const KnownDriver &driver : DRIVERS) {
    try {
      gpu::Hardware found = find_hardware(driver.spec, turn);
      if (found.is_gpu && (!best || (found.vendor != best->vendor && found.merit() > best->merit())))
        best = std::move(found);
    } catch (const Error &error) {
      obstacles.emplace_back(&driver, detail::message_of(error));
    }
  }
  for (const auto &[driver, obstacle] : obstacles) {
    const bool is_served = best && best->vendor == driver->vendor;
    if (!is_served && driver->has_gpu != nullptr && driver->has_gpu()) {
      PRIMITIV_LOG(WARN, "make_device passes over a GPU and takes {}. {}", best ? best->name : "the CPU", obstacle);
    } else {
      PRIMITIV_LOG(INFO, "{}", obstacle);
    }
  }
  return best;
}

std::unique_ptr<gpu::Driver> make_driver(const gpu::Hardware &hardware) {
  return driver_of(hardware).make_driver(hardware);
}

std::unique_ptr<Device> open(const gpu::Hardware &hardware, bool use_clblast) {
  const auto policy = use_clblast ? gpu::ProductChooser::Policy::CLBLAST : gpu::ProductChooser::policy_of_environment();
  const KnownDriver &driver = driver_of(hardware);
  return driver.make_device(gpu::make_backend(driver.make_driver(hardware), policy));
}

}  // namespace primitiv::devices
