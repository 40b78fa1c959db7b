// The devices of this machine, and the GPUs that lack a driver.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace primitiv::cli {

struct Listing {
  std::string spec, description = {}, driver = {};
  std::string error_message = {};  ///< Why the device is unusable, or empty.
  std::vector<std::pair<std::string, std::uint64_t>> limits = {};
  std::uint32_t gpu_vendor = 0;  ///< The PCI id, for a GPU.
  bool is_blas_only = false;
};

/// Opens each device once.
std::vector<Listing> find_devices();
/// The listing of the device that `make_device(spec)` made with this description, or null.
const Listing *find_listing(const std::vector<Listing> &listings, const std::string &spec,
                            const std::string &description);

/// What to install for each vendor that has a GPU in Linux's `sysfs` and is not among the `served`.
std::vector<std::string> driver_advice(const std::filesystem::path &sysfs, const std::set<std::uint32_t> &served);

}  // namespace primitiv::cli
