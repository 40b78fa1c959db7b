// The file of a model's settings for generation, which also says what tokens end a text.
#pragma once

#include "primitiv/models/json.h"

namespace primitiv::models {

/// Older models have no generation_config.json, and keep these settings in config.json.
Json read_generation_config(const std::string &folder);
/// A setting that is one id or a list of them.
std::vector<std::uint32_t> token_ids(const Json &setting);

}  // namespace primitiv::models
