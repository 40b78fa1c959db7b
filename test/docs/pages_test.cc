// The surroundings of the programs and tests that extract.cmake takes from the manual.
#include <filesystem>

#include "test/support/api.h"

namespace primitiv::test {
namespace {

/// Gives each case an empty working folder, the Eigen device and a graph.
class Surroundings : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo & /*info*/) override {
    setenv("PRIMITIV_DEVICE", "eigen", 1);
    std::filesystem::current_path(folder_.emplace().path());
    Device::set_default(shared_device("eigen"));
    Graph::set_default(graph_.emplace());
  }
  void OnTestEnd(const testing::TestInfo & /*info*/) override {
    graph_.reset();
    std::filesystem::current_path(home_);
    folder_.reset();
  }

  std::filesystem::path home_ = std::filesystem::current_path();
  std::optional<TemporaryFolder> folder_;
  std::optional<Graph> graph_;
};

[[maybe_unused]] const bool INSTALLED = (testing::UnitTest::GetInstance()->listeners().Append(new Surroundings), true);

TEST(Manual, RunsEachCaseInAnEmptyFolderWithADeviceAndAGraph) {
  EXPECT_TRUE(std::filesystem::is_empty(std::filesystem::current_path()));
  EXPECT_EQ(Device::get_default().type(), DeviceType::EIGEN);
  EXPECT_EQ(Graph::get_default().num_operators(), 0);
}

TEST(Manual, HasProgramsToRun) {
  const testing::UnitTest &tests = *testing::UnitTest::GetInstance();
  int programs = 0;
  for (int i = 0; i < tests.total_test_suite_count(); ++i) {
    if (tests.GetTestSuite(i)->name() == std::string("Programs")) programs += tests.GetTestSuite(i)->total_test_count();
  }
  EXPECT_GT(programs, 0);
}

}  // namespace
}  // namespace primitiv::test
