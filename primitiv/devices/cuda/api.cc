#include "primitiv/devices/cuda/api.h"

#include "primitiv/base/require.h"
#include "primitiv/devices/cuda/library.h"

namespace primitiv::devices::cuda {
namespace {

constexpr const char *ADVICE = "install NVIDIA's driver, version 470 or later (in WSL2, that for Windows)";

std::string describe(const Api &cu, Status status) {
  const char *text = nullptr;
  return fmt::format("status {} ({})", status, cu.cuGetErrorString(status, &text) == 0 ? text : "unknown");
}

Api load() {
  const Library library("libcuda.so.1");
  PRIMITIV_REQUIRE(library.is_open(), "CUDA: {}; {}", library.failure(), ADVICE);
  Api cu;
#define PRIMITIV_ROW(name, ...) \
  PRIMITIV_REQUIRE(library.find(#name, cu.name), "CUDA: the driver lacks {}; {}", #name, ADVICE);
  PRIMITIV_CUDA_FUNCTIONS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
  library.find("cuGraphAddDependencies_v2", cu.cuGraphAddDependencies_v2);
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

void check(Status status, const char *action) {
  PRIMITIV_REQUIRE(status == 0, "CUDA: {} failed with {}", action, describe(api(), status));
}

}  // namespace primitiv::devices::cuda
