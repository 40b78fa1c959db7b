#include "primitiv/models/generation_options.h"

#include <algorithm>
#include <filesystem>

#include "primitiv/models/generation_config.h"

namespace primitiv::models {
namespace {

/// Throws on other ways to search than greedily or by drawing, and on rules that are not implemented.
void refuse_other_methods(const Json &config) {
  for (const char *key :
       {"num_beams", "num_beam_groups", "num_return_sequences", "guidance_scale", "encoder_repetition_penalty"})
    config[key].require(1.0);
  for (const char *key : {"penalty_alpha", "encoder_no_repeat_ngram_size"}) config[key].require(0.0);
  for (const char *key : {"token_healing", "remove_invalid_values"}) config[key].require(false);
  for (const char *key :
       {"constraints", "force_words_ids", "dola_layers", "sequence_bias", "forced_bos_token_id", "forced_eos_token_id",
        "exponential_decay_length_penalty", "watermarking_config", "stop_strings", "max_time"})
    config[key].require({});
  if (config["cache_implementation"] == "quantized") config["cache_implementation"].refuse();
}

void read_sampling(const Json &config, GenerationOptions &options) {
  options.top_k = config["top_k"].count();
  options.top_p = std::min(config["top_p"].positive(1), 1.0);
  for (const char *key : {"min_p", "epsilon_cutoff", "eta_cutoff"}) config[key].require(0.0);
  config["typical_p"].require(1.0);
  config["top_h"].require({});
}

}  // namespace

Json read_generation_config(const std::string &folder) {
  const std::filesystem::path own = std::filesystem::path(folder) / "generation_config.json";
  std::error_code ignored;
  return Json::read(exists(own, ignored) ? own : own.parent_path() / "config.json");
}

std::vector<std::uint32_t> token_ids(const Json &setting) {
  std::vector<std::uint32_t> ids;
  for (const Json &id : setting.is_number() ? std::vector{setting} : setting.items())
    ids.push_back(id.integer(0, INT32_MAX));
  return ids;
}

GenerationOptions read_generation_options(const std::string &folder, std::optional<float> temperature) {
  const Json config = read_generation_config(folder);
  refuse_other_methods(config);
  GenerationOptions options;
  options.max_new_tokens = config["max_new_tokens"].count(options.max_new_tokens);
  if (!temperature && config["do_sample"].flag(false)) temperature = config["temperature"].positive(1);
  options.temperature = temperature.value_or(0);
  if (options.temperature != 0) read_sampling(config, options);
  options.repetition_penalty = config["repetition_penalty"].positive(1);
  options.no_repeat_ngram_size = config["no_repeat_ngram_size"].count();
  options.min_new_tokens = config["min_new_tokens"].count();
  if (config["min_new_tokens"].is_null()) options.min_length = config["min_length"].count();
  options.eos_token_ids = token_ids(config["eos_token_id"]);
  options.suppress_tokens = token_ids(config["suppress_tokens"]);
  options.begin_suppress_tokens = token_ids(config["begin_suppress_tokens"]);
  for (const Json &word : config["bad_words_ids"].items()) options.bad_words_ids.push_back(token_ids(word));
  return options;
}

}  // namespace primitiv::models
