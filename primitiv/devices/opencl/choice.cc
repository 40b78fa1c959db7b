#include "primitiv/devices/opencl/choice.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/devices/opencl/backend.h"
#include "primitiv/devices/opencl/device.h"
#include "primitiv/plan/runtime.h"

namespace primitiv::devices::opencl {
namespace {

class ChosenDevice : public OpenCL {
 public:
  explicit ChosenDevice(std::unique_ptr<plan::Backend> backend) : OpenCL(plan::make_runtime(std::move(backend))) {}
};

// A GPU before others, one with its own memory before an integrated one, and then the fastest.
auto merit(const Hardware &x) { return std::tuple(x.is_gpu, !x.shares_memory, std::uint64_t{x.units} * x.megahertz); }

// A broken driver hides no other. `obstacles` collects what was wrong with each.
std::optional<Hardware> best_hardware(u32 turn, std::string &obstacles) {
  const auto attempt = [&](const auto &action) {
    try {
      action();
    } catch (const Error &error) {
      PRIMITIV_LOG(INFO, "{}", detail::message_of(error));
      obstacles += "; " + detail::message_of(error);
    }
  };
  std::vector<std::pair<u32, Hardware>> found;
  std::size_t platforms = 0;
  attempt([&] { platforms = list_platforms().size(); });
  for (u32 platform = 0; platform < platforms; ++platform) {
    std::size_t devices = 0;
    attempt([&] { devices = list_devices(platform).size(); });
    for (u32 device = 0; device < devices; ++device) {
      attempt([&] { found.emplace_back(platform, find_hardware(platform, device)); });
    }
  }
  if (found.empty()) return std::nullopt;
  std::ranges::stable_sort(found, std::greater(), [](const auto &entry) { return merit(entry.second); });
  // Another platform may list the same cards again.
  const auto sort_of = [](const auto &entry) {
    return std::tuple(entry.first, entry.second.is_gpu, entry.second.shares_memory);
  };
  std::erase_if(found, [&, best = sort_of(found[0])](const auto &entry) { return sort_of(entry) != best; });
  return found[turn % found.size()].second;
}

// Removes ":N" from the front of `text`.
bool take_id(std::string_view &text, u32 &id) {
  if (!text.starts_with(':')) return false;
  const auto [end, error] = std::from_chars(text.data() + 1, text.data() + text.size(), id);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

}  // namespace

Hardware find_hardware(std::string_view spec, u32 turn) {
  if (spec == "opencl" || spec == "clblast") {
    std::string obstacles;
    std::optional<Hardware> best = best_hardware(turn, obstacles);
    PRIMITIV_REQUIRE(best,
                     "OpenCL: no usable device; install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU{}",
                     obstacles);
    return *best;
  }
  constexpr std::string_view PREFIX = "opencl";
  std::string_view ids = spec.substr(spec.starts_with(PREFIX) ? PREFIX.size() : spec.size());
  u32 platform = 0, device = 0;
  PRIMITIV_REQUIRE(take_id(ids, platform) && take_id(ids, device) && ids.empty(),
                   "OpenCL: a device is named opencl, opencl:PLATFORM:DEVICE or clblast, got '{}'", spec);
  return find_hardware(platform, device);
}

std::unique_ptr<Device> open(Hardware hardware, bool use_clblast) {
  const auto policy = use_clblast ? ProductChooser::Policy::CLBLAST : ProductChooser::policy_of_environment();
  return std::make_unique<ChosenDevice>(make_backend(std::move(hardware), policy));
}

std::unique_ptr<Device> open(std::string_view spec, u32 turn) {
  return open(find_hardware(spec, turn), spec == "clblast");
}

std::unique_ptr<Device> open_best_gpu(u32 turn) {
  std::string obstacles;
  std::optional<Hardware> best = best_hardware(turn, obstacles);
  return best && best->is_gpu ? open(std::move(*best)) : nullptr;
}

}  // namespace primitiv::devices::opencl
