// Prints the JSON output of the subcommands that take --json.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace primitiv::cli {

using Json = nlohmann::ordered_json;

inline void print_json(const Json &json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace primitiv::cli
