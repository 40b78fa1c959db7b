// Reading and writing a language model's folder, as transformers has it.
#pragma once

#include "gpt2.h"
#include "llama.h"

// With `keeps_type`, weights that were published in 16 bits stay so, which halves their memory and changes no result.
inline std::unique_ptr<LanguageModel> load_model(const Path &folder, bool keeps_type) {
  auto model = read_json(folder / "config.json", [&](const Json &config) {
    const nn::SkipInitialization skip;
    const Json type = setting(config, "model_type", Json());
    std::unique_ptr<LanguageModel> blank;
    if (type == "gpt2") blank = std::make_unique<Gpt2>(Gpt2Config(config));
    if (type == "llama") blank = std::make_unique<Llama>(LlamaConfig(config));
    if (!blank) throw std::runtime_error("the model_type " + type.dump() + " is not supported, only gpt2 and llama");
    const Json storage = setting(config, "dtype", setting(config, "torch_dtype", Json()));
    if (keeps_type && storage == "bfloat16") blank->cast(primitiv::ElementType::BF16);
    if (keeps_type && storage == "float16") blank->cast(primitiv::ElementType::F16);
    return blank;
  });
  nn::load_pytorch(*model, folder, {.rename = [&](const std::string &key) { return model->name_for(key); }});
  return model;
}

// The tokens that end a text.
inline Ids last_tokens(const Path &folder) {
  const Path own = folder / "generation_config.json";
  return read_json(exists(own) ? own : folder / "config.json", [](const Json &config) {
    const Json ids = setting(config, "eos_token_id", Json::array());
    return ids.is_array() ? ids.get<Ids>() : Ids{ids.get<std::uint32_t>()};
  });
}

// The weights, and from the original folder the configuration and the tokenizer.
inline void save_model(const LanguageModel &model, const Path &original, const Path &folder) {
  Json config = read_json(original / "config.json", [](const Json &json) { return json; });
  config["torch_dtype"] = config["dtype"] = "float32";
  nn::save_pytorch(model, folder);
  write_file(folder / "config.json", config.dump(2) + "\n");
  for (const char *name : {"generation_config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json",
                           "merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"}) {
    if (exists(original / name)) write_file(folder / name, read_file(original / name));
  }
}

// A LoRA for each of a model's projections, under PEFT's names. All else is frozen.
class Adapter : public Model {
 public:
  Adapter(LanguageModel &model, unsigned rank) {
    config_ = {{"peft_type", "LORA"}, {"task_type", "CAUSAL_LM"}, {"r", rank}, {"lora_alpha", 2 * rank}};
    model.set_frozen(true);
    for (const auto &[name, layer] : model.projections) {
      add("base_model.model." + name, parts_.emplace_back(*layer, rank, 2 * rank));
      config_["target_modules"].push_back(name);
      config_["fan_in_fan_out"] = layer->weight.pytorch_layout() == primitiv::Parameter::Layout::REVERSED;
    }
  }

  void save_and_merge(const Path &folder) {
    create_directory(folder);
    nn::save_pytorch(*this, folder / "adapter_model.safetensors");
    write_file(folder / "adapter_config.json", config_.dump(2) + "\n");
    for (nn::LoRA &part : parts_) part.merge();
  }

 private:
  std::deque<nn::LoRA> parts_;
  Json config_;
};
