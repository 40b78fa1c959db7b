// `primitiv devices`: lists this machine's devices, says why one is unusable, and marks the one that is chosen.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "primitiv/base/require.h"
#include "primitiv/cli/commands.h"
#include "primitiv/cli/inventory.h"
#include "primitiv/cli/json.h"
#include "primitiv/devices/make_device.h"

namespace primitiv::cli {
namespace {

/// As in "local memory 48 KiB".
std::string limit_text(std::string name, std::uint64_t amount) {
  std::ranges::replace(name, '_', ' ');
  if (!name.ends_with(" bytes")) return fmt::format("{} {}", name, amount);
  const int unit = amount >> 30 > 0 ? 2 : amount >> 20 > 0 ? 1 : 0;
  return fmt::format("{} {:.4g} {}iB", name.substr(0, name.rfind(' ')),
                     static_cast<double>(amount) / (1024 << 10 * unit), "KMG"[unit]);
}

void print_listing(const Listing &listing, bool is_auto) {
  const auto line = [](std::string_view head, std::string_view text) { fmt::print("{:<18}{}\n", head, text); };
  line((is_auto ? "* " : "  ") + listing.spec,
       listing.error_message.empty() ? listing.description : "unusable: " + listing.error_message);
  if (listing.is_blas_only) line("", "for Blas only");
  if (!listing.driver.empty()) line("", "driver: " + listing.driver);
  std::vector<std::string> limits;
  limits.reserve(listing.limits.size());
  for (const auto &[name, amount] : listing.limits) limits.push_back(limit_text(name, amount));
  if (!limits.empty()) line("", fmt::format("limits: {}", fmt::join(limits, ", ")));
}

Json to_json(const Listing &listing, bool is_auto) {
  const auto or_null = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
  Json limits = Json::object();
  for (const auto &[name, amount] : listing.limits) limits[name] = amount;
  return {{"spec", listing.spec},
          {"auto", is_auto},
          {"blas_only", listing.is_blas_only},
          {"description", or_null(listing.description)},
          {"error", or_null(listing.error_message)},
          {"driver", or_null(listing.driver)},
          {"limits", limits}};
}

}  // namespace

void list_devices(bool as_json) {
  const std::vector<Listing> listings = find_devices();
  std::set<std::uint32_t> served;
  for (const Listing &listing : listings) {
    if (listing.error_message.empty()) served.insert(listing.gpu_vendor);
  }
  const std::vector<std::string> advice = driver_advice("/sys", served);

  // The list helps most when PRIMITIV_DEVICE is wrong, so that error is thrown only after the list is printed.
  const Listing *taken = nullptr;
  std::string failure;
  try {
    taken = find_listing(listings, "auto", make_device()->description());
  } catch (const Error &error) {
    failure = detail::message_of(error);
  }

  if (as_json) {
    Json devices = Json::array();
    for (const Listing &listing : listings) devices.push_back(to_json(listing, &listing == taken));
    print_json({{"devices", devices}, {"advice", advice}});
  } else {
    for (const Listing &listing : listings) print_listing(listing, &listing == taken);
    if (taken != nullptr) fmt::print("\n* is what auto takes.\n");
    for (const std::string &text : advice) fmt::print("\n{}\n", text);
  }
  PRIMITIV_REQUIRE(failure.empty(), "{}", failure);
}

}  // namespace primitiv::cli
