// What stands behind Blas. The stages are apart so that the benchmark can time a product without its transfers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace primitiv::detail {

/// A valid column-major call, in which no size is 0 and alpha is not 0.
struct Sgemm {
  bool transpose_a, transpose_b;
  std::uint32_t m, n, k;
  float alpha;
  const float *a;
  std::size_t lda;
  const float *b;
  std::size_t ldb;
  float beta;
  float *c;
  std::size_t ldc;
};

class BlasEngine {
 public:
  virtual ~BlasEngine() = default;

  virtual std::string description() const = 0;
  /// Takes the operands, C too unless beta is 0. The arrays stay valid until `store`.
  virtual void load(const Sgemm &call) = 0;
  /// Starts the loaded product. With a beta of 0 it may be repeated.
  virtual void multiply() = 0;
  virtual void wait() = 0;
  /// Waits, writes C's m x n elements, and lets go of the operands.
  virtual void store() = 0;
};

/// Throws if the engine is unknown or missing.
std::unique_ptr<BlasEngine> make_blas_engine(const std::string &name);

}  // namespace primitiv::detail
