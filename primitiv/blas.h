// Matrix products on host arrays, by the rules of BLAS.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "primitiv/base/api.h"

namespace primitiv {

namespace detail {
class BlasEngine;
}

/// The order in which a matrix's elements lie in memory.
enum class Layout {
  COL_MAJOR,  ///< Each column is contiguous, as in Fortran.
  ROW_MAJOR,  ///< Each row is contiguous, as in C.
};

/// Multiplies matrices in host memory on a chosen device. One thread at a time may use an object.
class PRIMITIV_API Blas {
 public:
  /// `engine` is "gles", "openmp" or a device spec, such as "eigen", "opencl", "clblast" or "opengl". Throws if it is
  /// unknown or missing.
  explicit Blas(const std::string &engine = "auto");
  Blas(const Blas &) = delete;
  Blas &operator=(const Blas &) = delete;
  ~Blas();

  /// One line that names the engine and its hardware.
  std::string description() const;

  /// C = alpha op(A) op(B) + beta C, where op(A) is m x k, op(B) is k x n, and op transposes if asked. C is not read if
  /// beta is 0, nor A and B if alpha is 0, and nothing outside C's m x n elements is touched. Throws, and leaves C as
  /// it was, for a negative size, a leading dimension below 1 or below the length of a stored column (row, for
  /// ROW_MAJOR), a null array that is needed, or a matrix of 2^32 elements or more.
  void sgemm(Layout layout, bool transpose_a, bool transpose_b, std::int64_t m, std::int64_t n, std::int64_t k,
             float alpha, const float *a, std::int64_t lda, const float *b, std::int64_t ldb, float beta, float *c,
             std::int64_t ldc);

 private:
  std::unique_ptr<detail::BlasEngine> engine_;
};

}  // namespace primitiv
