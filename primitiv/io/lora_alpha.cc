#include "primitiv/io/lora_alpha.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace primitiv::io {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::size_t MAX_CONFIG_BYTES = std::size_t{1} << 20;

/// The alphas that a configuration of PEFT gives to its layers.
std::vector<double> alphas_in(const std::string &config_path, std::uint32_t rank) {
  Json config = Json::parse(InputFile(config_path).read_rest(MAX_CONFIG_BYTES), nullptr, false);
  PRIMITIV_REQUIRE(config.is_object(), "it is no JSON object");
  std::vector<double> alphas;
  // With use_rslora the scale is alpha / sqrt(rank), in place of alpha / rank.
  const double factor = config["use_rslora"] == true ? std::sqrt(rank) : 1;
  const auto add = [&](const Json &alpha) {
    if (alpha.is_number()) alphas.push_back(factor * alpha.get<double>());
  };
  add(config["lora_alpha"]);
  for (const Json &alpha : config["alpha_pattern"]) add(alpha);
  return alphas;
}

std::vector<double> saved_alphas(const fs::path &path, const ArrayNotes &notes, std::uint32_t rank) {
  if (notes.lora_alpha) return {*notes.lora_alpha};
  const std::string config = fs::path(path).replace_filename("adapter_config.json");
  std::error_code ignored;
  if (path.filename() != "adapter_model.safetensors" || !fs::is_regular_file(config, ignored)) return {};
  return naming_file("read", config, [&] { return alphas_in(config, rank); });
}

}  // namespace

void check_lora_alpha(const std::string &path, const std::string &key, const ArrayNotes &notes, float alpha,
                      std::uint32_t rank) {
  const std::vector<double> saved = saved_alphas(path, notes, rank);
  const auto agrees = [&](double other) { return std::abs(other - alpha) <= 1e-6 * std::abs(other); };
  PRIMITIV_REQUIRE(saved.empty() || std::ranges::any_of(saved, agrees),
                   "\"{}\" is of an adapter with alpha {}, and this one has alpha {}", key,
                   fmt::format("{:.7g}", fmt::join(saved, " or ")), alpha);
}

}  // namespace primitiv::io
