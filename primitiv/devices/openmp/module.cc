// SGEMM in OpenMP target regions. On a GPU, GCC makes a team a block, a thread a warp, and a simd lane a warp's thread.
#include "primitiv/devices/openmp/module.h"

#include <omp.h>

namespace primitiv::devices::openmp {
namespace {

using std::size_t;

#pragma omp declare target
/// A lane's sums, which stay in registers, are TILE x TILE.
constexpr int TILE = 8;
#pragma omp end declare target
/// The threads of a team, which take TILE columns each.
constexpr int THREADS = 8;
constexpr int WARP = 32;
static_assert(WARP * TILE <= PackedProduct::SLACK);

bool offloads() {
  static const bool result = [] {
    int on_host = 1;
#pragma omp target map(from : on_host)
    on_host = omp_is_initial_device();
    return on_host == 0;
  }();
  return result;
}

int device() { return offloads() ? omp_get_default_device() : omp_get_initial_device(); }

#pragma omp declare target
inline void finish(float *cell, float sum, float alpha, float beta) {
  *cell = beta == 0 ? alpha * sum : alpha * sum + beta * *cell;
}

// Its rows lie LANES apart, so that neighbouring lanes read neighbouring floats. Past an edge it reads the next line or
// the slack, and drops those sums.
template <int LANES>
inline void multiply_tile(const float *a, const float *b, float *c, size_t m, size_t n, size_t k, float alpha,
                          float beta, size_t row, size_t column) {
  float sums[TILE][TILE] = {};
  a += row;
  b += column;
#pragma GCC unroll 2
  for (size_t step = 0; step < k; ++step, a += m, b += n) {
#pragma GCC unroll 8
    for (int j = 0; j < TILE; ++j) {
#pragma GCC unroll 8
      for (int i = 0; i < TILE; ++i) sums[j][i] += a[i * LANES] * b[j];
    }
  }
#pragma GCC unroll 8
  for (int j = 0; j < TILE; ++j) {
#pragma GCC unroll 8
    for (int i = 0; i < TILE; ++i) {
      if (row + i * LANES < m && column + j < n)
        finish(c + row + i * LANES + (column + j) * m, sums[j][i], alpha, beta);
    }
  }
}
#pragma omp end declare target

// A team takes a block of LANES * TILE rows and THREADS * TILE columns.
template <int LANES>
void multiply_blocks(const PackedProduct &product) {
  const size_t m = product.m, n = product.n, k = product.k;
  const float alpha = product.alpha, beta = product.beta;
  float *const a = product.a, *const b = product.b, *const c = product.c;
  const size_t down = (m - 1) / (LANES * TILE) + 1, blocks = down * ((n - 1) / (THREADS * TILE) + 1);
  const int teams = offloads() ? static_cast<int>(blocks < 1024 ? blocks : 1024) : 1;
  const int threads = offloads() ? THREADS : omp_get_max_threads();
  // The host has one team, whose threads share out all blocks.
  const size_t chunk = offloads() ? THREADS : blocks * THREADS;
#pragma omp target teams distribute parallel for collapse(2) dist_schedule(static, chunk) num_teams(teams) \
    thread_limit(threads) is_device_ptr(a, b, c)
  for (size_t block = 0; block < blocks; ++block) {
    for (size_t thread = 0; thread < THREADS; ++thread) {
      const size_t row = block % down * (LANES * TILE), column = (block / down * THREADS + thread) * TILE;
      if (column >= n) continue;
#pragma omp simd
      for (int lane = 0; lane < LANES; ++lane) multiply_tile<LANES>(a, b, c, m, n, k, alpha, beta, row + lane, column);
    }
  }
}

void multiply_untiled(const PackedProduct &product) {
  const size_t m = product.m, n = product.n, k = product.k;
  const float alpha = product.alpha, beta = product.beta;
  float *const a = product.a, *const b = product.b, *const c = product.c;
#pragma omp target teams distribute parallel for simd collapse(2) is_device_ptr(a, b, c)
  for (size_t j = 0; j < n; ++j) {
    for (size_t i = 0; i < m; ++i) {
      float sum = 0;
      for (size_t step = 0; step < k; ++step) sum += a[i + step * m] * b[j + step * n];
      finish(c + i + j * m, sum, alpha, beta);
    }
  }
}

float *allocate(size_t floats) { return static_cast<float *>(omp_target_alloc(floats * sizeof(float), device())); }

void release(float *memory) { omp_target_free(memory, device()); }

bool copy(float *to, const float *from, size_t floats, bool to_device) {
  const int host = omp_get_initial_device();
  return omp_target_memcpy(to, from, floats * sizeof(float), 0, 0, to_device ? device() : host,
                           to_device ? host : device()) == 0;
}

}  // namespace
}  // namespace primitiv::devices::openmp

const primitiv::devices::openmp::Module *primitiv_openmp_module() {
  using namespace primitiv::devices::openmp;
  static const Module module{offloads(),
                             omp_get_max_threads(),
                             allocate,
                             release,
                             copy,
                             offloads() ? multiply_blocks<WARP> : multiply_blocks<1>,
                             multiply_untiled};
  return &module;
}
