// Loads the OpenMP module, and presents it as an engine of Blas.
#include "primitiv/devices/openmp/engine.h"

#include <dlfcn.h>

#include <vector>

#include "primitiv/base/require.h"
#include "primitiv/devices/blas_operand.h"
#include "primitiv/devices/openmp/module.h"

namespace primitiv::devices::openmp {
namespace {

using detail::BlasOperand;

// It is never unloaded, since the runtime's threads outlive their work.
const Module &load_module() {
  void *library = dlopen(PRIMITIV_OPENMP_MODULE, RTLD_NOW);
  void *entry = library != nullptr ? dlsym(library, "primitiv_openmp_module") : nullptr;
  PRIMITIV_REQUIRE(entry != nullptr,
                   "openmp: {}; the engine needs {} beside the library, and an OpenMP runtime (Debian: libgomp1)",
                   dlerror(), PRIMITIV_OPENMP_MODULE);
  return *reinterpret_cast<decltype(&primitiv_openmp_module)>(entry)();
}

class Engine : public detail::BlasEngine {
 public:
  explicit Engine(bool tiled) : tiled_(tiled) {}

  std::string description() const override {
    return module_.offloads ? "OpenMP: offloaded to a GPU"
                            : fmt::format("OpenMP: on the host, with {} threads", module_.host_threads);
  }

  void load(const detail::Sgemm &call) override {
    call_ = call;
    memory_.clear();
    float *const a = upload(BlasOperand::a_of(call), call.m, call.k), *const b = upload(BlasOperand::b_of(call), call.n,
                                                                                        call.k);
    float *const c = call.beta != 0 ? upload({call.c, 1, call.ldc}, call.m, call.n) : allocate(size(call.m, call.n));
    product_ = {call.m, call.n, call.k, call.alpha, call.beta, a, b, c};
  }

  void multiply() override { (tiled_ ? module_.multiply : module_.multiply_untiled)(product_); }
  void wait() override {}

  void store() override {
    std::vector<float> values(size(call_.m, call_.n));
    PRIMITIV_REQUIRE(module_.copy(values.data(), product_.c, values.size(), false), "openmp: a download failed");
    BlasOperand{values.data(), 1, call_.m}.pack(call_.m, call_.n, call_.c, call_.ldc);
    memory_.clear();
  }

 private:
  static std::size_t size(std::size_t rows, std::size_t columns) { return rows * columns; }

  float *allocate(std::size_t floats) {
    float *memory = memory_.emplace_back(module_.allocate(floats), module_.release).get();
    PRIMITIV_REQUIRE(memory != nullptr, "out of memory: {} cannot allocate {} bytes", description(),
                     floats * sizeof(float));
    return memory;
  }

  float *upload(const BlasOperand &operand, std::size_t outers, std::size_t depth) {
    float *memory = allocate(size(outers, depth) + PackedProduct::SLACK);
    std::vector<float> packed(size(outers, depth) + PackedProduct::SLACK);
    operand.pack(outers, depth, packed.data(), outers);
    PRIMITIV_REQUIRE(module_.copy(memory, packed.data(), packed.size(), true), "openmp: an upload failed");
    return memory;
  }

  const Module &module_ = load_module();
  const bool tiled_;
  detail::Sgemm call_ = {};
  PackedProduct product_ = {};
  std::vector<std::unique_ptr<float, void (*)(float *)>> memory_;
};

}  // namespace

std::unique_ptr<detail::BlasEngine> make_engine(bool tiled) { return std::make_unique<Engine>(tiled); }

}  // namespace primitiv::devices::openmp
