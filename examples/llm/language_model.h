// What the language models have in common.
#pragma once

#include <primitiv/primitiv.h>

#include <deque>

#include "../model_folder.h"

namespace F = primitiv::functions;
namespace nn = primitiv::nn;
using primitiv::Model, primitiv::Node, primitiv::Shape, primitiv::Tensor;
using Ids = std::vector<std::uint32_t>;

// Each layer's keys and values of the tokens so far.
struct Cache {
  unsigned length = 0;
  std::map<const Model *, nn::KeyValueCache> layers;
};

// Puts the layer's earlier keys and values before the new ones, and keeps the result. Training has no cache.
template <typename Var>
void remember(Cache *cache, const Model &layer, Var &keys, Var &values) {
  if constexpr (std::same_as<Var, Tensor>) std::tie(keys, values) = cache->layers[&layer].append(keys, values);
}

// Throws on a setting that transformers obeys in every model and these do not. `context` is the most tokens seen.
inline void require_plain_attention(const Json &config, unsigned context) {
  require_settings(config, {{"is_causal", true}, {"add_cross_attention", false}, {"is_encoder_decoder", false}});
  for (const char *key : {"quantization_config", "transformers_weights", "per_layer_config", "kv_sharing_modes"})
    require_setting(config, key, nullptr);
  for (const char *key : {"sliding_window", "attention_chunk_size"}) {
    if (setting<double>(config, key, context) < context) require_setting(config, key, nullptr);
  }
  for (const Json &type : setting(config, "layer_types", Json::array()))
    require_setting({{"layer_types", type}}, "layer_types", "full_attention");
}

// Parameters have the names that transformers gives them.
class LanguageModel : public Model {
 public:
  // The last layer's {width, length}, with a sample for every `length` ids.
  virtual Node states(const Ids &ids, unsigned length) = 0;
  // The same for one sample, which continues the cache.
  virtual Tensor states(const Ids &ids, Cache &cache) = 0;
  // The parameter for a key of a published file, or "" for none.
  virtual std::string name_for(const std::string &key) const = 0;
  // The embedding of the tokens, and the name of its weight.
  virtual nn::Embedding &tokens() = 0;
  virtual std::string tokens_name() const = 0;

  // Gives the output layer a table of its own. Until then it uses the embedding of the tokens.
  void untie(nn::Embedding head) { add("lm_head", own_head_.emplace(std::move(head))); }
  bool is_tied() const { return !own_head_; }

  template <typename Var>
  Var logits(const Var &states) {
    return F::linear(states, F::transpose(F::parameter<Var>((own_head_ ? *own_head_ : tokens()).weight)));
  }

  unsigned context = 0;                             // The most tokens that it can see.
  std::map<std::string, nn::Linear *> projections;  // Those of attention, by name, which --lora adapts.

 protected:
  // Arithmetic is float32 whatever the weights' type, so activations must start as that.
  template <typename Var>
  static Var look_up(nn::Embedding &table, const Ids &ids, unsigned length) {
    return F::cast(table.lookup<Var>(ids, length), primitiv::ElementType::F32);
  }

 private:
  std::optional<nn::Embedding> own_head_;
};
