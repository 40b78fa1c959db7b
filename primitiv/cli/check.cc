// `primitiv check`: runs small programs on a device, and compares their results with those of the Naive device.
#include <sys/utsname.h>

#include <chrono>
#include <cmath>

#include "primitiv/base/require.h"
#include "primitiv/cli/check_cases.h"
#include "primitiv/cli/commands.h"
#include "primitiv/cli/inventory.h"
#include "primitiv/cli/json.h"
#include "primitiv/devices/make_device.h"
#include "primitiv/graph/debugging.h"
#include "primitiv/version.h"

namespace primitiv::cli {
namespace {

struct CaseResult {
  double error = 0;
  std::string where;  ///< The element with that error, or what was thrown.
};

double root_mean_square(const std::vector<float> &values) {
  double sum = 0;
  for (const double value : values) sum += std::isfinite(value) ? value * value : 0;
  return std::sqrt(sum / static_cast<double>(values.size()));
}

CaseResult compare(const CheckCase &which, Device &device, Device &reference) try {
  const auto expected = which.run(reference), actual = which.run(device);
  CaseResult worst;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double scale = root_mean_square(expected[i]);
    for (std::size_t j = 0; j < expected[i].size(); ++j) {
      const double want = expected[i][j], got = actual[i][j];
      if (got == want || (std::isnan(got) && std::isnan(want))) continue;
      const double error = std::abs(got - want) / std::max(std::abs(want), scale);
      if (error <= worst.error || std::isinf(worst.error)) continue;
      worst = {std::isnan(error) ? INFINITY : error,
               fmt::format("element {} of array {} is {:.9g}, and should be {:.9g}", j, i, got, want)};
    }
  }
  return worst;
} catch (const Error &error) {
  return {INFINITY, detail::message_of(error)};
}

Json describe_setup(const std::string &spec, const Device &device) {
  utsname system{};
  uname(&system);
  const std::vector<Listing> listings = find_devices();
  const Listing *listing = find_listing(listings, spec, device.description());
  return {{"version", PRIMITIV_VERSION},
          {"compiler", __VERSION__},
          {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
          {"device", device.description()},
          {"driver", listing != nullptr ? listing->driver : ""}};
}

}  // namespace

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  for (const CheckCase &which : check_cases()) names.emplace_back(which.name);
  return names;
}

void check(const std::string &spec, const std::vector<std::string> &names, bool as_json) {
  set_checking(false);  // Some cases make NaN on purpose.
  const auto device = make_device(spec), reference = make_device("naive");
  // Text goes out piece by piece, so that it shows where a driver hangs or crashes.
  const auto show = [as_json](const std::string &text) {
    if (!as_json) fmt::print("{}", text);
    std::fflush(stdout);
  };
  Json report = describe_setup(spec, *device);
  for (const auto &item : report.items()) show(fmt::format("{:<10}{}\n", item.key(), item.value().get<std::string>()));
  show(fmt::format("\n{:<16}{:>9}{:>9}{:>9}\n", "case", "error", "allowed", "seconds"));

  Json cases = Json::array();
  std::size_t failures = 0;
  for (const CheckCase &which : check_cases()) {
    if (!names.empty() && std::ranges::find(names, which.name) == names.end()) continue;
    device->set_precision(which.precision);
    if (device->precision() != which.precision) {
      PRIMITIV_REQUIRE(names.empty(), "check: {} has no {} arithmetic", device->description(), which.name);
      continue;
    }
    show(fmt::format("{:<16}", which.name));
    const auto start = std::chrono::steady_clock::now();
    const CaseResult outcome = compare(which, *device, *reference);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    const bool passed = outcome.error <= which.tolerance;
    failures += !passed;
    show(fmt::format("{:9.1e}{:9.0e}{:9.1f}  {}\n", outcome.error, which.tolerance, seconds,
                     passed ? "ok" : "FAILED: " + outcome.where));
    cases.push_back({{"name", which.name},
                     {"passed", passed},
                     {"error", outcome.error},
                     {"allowed", which.tolerance},
                     {"seconds", seconds},
                     {"failure", passed ? Json() : Json(outcome.where)}});
  }
  report["cases"] = cases;
  if (as_json) print_json(report);
  PRIMITIV_REQUIRE(failures == 0, "check: {} of {} cases failed", failures, cases.size());
  show(fmt::format("\nAll {} cases agree with the reference.\n", cases.size()));
}

}  // namespace primitiv::cli
