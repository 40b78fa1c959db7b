// The interface of the module that holds all OpenMP code, so that the library itself needs no OpenMP runtime.
#pragma once

#include <cstddef>

namespace primitiv::devices::openmp {

/// C = alpha A B + beta C in the device's memory, with A(i, k) at `a[i + k * m]`, B(k, j) at `b[j + k * n]` and C(i, j)
/// at `c[i + j * m]`. A and B are followed by SLACK floats that may be read.
struct PackedProduct {
  static constexpr std::size_t SLACK = 256;

  std::size_t m, n, k;
  float alpha, beta;
  float *a, *b, *c;
};

struct Module {
  bool offloads;
  int host_threads;
  /// Null if memory is short.
  float *(*allocate)(std::size_t floats);
  void (*release)(float *memory);
  /// Whether it succeeded.
  bool (*copy)(float *to, const float *from, std::size_t floats, bool to_device);
  /// These return when the product is done.
  void (*multiply)(const PackedProduct &product);
  void (*multiply_untiled)(const PackedProduct &product);
};

}  // namespace primitiv::devices::openmp

extern "C" const primitiv::devices::openmp::Module *primitiv_openmp_module();
