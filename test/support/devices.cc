// The fixture that runs cases on every device.
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <memory>
#include <sstream>

#include "primitiv/config.h"
#include "primitiv/devices/make_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

#ifdef PRIMITIV_USE_OPENCL
constexpr const char *BUILT_DEVICES = "naive,eigen,opencl";
#else
constexpr const char *BUILT_DEVICES = "naive,eigen";
#endif

std::string environment(const char *name, const char *absent) {
  const char *value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : absent;
}

}  // namespace

std::vector<std::string> device_specs() {
  std::istringstream list(environment("PRIMITIV_TEST_DEVICES", BUILT_DEVICES));
  std::vector<std::string> specs;
  for (std::string spec; std::getline(list, spec, ',');) specs.push_back(spec);
  return specs;
}

Device &shared_device(const std::string &spec) {
  static std::map<std::string, std::unique_ptr<Device>> devices;
  std::unique_ptr<Device> &device = devices[spec];
  if (device == nullptr) device = make_device(spec);
  return *device;
}

std::string OnDevice::name_of(const ::testing::TestParamInfo<std::string> &info) {
  std::string name = info.param;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

void OnDevice::SetUp() {
  try {
    device_ = &shared_device(spec());
  } catch (const Error &error) {
    ASSERT_NE(environment("CI", ""), "true") << error.what();
    GTEST_SKIP() << error.what();
  }
  device_->set_seed(1);
  device_->set_deterministic(false);
  device_->set_precision(Precision::FP32);
  Device::set_default(*device_);
  Graph::set_default(graph_);
}

void OnDevice::TearDown() {
  graph_.clear();
  if (device_ != nullptr) device_->wait();
}

}  // namespace primitiv::test
