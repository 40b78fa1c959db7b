// The class Blas: checks the arguments of sgemm, and hands a column-major call to an engine.
#include "primitiv/blas.h"

#include <algorithm>
#include <limits>

#include "primitiv/base/require.h"
#include "primitiv/devices/blas_engine.h"

namespace primitiv {
namespace {

constexpr std::int64_t MAX_ELEMENTS = std::numeric_limits<std::uint32_t>::max();

// `run` is the length of the stored columns or rows, and `runs` their number.
void check_matrix(char name, const void *values, bool is_needed, std::int64_t run, std::int64_t runs,
                  std::int64_t leading) {
  const std::int64_t least = std::max<std::int64_t>(run, 1);
  PRIMITIV_REQUIRE(leading >= least, "sgemm: ld{} must be at least {}, got {}", name, least, leading);
  if (!is_needed) return;
  PRIMITIV_REQUIRE(values != nullptr, "sgemm: {} must not be null", name);
  PRIMITIV_REQUIRE(run <= MAX_ELEMENTS / runs, "sgemm: {} must have at most {} elements, got {} x {}", name,
                   MAX_ELEMENTS, run, runs);
}

}  // namespace

Blas::Blas(const std::string &engine) : engine_(detail::make_blas_engine(engine)) {}

Blas::~Blas() = default;

std::string Blas::description() const { return engine_->description(); }

void Blas::sgemm(Layout layout, bool transpose_a, bool transpose_b, std::int64_t m, std::int64_t n, std::int64_t k,
                 float alpha, const float *a, std::int64_t lda, const float *b, std::int64_t ldb, float beta, float *c,
                 std::int64_t ldc) {
  PRIMITIV_REQUIRE(m >= 0 && n >= 0 && k >= 0, "sgemm: sizes must not be negative, got m={}, n={}, k={}", m, n, k);
  const bool by_rows = layout == Layout::ROW_MAJOR, has_result = m > 0 && n > 0;
  const bool has_product = has_result && k > 0 && alpha != 0;
  check_matrix('a', a, has_product, transpose_a != by_rows ? k : m, transpose_a != by_rows ? m : k, lda);
  check_matrix('b', b, has_product, transpose_b != by_rows ? n : k, transpose_b != by_rows ? k : n, ldb);
  check_matrix('c', c, has_result, by_rows ? n : m, by_rows ? m : n, ldc);
  if (!has_result) return;

  // Read by columns, the arrays hold the transposes, and C' = B' A'.
  if (by_rows) {
    std::swap(transpose_a, transpose_b);
    std::swap(m, n);
    std::swap(a, b);
    std::swap(lda, ldb);
  }
  if (!has_product) {
    for (std::int64_t j = 0; j < n; ++j) {
      std::for_each_n(c + j * ldc, m, [beta](float &value) { value = beta == 0 ? 0 : beta * value; });
    }
    return;
  }
  const auto side = [](std::int64_t size) { return static_cast<std::uint32_t>(size); };
  const auto stride = [](std::int64_t size) { return static_cast<std::size_t>(size); };
  engine_->load({transpose_a, transpose_b, side(m), side(n), side(k), alpha, a, stride(lda), b, stride(ldb), beta, c,
                 stride(ldc)});
  engine_->multiply();
  engine_->store();
}

}  // namespace primitiv
