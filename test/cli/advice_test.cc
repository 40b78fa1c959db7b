// Advice on drivers, for made-up machines.
#include <fstream>

#include "primitiv/cli/inventory.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

class Advice : public ::testing::Test {
 protected:
  void write(const std::string &name, const std::string &text) {
    std::filesystem::create_directories(std::filesystem::path(sysfs_ / name).parent_path());
    std::ofstream(sysfs_ / name) << text;
  }
  void add_pci(const std::string &address, const std::string &kind, const std::string &vendor) {
    write("bus/pci/devices/" + address + "/class", kind + "\n");
    write("bus/pci/devices/" + address + "/vendor", vendor + "\n");
  }
  std::vector<std::string> advice(const std::set<std::uint32_t> &served = {}) {
    return cli::driver_advice(sysfs_.path(), served);
  }

 private:
  TemporaryFolder sysfs_;
};

TEST_F(Advice, IsGivenOnceForEachVendorOfAGpuWithoutADriver) {
  EXPECT_TRUE(advice().empty());
  add_pci("0000:00:1f.0", "0x060100", "0x8086");  // A bridge.
  add_pci("0000:01:00.0", "0x030200", "0x10de");
  add_pci("0000:02:00.0", "0x030200", "0x10de");
  add_pci("0000:03:00.0", "0x030000", "0x1002");
  ASSERT_EQ(advice().size(), 2U);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "nvidia-opencl-icd", advice()[0]);
  ASSERT_EQ(advice({0x10de}).size(), 1U);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "An AMD GPU", advice({0x10de})[0]);
}

TEST_F(Advice, FindsAMaliInTheDeviceTree) {
  using namespace std::string_literals;
  write("bus/platform/devices/display/of_node/compatible", "arm,mali-dp650\0"s);
  EXPECT_TRUE(advice().empty());
  write("bus/platform/devices/gpu/of_node/compatible", "rockchip,rk3568-mali\0arm,mali-bifrost\0"s);
  ASSERT_EQ(advice().size(), 1U);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "libmali", advice()[0]);
}

}  // namespace
}  // namespace primitiv::test
