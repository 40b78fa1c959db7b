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

const bool INSTALLED = (testing::UnitTest::GetInstance()->listeners().Append(new Surroundings), true);

TEST(Manual, HasProgramsToRun) {
  EXPECT_TRUE(INSTALLED);
  EXPECT_GT(testing::UnitTest::GetInstance()->total_test_count(), 1);
}

}  // namespace
}  // namespace primitiv::test
