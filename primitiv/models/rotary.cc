#include "primitiv/models/rotary.h"

#include <cmath>
#include <numbers>

namespace primitiv::models {
namespace {

constexpr double TURN = 2 * std::numbers::pi;

/// 0 up to `low`, 1 from `high`, and linear between them.
double ramp(double x, double low, double high) { return std::clamp((x - low) / (high - low), 0.0, 1.0); }

/// For each pair, the share of it that Llama 3 slows down: all if it makes few turns within the original context.
std::vector<double> llama3_shares(const Json &parameters, const std::vector<double> &radians, double original) {
  const double low = parameters["low_freq_factor"].positive(), high = parameters["high_freq_factor"].positive();
  if (high <= low) parameters["high_freq_factor"].fail("must be greater than low_freq_factor");
  std::vector<double> shares(radians.size());
  for (std::size_t i = 0; i < shares.size(); ++i) shares[i] = 1 - ramp(original * radians[i] / TURN, low, high);
  return shares;
}

/// The same for YaRN (Peng et al., 2023).
std::vector<double> yarn_shares(const Json &parameters, u32 pairs, double base, double original) {
  const auto pair_with = [&](double turns) { return pairs * std::log(original / (turns * TURN)) / std::log(base); };
  double low = pair_with(parameters["beta_fast"].positive(32)), high = pair_with(parameters["beta_slow"].positive(1));
  if (parameters["truncate"].flag(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2.0 * pairs - 1);
  std::vector<double> shares(pairs);
  for (u32 i = 0; i < pairs; ++i) shares[i] = ramp(i, low, low == high ? high + 0.001 : high);
  return shares;
}

double yarn_amplitude(const Json &parameters, double factor) {
  const auto scale = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; };
  const double some = parameters["mscale"].number(0), all = parameters["mscale_all_dim"].number(0);
  return parameters["attention_factor"].positive(some != 0 && all != 0 ? scale(some) / scale(all) : scale(1));
}

}  // namespace

RotaryFrequencies::RotaryFrequencies(const Json &parameters, double usual_base, const Json &config, u32 head_width,
                                     u32 context) {
  for (const Json &settings : {config, parameters}) settings["partial_rotary_factor"].require(1.0);
  for (const char *key : {"full_attention", "sliding_attention"}) parameters[key].require({});
  const u32 pairs = head_width / 2;
  const double base = parameters["rope_theta"].positive(usual_base);
  std::vector<double> unscaled(pairs);
  for (u32 i = 0; i < pairs; ++i) unscaled[i] = std::pow(base, -1.0 * i / pairs);

  const Json kind = parameters["rope_type"].or_else(parameters["type"]);
  const char *const ORIGINAL = "original_max_position_embeddings";
  const double original = config[ORIGINAL].or_else(parameters[ORIGINAL]).size(context);
  std::vector<double> slowed(pairs, 1);
  double factor = 1;
  if (kind == "linear" || kind == "llama3") {
    factor = parameters["factor"].positive();
    if (kind == "llama3") slowed = llama3_shares(parameters, unscaled, original);
  } else if (kind == "yarn") {
    factor = parameters["factor"].positive(context / original);
    slowed = yarn_shares(parameters, pairs, base, original);
    amplitude = yarn_amplitude(parameters, factor);
  } else if (kind.text("default") != "default") {
    kind.refuse("default, linear, llama3 and yarn");
  }
  for (u32 i = 0; i < pairs; ++i) radians.push_back(unscaled[i] * (1 - slowed[i] + slowed[i] / factor));
}

}  // namespace primitiv::models
