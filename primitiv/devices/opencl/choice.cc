// Parses an OpenCL device spec, and ranks the devices if the spec names none.
#include "primitiv/devices/opencl/choice.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "primitiv/base/log.h"
#include "primitiv/devices/opencl/hardware.h"

namespace primitiv::devices::opencl {
namespace {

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
  std::vector<Hardware> found;
  std::size_t platforms = 0;
  attempt([&] { platforms = list_platforms().size(); });
  for (u32 platform = 0; platform < platforms; ++platform) {
    std::size_t devices = 0;
    attempt([&] { devices = list_devices(platform).size(); });
    for (u32 device = 0; device < devices; ++device) {
      attempt([&] { found.push_back(find_hardware(platform, device)); });
    }
  }
  if (found.empty()) return std::nullopt;
  std::ranges::stable_sort(found, std::greater(), [](const Hardware &x) { return x.merit(); });
  // Another platform may list the same cards again.
  const auto sort_of = [](const Hardware &x) { return std::tuple(x.platform, x.is_gpu, x.shares_memory); };
  std::erase_if(found, [&, best = sort_of(found[0])](const Hardware &x) { return sort_of(x) != best; });
  return found[turn % found.size()];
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

}  // namespace primitiv::devices::opencl
