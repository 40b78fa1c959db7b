// The choice of an engine, and any device as one.
#include "primitiv/devices/blas_engine.h"

#include <algorithm>
#include <vector>

#include "primitiv/base/require.h"
#include "primitiv/config.h"
#include "primitiv/devices/make_device.h"
#include "primitiv/devices/opengl/gles_engine.h"
#include "primitiv/devices/openmp/engine.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::detail {
namespace {

using ops::u32;

class DeviceEngine : public BlasEngine {
 public:
  explicit DeviceEngine(const std::string &spec) : device_(make_device(spec)) {}

  std::string description() const override { return device_->description(); }

  void load(const Sgemm &call) override {
    call_ = call;
    a_ = upload(call.a, call.lda, call.m, call.k, call.transpose_a);
    b_ = upload(call.b, call.ldb, call.k, call.n, call.transpose_b);
    c_ = call.beta != 0 ? upload(call.c, call.ldc, call.m, call.n, false) : Tensor();
  }

  void multiply() override {
    result_ = ops::matmul(a_, b_);
    if (call_.alpha != 1) result_ = ops::mul(call_.alpha, result_);
    if (c_.valid()) result_ = ops::add(result_, ops::mul(call_.beta, c_));
    result_ = ops::resident(result_);
  }

  void wait() override { device_->wait(); }

  void store() override {
    const std::vector<float> values = result_.to_vector();
    for (std::size_t j = 0; j < call_.n; ++j) std::copy_n(&values[j * call_.m], call_.m, call_.c + j * call_.ldc);
    for (Tensor *tensor : {&a_, &b_, &c_, &result_}) tensor->invalidate();
  }

 private:
  Tensor upload(const float *values, std::size_t leading, u32 rows, u32 columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    std::vector<float> packed;
    if (leading != rows) {
      packed.resize(std::size_t{rows} * columns);
      for (std::size_t j = 0; j < columns; ++j) std::copy_n(values + j * leading, rows, &packed[j * rows]);
      values = packed.data();
    }
    const Tensor stored = ops::upload(*device_, {rows, columns}, values);
    return transposed ? ops::swap_axes(stored, 0, 1) : stored;
  }

  std::unique_ptr<Device> device_;
  Sgemm call_ = {};
  Tensor a_, b_, c_, result_;
};

}  // namespace

std::unique_ptr<BlasEngine> make_blas_engine(const std::string &name) {
  if (name == "gles" || name == "gles:untiled") {
#ifdef PRIMITIV_USE_OPENGL
    return devices::opengl::make_gles_engine(name == "gles");
#else
    PRIMITIV_FAIL(
        "Blas: '{}' needs OpenGL ES; install libegl-dev and libgles-dev, and build with PRIMITIV_USE_OPENGL=ON", name);
#endif
  }
  if (name == "openmp" || name == "openmp:untiled") {
#ifdef PRIMITIV_USE_OPENMP
    return devices::openmp::make_engine(name == "openmp");
#else
    PRIMITIV_FAIL(
        "Blas: '{}' needs OpenMP; install GCC, or libomp-dev for Clang, and build with PRIMITIV_USE_OPENMP=ON", name);
#endif
  }
  return std::make_unique<DeviceEngine>(name);
}

}  // namespace primitiv::detail
