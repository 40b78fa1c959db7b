#include "primitiv/devices/gpu_choice.h"

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/config.h"
#include "primitiv/devices/cuda/device.h"
#include "primitiv/devices/cuda/driver.h"
#include "primitiv/devices/cuda/hardware.h"
#include "primitiv/devices/gpu/backend.h"
#include "primitiv/devices/opencl/choice.h"
#include "primitiv/devices/opencl/device.h"
#include "primitiv/devices/opencl/driver.h"
#include "primitiv/plan/runtime.h"

namespace primitiv::devices {
namespace {

template <typename Public>
class Chosen : public Public {
 public:
  explicit Chosen(std::unique_ptr<plan::Backend> backend) : Public(plan::make_runtime(std::move(backend))) {}
};

bool names(std::string_view spec, std::string_view driver) { return spec.substr(0, spec.find(':')) == driver; }

std::optional<gpu::Hardware> find_gpu(std::string_view spec, std::uint32_t turn) try {
  gpu::Hardware found = find_hardware(spec, turn);
  return found.is_gpu ? std::optional(std::move(found)) : std::nullopt;
} catch (const Error &error) {
  PRIMITIV_LOG(INFO, "{}", detail::message_of(error));
  return std::nullopt;
}

}  // namespace

bool names_gpu_driver(std::string_view spec) {
  return names(spec, "opencl") || names(spec, "cuda") || spec == "clblast";
}

gpu::Hardware find_hardware(std::string_view spec, [[maybe_unused]] std::uint32_t turn) {
  const bool is_cuda = names(spec, "cuda");
#ifdef PRIMITIV_USE_CUDA
  if (is_cuda) return cuda::find_hardware(spec, turn);
#endif
#ifdef PRIMITIV_USE_OPENCL
  if (!is_cuda) return opencl::find_hardware(spec, turn);
#endif
  PRIMITIV_FAIL("make_device: '{}' needs {}, and this library was built with PRIMITIV_USE_{}=OFF", spec,
                is_cuda ? "CUDA" : "OpenCL", is_cuda ? "CUDA" : "OPENCL");
}

// On NVIDIA's cards CUDA is the faster driver; see docs/performance.md.
std::optional<gpu::Hardware> find_best_gpu(std::uint32_t turn) {
  const std::optional<gpu::Hardware> cuda = find_gpu("cuda", turn), opencl = find_gpu("opencl", turn);
  const bool has_rival = opencl && opencl->vendor != gpu::Hardware::NVIDIA;
  return !cuda || (has_rival && opencl->merit() > cuda->merit()) ? opencl : cuda;
}

std::unique_ptr<gpu::Driver> make_driver(const gpu::Hardware &hardware) {
#ifdef PRIMITIV_USE_CUDA
  if (hardware.dialect == gpu::Dialect::CUDA) return cuda::make_driver(hardware);
#endif
#ifdef PRIMITIV_USE_OPENCL
  if (hardware.dialect == gpu::Dialect::OPENCL) return opencl::make_driver(hardware);
#endif
  PRIMITIV_FAIL("this library was built without {}", hardware.api());
}

std::unique_ptr<Device> open(const gpu::Hardware &hardware, bool use_clblast) {
  const auto policy = use_clblast ? gpu::ProductChooser::Policy::CLBLAST : gpu::ProductChooser::policy_of_environment();
  std::unique_ptr<plan::Backend> backend = gpu::make_backend(make_driver(hardware), policy);
  if (hardware.dialect == gpu::Dialect::CUDA) return std::make_unique<Chosen<CUDA>>(std::move(backend));
  return std::make_unique<Chosen<OpenCL>>(std::move(backend));
}

}  // namespace primitiv::devices
