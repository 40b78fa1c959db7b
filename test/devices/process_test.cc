// The process's surroundings: a container's limits, and forks.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "primitiv/devices/allowance.h"
#include "test/io/files.h"
#include "test/support/api.h"
#include "test/support/emulation.h"

namespace primitiv::test {
namespace {

std::pair<double, double> allowance_with(const std::map<std::string, std::string> &files) {
  const TemporaryFolder root;
  for (const auto &[path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root / path).parent_path());
    write_file(root / path, text);
  }
  const auto [cores, bytes] = cpu::container_allowance(root.path());
  return {cores, bytes};
}

TEST(Containers, TheTightestLimitOfAnyLevelCounts) {
  EXPECT_EQ(allowance_with({{"proc/self/cgroup", "0::/pod/box\n"},
                            {"sys/fs/cgroup/pod/cpu.max", "150000 100000\n"},
                            {"sys/fs/cgroup/pod/memory.max", "max\n"},
                            {"sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"},
                            {"sys/fs/cgroup/pod/box/memory.max", "4096\n"}}),
            std::pair(1.5, 4096.0));
}

TEST(Containers, OfVersion1MaySeeTheirGroupAtTheTop) {
  EXPECT_EQ(allowance_with({{"proc/self/cgroup", "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n1:name=systemd:/\n"},
                            {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
                            {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n"},
                            {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}}),
            std::pair(4.0, 8192.0));
}

TEST(Containers, WithoutLimitsOrWithDamagedFilesLimitNothing) {
  const std::pair<double, double> none(INF, INF);
  EXPECT_EQ(allowance_with({}), none);
  EXPECT_EQ(allowance_with({{"proc/self/cgroup", "1:cpu:/\n0::/\nnonsense"},
                            {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                            {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
                            {"sys/fs/cgroup/cpu.max", "5 0\n"}}),
            none);
}

TEST(Forks, AChildMayUseAndDestroyItsParentsEigenDevice) {
  SKIP_IF_EMULATED();
  auto device = std::make_unique<devices::Eigen>();
  device->set_threads(3);
  const auto multiplies = [&] {
    const Tensor ones = F::exp(F::zeros<Tensor>({200, 200}, *device));
    return F::matmul(ones, ones).to_vector() == Floats(40000, 200);
  };
  ASSERT_TRUE(multiplies());
  std::this_thread::sleep_for(std::chrono::milliseconds(50));  // Its threads fall asleep.
  for (const bool uses_it : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // Only turns a hang into a failure.
      const bool is_right = !uses_it || multiplies();
      device.reset();
      std::_Exit(is_right ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_TRUE(multiplies());
}

}  // namespace
}  // namespace primitiv::test
