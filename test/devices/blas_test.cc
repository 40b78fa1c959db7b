// Blas on every engine, against the definition in double precision.
#include "primitiv/blas.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "primitiv/config.h"
#include "test/support/support.h"

namespace primitiv {
namespace {

using test::Floats;

constexpr float NOT_A_NUMBER = std::numeric_limits<float>::quiet_NaN();

/// A stored matrix whose runs are followed by `gap` NaNs.
struct Stored {
  Stored(bool along_rows, int rows, int columns, int gap, std::uint32_t seed)
      : by_rows(along_rows), leading((by_rows ? columns : rows) + gap) {
    values = test::random_floats(static_cast<std::size_t>(leading) * (by_rows ? rows : columns), seed);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (static_cast<int>(i % leading) >= leading - gap) values[i] = NOT_A_NUMBER;
    }
  }
  float &at(int i, int j) { return values[by_rows ? j + i * leading : i + j * leading]; }

  bool by_rows;
  int leading;
  Floats values;
};

void expect_definition(Blas &blas, bool by_rows, bool transpose_a, bool transpose_b, int m, int n, int k, int gap,
                       float alpha, float beta) {
  Stored a(by_rows != transpose_a, m, k, gap, 1), b(by_rows != transpose_b, k, n, 2 * gap, 2),
      c(by_rows, m, n, 3 * gap, 3);
  Stored expected = c;
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      double sum = 0;
      for (int l = 0; l < k; ++l) sum += double{a.at(i, l)} * b.at(l, j);
      expected.at(i, j) = static_cast<float>(alpha * sum + beta * c.at(i, j));
      if (beta == 0) c.at(i, j) = NOT_A_NUMBER;
    }
  }
  blas.sgemm(by_rows ? Layout::ROW_MAJOR : Layout::COL_MAJOR, transpose_a, transpose_b, m, n, k, alpha, a.values.data(),
             a.leading, b.values.data(), b.leading, beta, c.values.data(), c.leading);
  EXPECT_TRUE(test::near(c.values, expected.values))
      << m << "x" << n << "x" << k << " by rows " << by_rows << ", transposes " << transpose_a << transpose_b;
}

class Sgemm : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      blas = std::make_unique<Blas>(GetParam());
    } catch (const Error &error) {
      ASSERT_STRNE(std::getenv("CI"), "true") << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  std::unique_ptr<Blas> blas;
};

std::vector<std::string> engines() {
  std::vector<std::string> names = test::device_specs();
  if (std::count(names.begin(), names.end(), "opencl") > std::count(names.begin(), names.end(), "clblast"))
    names.emplace_back("clblast");
#ifdef PRIMITIV_USE_OPENGL
  if (std::count(names.begin(), names.end(), "opengl") == 0) names.emplace_back("opengl");
  names.insert(names.end(), {"gles", "gles:untiled"});
#endif
#ifdef PRIMITIV_USE_OPENMP
  names.insert(names.end(), {"openmp", "openmp:untiled"});
#endif
  return names;
}
INSTANTIATE_TEST_SUITE_P(, Sgemm, ::testing::ValuesIn(engines()), test::OnDevice::name_of);

TEST_P(Sgemm, FollowsTheDefinitionInEveryLayoutAndTranspose) {
  for (int flags = 0; flags < 8; ++flags) {
    expect_definition(*blas, flags & 4, flags & 1, flags & 2, 35, 47, 28, 1, 0.5F, -2);
    expect_definition(*blas, flags & 4, flags & 1, flags & 2, 132, 100, 150, 0, 1, 0);
  }
}

// Each side in turn spans an odd and an even number of the gles engine's textures, and many blocks of the others.
TEST_P(Sgemm, TakesLongSides) {
  expect_definition(*blas, false, false, true, 8201, 6, 5, 1, 0.5F, -2);
  expect_definition(*blas, false, true, false, 6, 4101, 5, 1, 0.5F, -2);
  expect_definition(*blas, false, false, true, 5, 6, 8201, 1, 0.01F, -2);
  expect_definition(*blas, false, false, true, 5, 6, 4001, 1, 0.01F, 0);
}

TEST_P(Sgemm, TakesVectorsAndSingleNumbers) {
  for (int ones = 1; ones < 8; ++ones) {
    expect_definition(*blas, false, ones % 3 == 0, ones % 3 == 1, ones & 1 ? 1 : 5, ones & 2 ? 1 : 6, ones & 4 ? 1 : 7,
                      1, 1, 0);
  }
}

TEST_P(Sgemm, ReadsNoOperandWhenThereIsNoProduct) {
  Floats c{1, 2, 7, 3, NOT_A_NUMBER, 7};
  blas->sgemm(Layout::COL_MAJOR, false, false, 2, 2, 0, 1, nullptr, 2, nullptr, 1, 2, c.data(), 3);
  EXPECT_TRUE(test::near(c, {2, 4, 7, 6, NOT_A_NUMBER, 7}));
  const Floats poison(4, NOT_A_NUMBER);
  blas->sgemm(Layout::ROW_MAJOR, false, false, 2, 2, 2, 0, poison.data(), 2, poison.data(), 2, 0, c.data(), 3);
  EXPECT_EQ(c, Floats({0, 0, 7, 0, 0, 7}));
  EXPECT_NO_THROW(blas->sgemm(Layout::COL_MAJOR, false, false, 0, 5, 5, 1, nullptr, 1, nullptr, 5, 0, nullptr, 1));
  EXPECT_NO_THROW(blas->sgemm(Layout::COL_MAJOR, false, false, 5, 0, 5, 1, nullptr, 5, nullptr, 5, 0, nullptr, 5));
}

TEST(Blas, RefusesBadCallsAndLeavesC) {
  EXPECT_ERROR(Blas("cublas"), "'cublas'");
  Blas blas("naive");
  const Floats ones(12, 1);
  Floats c(6, 5);
  const float *x = ones.data();
  const auto columns = Layout::COL_MAJOR, rows = Layout::ROW_MAJOR;
  EXPECT_ERROR(blas.sgemm(columns, false, false, 2, -3, 4, 1, x, 2, x, 4, 0, c.data(), 2), "n=-3");
  EXPECT_ERROR(blas.sgemm(columns, true, false, 2, 3, 4, 1, x, 2, x, 4, 0, c.data(), 2),
               "lda must be at least 4, got 2");
  EXPECT_ERROR(blas.sgemm(rows, false, true, 2, 3, 4, 1, x, 4, x, 3, 0, c.data(), 3), "ldb must be at least 4, got 3");
  EXPECT_ERROR(blas.sgemm(rows, false, false, 2, 3, 4, 1, x, 4, x, 3, 0, c.data(), 2), "ldc must be at least 3, got 2");
  EXPECT_ERROR(blas.sgemm(columns, false, false, 0, 3, 4, 1, x, 0, x, 4, 0, c.data(), 1), "lda must be at least 1");
  EXPECT_ERROR(blas.sgemm(columns, false, false, 2, 3, 4, 1, x, 2, nullptr, 4, 0, c.data(), 2), "b must not be null");
  EXPECT_ERROR(blas.sgemm(columns, false, false, 65536, 3, 65536, 1, x, 65536, x, 65536, 0, c.data(), 65536),
               "4294967295");
  EXPECT_EQ(c, Floats(6, 5));
}

}  // namespace
}  // namespace primitiv
