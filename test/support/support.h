// What tests share: a fixture that runs its cases on every device, comparisons, seeded data and folders.
//
//   PRIMITIV_TEST_ON_DEVICES(Sums);
//   TEST_P(Sums, AddUp) { EXPECT_TRUE(near(F::sum(F::ones<Tensor>({3}), 0), {3})); }
//
// PRIMITIV_TEST_DEVICES    device specs separated by commas, instead of naive,eigen,opencl
// PRIMITIV_TEST_FIXTURES   the folder of fixtures, instead of test/fixtures in the source tree
// PRIMITIV_TEST_CACHE      where kernels are cached, instead of test/cache in the build tree
// CI                       if "true", a missing device fails its cases, which are otherwise skipped
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "primitiv/base/error.h"
#include "primitiv/graph/graph.h"
#include "primitiv/tensor/device.h"

namespace primitiv::test {

using Floats = std::vector<float>;
using Ids = std::vector<std::uint32_t>;

std::vector<std::string> device_specs();
/// The process's one device for `spec`. Throws if it is missing.
Device &shared_device(const std::string &spec);

inline bool uses_gpu_back_end(const Device &device) {
  return device.type() == DeviceType::OPENCL || device.type() == DeviceType::CUDA;
}

/// Makes the case's device and a new graph the defaults. The device has seed 1, FP32 and no deterministic mode.
class OnDevice : public ::testing::TestWithParam<std::string> {
 public:
  static std::string name_of(const ::testing::TestParamInfo<std::string> &info);

 protected:
  void SetUp() override;
  void TearDown() override;

  static const std::string &spec() { return GetParam(); }
  Device &device() const { return *device_; }
  Graph &graph() { return graph_; }

 private:
  Device *device_ = nullptr;
  Graph graph_;
};

/// Whether each element is within `tolerance * max(1, |expected|)`. Infinities and NaNs must match.
::testing::AssertionResult near(const Floats &actual, const Floats &expected, double tolerance = 1e-5);
template <NodeOrTensor Var>
::testing::AssertionResult near(const Var &actual, const Floats &expected, double tolerance = 1e-5) {
  return near(actual.to_vector(), expected, tolerance);
}

/// Numbers in [lower, upper) that depend on the seed alone.
Floats random_floats(std::size_t count, std::uint32_t seed, float lower = -1, float upper = 1);
Ids random_ids(std::size_t count, std::uint32_t seed, std::uint32_t bound);
/// first, first + 1, ...
Floats counting(std::size_t count, float first = 1);

/// The path of a file under the folder of fixtures.
std::string fixture_path(const std::string &name);

/// What `work` writes on standard error.
template <typename Work>
std::string warnings_of(const Work &work) {
  ::testing::internal::CaptureStderr();
  try {
    work();
  } catch (...) {
    ::testing::internal::GetCapturedStderr();
    throw;
  }
  return ::testing::internal::GetCapturedStderr();
}

/// A new empty folder, removed with all it holds at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  const std::string &path() const { return path_; }
  std::string operator/(const std::string &name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace primitiv::test

namespace primitiv {
inline void PrintTo(const Shape &shape, std::ostream *out) { *out << shape.to_string(); }
}  // namespace primitiv

/// Declares a suite whose TEST_P cases run on every device, under names like Suite.Case/eigen.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PRIMITIV_TEST_ON_DEVICES(Suite)               \
  class Suite : public ::primitiv::test::OnDevice {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(::primitiv::test::device_specs()), Suite::name_of)
// NOLINTEND(bugprone-macro-parentheses)

#define EXPECT_CONTAINS(whole, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, whole)

/// Expects a primitiv::Error whose message contains `text`.
#define EXPECT_ERROR(statement, text)                                         \
  try {                                                                       \
    statement;                                                                \
    ADD_FAILURE() << "no error from " #statement;                             \
  } catch (const ::primitiv::Error &primitiv_error) {                         \
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, text, primitiv_error.what()); \
  }
