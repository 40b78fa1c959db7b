// What all benchmarks share: the device that they open, and the rows that they print.
#pragma once

#include <primitiv/primitiv.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>

#include "examples/precisions.h"

namespace bench {

inline std::string name_of(primitiv::Precision precision) {
  return std::ranges::find(PRECISIONS, precision, [](const auto &entry) { return entry.second; })->first;
}

/// Makes the device that a spec names. primitiv-dump-plans replaces it, to run the benchmarks on devices of its own.
inline std::function<std::unique_ptr<primitiv::Device>(const std::string &)> device_factory =
    [](const std::string &spec) { return primitiv::make_device(spec); };

/// It becomes the default device.
inline std::unique_ptr<primitiv::Device> open(const std::string &spec, const std::string &precision) {
  std::unique_ptr<primitiv::Device> device = device_factory(spec);
  device->set_seed(1);
  device->set_precision(PRECISIONS.at(precision));
  primitiv::Device::set_default(*device);
  return device;
}

using Row = nlohmann::ordered_json;

inline double rounded(double x) { return std::round(x * 10) / 10; }

inline void print(const Row &row) { std::cout << row.dump(-1, ' ', false, Row::error_handler_t::replace) << std::endl; }

}  // namespace bench
