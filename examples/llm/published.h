// Reading and writing a language model's folder, as transformers has it.
#pragma once

#include <fstream>

#include "gpt2.h"
#include "llama.h"

constexpr const char *HEAD_NAME = "lm_head.weight";

// The keys of the stored weights, by the names that the model has for them.
inline std::map<std::string, std::string> stored_keys(const LanguageModel &model, const Path &folder) {
  std::map<std::string, std::string> keys;
  const auto note_and_skip = [&](const std::string &key) {
    if (const std::string name = model.name_for(key); !name.empty()) keys[name] = key;
    return std::string();
  };
  Model nothing;
  nn::load_pytorch(nothing, folder, {.rename = note_and_skip});
  return keys;
}

// The 16-bit type that all those entries have, or else F32. The dtype in config.json need not be that of the files.
inline primitiv::ElementType stored_type(const Path &folder, const std::map<std::string, std::string> &keys) {
  std::set<std::string> types;
  for (const auto &[option, path] : files_in({"--model", folder})) {
    if (path.extension() != ".safetensors") continue;
    std::ifstream file(path, std::ios::binary);
    std::uint64_t size = 0;
    file.read(reinterpret_cast<char *>(&size), sizeof size);
    std::string text(size <= MOST_JSON_MEBIBYTES << 20 && size < file_size(path) ? size : 0, ' ');
    file.read(text.data(), text.size());
    const Json header = is_nested_deeper(text, 8) ? Json() : Json::parse(text, nullptr, /*allow_exceptions=*/false);
    for (const auto &[name, key] : keys) {
      if (header.contains(key)) types.insert(setting<std::string>(header[key], "dtype", ""));
    }
  }
  if (types == std::set<std::string>{"BF16"}) return primitiv::ElementType::BF16;
  return types == std::set<std::string>{"F16"} ? primitiv::ElementType::F16 : primitiv::ElementType::F32;
}

// With the configuration's sizes, and weights that have yet to be loaded.
inline std::unique_ptr<LanguageModel> make_blank_model(const Json &config) {
  const nn::SkipInitialization skip;
  const Json type = setting(config, "model_type", Json());
  if (type == "gpt2") return std::make_unique<Gpt2>(Gpt2Config(config));
  if (type == "llama") return std::make_unique<Llama>(LlamaConfig(config));
  throw std::runtime_error("the model_type " + type.dump() + " is not supported, only gpt2 and llama");
}

inline nn::Embedding load_head(const Path &folder, const primitiv::Parameter &tokens) {
  const nn::SkipInitialization skip;
  nn::Embedding head(tokens.shape()[1], tokens.shape()[0]);
  head.cast(tokens.type());
  Model holder;
  holder.add("lm_head", head);
  nn::load_pytorch(holder, folder, {.rename = [](const std::string &key) { return key == HEAD_NAME ? key : ""; }});
  return head;
}

// With `keeps_type`, weights that were published in 16 bits stay so, which halves their memory and changes no result.
// As in transformers, a tied table may be stored under either of its names, and two that differ are not tied.
inline std::unique_ptr<LanguageModel> load_model(const Path &folder, bool keeps_type) {
  if (exists(folder / "adapter_config.json"))
    throw std::runtime_error(folder.string() + " has an adapter_config.json; merge the adapter into its model first");
  bool says_tied = false;
  auto model = read_json(folder / "config.json", [&](const Json &config) {
    says_tied = setting(config, "tie_word_embeddings", setting(config, "model_type", Json()) == "gpt2");
    return make_blank_model(config);
  });
  const auto keys = stored_keys(*model, folder);
  if (keeps_type) model->cast(stored_type(folder, keys));
  const bool has_only_head = says_tied && !keys.contains(model->tokens_name());
  const auto rename = [&](const std::string &key) {
    return key != HEAD_NAME ? model->name_for(key) : has_only_head ? model->tokens_name() : "";
  };
  nn::load_pytorch(*model, folder, {.rename = rename});
  if (says_tied && (has_only_head || !keys.contains(HEAD_NAME))) return model;
  primitiv::Parameter &tokens = model->tokens().weight;
  nn::Embedding head = load_head(folder, tokens);
  if (!says_tied || F::max(F::flatten(F::not_equal(head.weight.value(), tokens.value())), 0).to_float() != 0)
    model->untie(std::move(head));
  return model;
}

// The files that go beside the weights of a fine-tuned model, by name: the original's configuration and tokenizer.
inline std::map<std::string, std::string> companion_files(const LanguageModel &model, const Path &original) {
  Json config = read_json(original / "config.json");
  config["torch_dtype"] = config["dtype"] = "float32";
  config["tie_word_embeddings"] = model.is_tied();
  std::map<std::string, std::string> files = {{"config.json", config.dump(2) + "\n"}};
  for (const char *name : {"generation_config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json",
                           "merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"}) {
    if (exists(original / name)) files[name] = read_file(original / name, MOST_JSON_MEBIBYTES);
  }
  return files;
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
