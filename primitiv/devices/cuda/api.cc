// Loads CUDA's driver library and its functions.
#include "primitiv/devices/cuda/api.h"

#include "primitiv/base/require.h"
#include "primitiv/devices/cuda/library.h"

namespace primitiv::devices::cuda {
namespace {

constexpr Status STUB_LIBRARY = 34, NO_DEVICE = 100;
constexpr const char *DRIVER = "libcuda.so.1";
constexpr const char *ADVICE = "install NVIDIA's driver, version 470 or later (in WSL2, that for Windows)";

std::string describe(const Api &cu, Status status) {
  const char *text = nullptr;
  return fmt::format("status {} ({})", status, cu.cuGetErrorString(status, &text) == 0 ? text : "unknown");
}

Api load() {
  const Library library(DRIVER);
  PRIMITIV_REQUIRE(library.is_open(), "CUDA: {}; {}", library.failure(), ADVICE);
  Api cu;
#define PRIMITIV_ROW(name, ...) \
  PRIMITIV_REQUIRE(library.find(#name, cu.name), "CUDA: the driver lacks {}; {}", #name, ADVICE);
  PRIMITIV_CUDA_FUNCTIONS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
  library.find("cuGraphAddDependencies_v2", cu.cuGraphAddDependencies_v2);
  library.find("cuTensorMapEncodeTiled", cu.cuTensorMapEncodeTiled);
  Status status = cu.cuInit(0);
  if (status == 0) status = cu.cuDriverGetVersion(&cu.version);
  PRIMITIV_REQUIRE(status == 0, "CUDA: the driver failed to start with {}; check that nvidia-smi lists a GPU, or {}",
                   describe(cu, status), ADVICE);
  return cu;
}

}  // namespace

const Api &api() {
  static const Api loaded = load();
  return loaded;
}

bool has_gpu() {
  const Library library(DRIVER);
  Api cu;
  if (!library.is_open() || !library.find("cuInit", cu.cuInit)) return false;
  const Status status = cu.cuInit(0);
  if (status != 0) return status != NO_DEVICE && status != STUB_LIBRARY;
  int count = 0;
  return library.find("cuDeviceGetCount", cu.cuDeviceGetCount) && cu.cuDeviceGetCount(&count) == 0 && count > 0;
}

void check(Status status, const char *action) {
  PRIMITIV_REQUIRE(status == 0, "CUDA: {} failed with {}", action, describe(api(), status));
}

}  // namespace primitiv::devices::cuda
