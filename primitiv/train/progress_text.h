// The wording of a progress line, apart from the clock.
#pragma once

#include <cstdint>
#include <string>

namespace primitiv::nn {

/// `rate` is in units a second. What is unknown, a total or a rate of 0, is left out.
std::string progress_text(const std::string &unit, std::uint64_t done, std::uint64_t total, double rate);

}  // namespace primitiv::nn
