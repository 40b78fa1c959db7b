// The rules by which a language model chooses each new token.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "primitiv/models/api.h"

namespace primitiv::models {

/// The settings of `generate`, with the names and meanings that transformers' GenerationConfig gives them.
struct GenerationOptions {
  std::uint32_t max_new_tokens = 1024;              ///< Generation also stops where the model's context ends.
  float temperature = 0;                            ///< Divides the logits of a draw; 0 takes the likeliest token.
  std::uint32_t top_k = 0;                          ///< Unless 0, only this many of the likeliest can be drawn.
  float top_p = 1;                                  ///< Only the likeliest with this much probability can be drawn.
  float repetition_penalty = 1;                     ///< Above 1, it makes the tokens of the text so far less likely.
  std::uint32_t no_repeat_ngram_size = 0;           ///< Unless 0, no run of this many tokens occurs twice.
  std::uint32_t min_new_tokens = 0;                 ///< No end token comes before this many new ones.
  std::uint32_t min_length = 0;                     ///< The same, counting the prompt too.
  std::vector<std::uint32_t> eos_token_ids = {};    ///< The tokens that end the text.
  std::vector<std::uint32_t> suppress_tokens = {};  ///< Tokens that never come.
  std::vector<std::uint32_t> begin_suppress_tokens = {};       ///< Tokens that do not come first.
  std::vector<std::vector<std::uint32_t>> bad_words_ids = {};  ///< Runs of tokens that never come.
};

/// The settings of a folder's generation_config.json, or of its config.json if it has none. A `temperature` takes the
/// place of the file's do_sample and temperature. Throws, naming it, on a setting that would change the text and is not
/// implemented, such as num_beams.
PRIMITIV_MODELS_API GenerationOptions read_generation_options(const std::string &folder,
                                                              std::optional<float> temperature = {});

}  // namespace primitiv::models
