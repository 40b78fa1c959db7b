// Checks that a LoRA adapter is loaded with the alpha that it was trained with, which no shape would reveal.
#pragma once

#include "primitiv/io/safetensors.h"

namespace primitiv::io {

/// Throws, giving only the cause, if the entry `key` of the file `path` was saved with another alpha. The file's notes
/// say that or, for PEFT's adapter_model.safetensors, the adapter_config.json beside it. Other files pass.
void check_lora_alpha(const std::string &path, const std::string &key, const ArrayNotes &notes, float alpha,
                      std::uint32_t rank);

}  // namespace primitiv::io
