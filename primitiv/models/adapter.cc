#include "primitiv/models/adapter.h"

#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>
#include <set>

#include "primitiv/io/input_file.h"
#include "primitiv/models/model_folder.h"
#include "primitiv/nn/pytorch.h"

namespace primitiv::models {
namespace {

using Layers = std::map<std::string, nn::Linear *>;

constexpr const char *WEIGHTS_FILE = "adapter_model.safetensors";
constexpr std::string_view PREFIX = "base_model.model.";
constexpr std::uint32_t MOST_RANK = 1 << 16;

Layers linear_layers(Model &model) {
  Layers layers;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::vector<std::string> holder(path.begin(), path.end() - 1);
    if (holder.empty()) continue;
    if (auto *layer = dynamic_cast<nn::Linear *>(&model.get_submodel(holder))) layers[dotted(holder)] = layer;
  }
  return layers;
}

Layers targeted(const Layers &layers, const std::vector<std::string> &targets) {
  Layers chosen;
  for (const std::string &target : targets) {
    std::set<std::string> others;
    bool is_found = false;
    for (const auto &[name, layer] : layers) {
      others.insert(name.substr(name.rfind('.') + 1));
      if (target != "all-linear" && name != target && !name.ends_with("." + target)) continue;
      chosen[name] = layer;
      is_found = true;
    }
    PRIMITIV_REQUIRE(is_found, "Adapter: the target \"{}\" must be all-linear or one of {}", target,
                     fmt::to_string(fmt::join(others, ", ")));
  }
  return chosen;
}

/// Throws on the variants of LoRA that compute something else, or that train more than its two matrices.
void refuse_variants(const Json &config) {
  config["peft_type"].require("LORA");
  config["bias"].require("none");
  for (const char *key : {"use_dora", "lora_bias", "use_qalora"}) config[key].require(false);
  for (const char *key : {"rank_pattern", "alpha_pattern"}) config[key].require(Json::object_of({}));
  for (const char *key : {"modules_to_save", "target_parameters"}) {
    if (config[key] != Json::list_of({})) config[key].require({});
  }
  for (const char *key : {"layer_replication", "trainable_token_indices", "alora_invocation_tokens", "arrow_config"})
    config[key].require({});
  // These initialisations also change the base model's weights, which PEFT does again when it loads the adapter.
  if (const Json start = config["init_lora_weights"]; start.is_text()) {
    if (start != "gaussian" && start != "eva" && start != "orthogonal") start.refuse();
  }
}

}  // namespace

Adapter::Adapter(LanguageModel &model, const AdapterOptions &options)
    : Adapter(model, targeted(linear_layers(model), options.targets.empty() ? model.usual_adapted() : options.targets),
              options.rank, options.alpha != 0 ? options.alpha : 2.f * options.rank) {}

Adapter Adapter::from_pretrained(LanguageModel &model, const std::string &folder) {
  const Json config = Json::read(path_in(folder, ADAPTER_CONFIG_FILE));
  refuse_variants(config);
  const std::uint32_t rank = config["r"].size(8, MOST_RANK);
  const float alpha = config["lora_alpha"].number(8) * (config["use_rslora"].flag(false) ? std::sqrt(rank) : 1);

  // The stored entries say which layers are adapted, whatever pattern target_modules has.
  const std::string file = path_in(folder, WEIGHTS_FILE);
  const Layers all = linear_layers(model);
  Layers layers;
  std::map<std::string, std::string> names;
  for (const auto &[key, entry] : stored_entries(file)) {
    const std::size_t end = key.rfind(".lora_");
    const bool is_lora = key.starts_with(PREFIX) && end != key.npos && end >= PREFIX.size();
    const auto found = all.find(is_lora ? model.name_for(key.substr(PREFIX.size(), end - PREFIX.size())) : "");
    PRIMITIV_REQUIRE(found != all.end(), "Adapter: {} in \"{}\" adapts no linear layer of the model \"{}\"", key, file,
                     model.folder());
    layers.insert(*found);
    names[key] = std::string(PREFIX) + model.published_name(found->first) + key.substr(end);
  }
  PRIMITIV_REQUIRE(!layers.empty(), "Adapter: \"{}\" holds no weights", file);
  Adapter adapter(model, layers, rank, alpha);
  nn::load_pytorch(adapter, file, {.rename = [&](const std::string &key) { return names[key]; }});
  return adapter;
}

Adapter::Adapter(LanguageModel &model, const Layers &layers, std::uint32_t rank, float alpha)
    : base_(&model), rank_(rank), alpha_(alpha) {
  for (const auto &[name, layer] : layers) {
    adapted_.push_back(base_->published_name(name));
    add(std::string(PREFIX) + adapted_.back(), parts_.emplace_back(*layer, rank_, alpha_));
    is_transposed_ = layer->weight.pytorch_layout() == Parameter::Layout::REVERSED;
  }
  base_->set_frozen(true);
}

void Adapter::save_pretrained(const std::string &folder) const {
  const Json config = Json::object_of({
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path",
       std::filesystem::weakly_canonical(std::filesystem::absolute(base_->folder())).string()},
      {"r", rank_},
      {"lora_alpha", alpha_ > 0 && alpha_ < 1e6f && alpha_ == std::floor(alpha_)
                         ? Json(static_cast<std::uint32_t>(alpha_))
                         : Json(alpha_)},
      {"target_modules", Json::list_of({adapted_.begin(), adapted_.end()})},
      {"fan_in_fan_out", is_transposed_},
  });
  io::naming_file("make", folder, [&] { std::filesystem::create_directories(folder); });
  nn::save_pytorch(*this, path_in(folder, WEIGHTS_FILE));
  write_text_file(path_in(folder, ADAPTER_CONFIG_FILE), config.file_text());
}

void Adapter::merge() {
  for (nn::LoRA &part : parts_) part.merge();
}

std::string base_folder_of(const std::string &adapter_folder) {
  if (file_exists(path_in(adapter_folder, "config.json"))) return adapter_folder;
  const Json base = Json::read(path_in(adapter_folder, ADAPTER_CONFIG_FILE))["base_model_name_or_path"];
  if (base.text("").empty() || !file_exists(path_in(base.text(), "config.json")))
    base.fail(base.dump() + " is no local folder of a model; name the base model and the adapter separately");
  return base.text();
}

}  // namespace primitiv::models
