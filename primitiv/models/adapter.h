// Low-rank adapters of a language model, in the files of PEFT.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "primitiv/models/language_model.h"
#include "primitiv/nn/layers.h"

namespace primitiv::models {

/// The settings of a new Adapter.
struct AdapterOptions {
  std::uint32_t rank = 8;  ///< Of each layer's change.
  float alpha = 0;         ///< The change is scaled by alpha / rank. 0 means twice the rank.
  /// The linear layers to adapt, by the last names of their paths, such as "q_proj", or "all-linear" for all. Without
  /// any they are PEFT's usual ones, the queries and values of attention.
  std::vector<std::string> targets = {};
};

/// An `nn::LoRA` on each of some layers of a model, under PEFT's names. While it lives, the model computes with it. The
/// model must outlive it and not be moved, and all of the model's own parameters become frozen.
class PRIMITIV_MODELS_API Adapter : public Model {
 public:
  /// A new adapter, which changes nothing at first. Throws if a target names no layer, or as `nn::LoRA` does.
  explicit Adapter(LanguageModel &model, const AdapterOptions &options = {});
  /// Loads a folder of PEFT. Throws, naming it, on a setting such as DoRA that is not implemented, and if the weights
  /// do not fit the model.
  static Adapter from_pretrained(LanguageModel &model, const std::string &folder);

  /// The model that it adapts.
  LanguageModel &base() const { return *base_; }
  /// Writes adapter_config.json and adapter_model.safetensors into a folder, which is made if need be. The former names
  /// the base model's folder, so that `AutoPeftModelForCausalLM` finds it. Throws as `nn::save_pytorch` does.
  void save_pretrained(const std::string &folder) const;
  /// Adds what has been learnt to the model's weights, as `nn::LoRA::merge` does.
  void merge();

 private:
  Adapter(LanguageModel &model, const std::map<std::string, nn::Linear *> &layers, std::uint32_t rank, float alpha);

  LanguageModel *base_;
  std::uint32_t rank_;
  float alpha_;
  std::vector<std::string> adapted_;  ///< The names that the layers have in transformers.
  bool is_transposed_ = false;
  std::deque<nn::LoRA> parts_;
};

/// The folder of the model that an adapter's folder is for: that folder itself if it has a config.json, or else the one
/// that its adapter_config.json names. Throws if that is no local folder.
PRIMITIV_MODELS_API std::string base_folder_of(const std::string &adapter_folder);

}  // namespace primitiv::models
