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

// Parameters have the names that transformers gives them.
class LanguageModel : public Model {
 public:
  // The last layer's {width, length}, with a sample for every `length` ids.
  virtual Node states(const Ids &ids, unsigned length) = 0;
  // The same for one sample, which continues the cache.
  virtual Tensor states(const Ids &ids, Cache &cache) = 0;
  // The parameter for a key of a published file, or "" for none.
  virtual std::string name_for(const std::string &key) const = 0;

  template <typename Var>
  Var logits(const Var &states) {
    return F::linear(states, F::transpose(F::parameter<Var>(head_->weight)));
  }

  unsigned context = 0;                             // The most tokens that it can see.
  std::map<std::string, nn::Linear *> projections;  // Those of attention, by name, which --lora adapts.

 protected:
  // The output layer is the embedding of the tokens, or a table like it.
  void add_head(nn::Embedding &tokens, bool is_tied) {
    head_ = is_tied ? &tokens : &own_head_.emplace(tokens.weight.shape()[1], tokens.weight.shape()[0]);
    if (!is_tied) add("lm_head", *head_);
  }
  bool is_tied_head(const std::string &key) const { return key == "lm_head.weight" && !own_head_; }

  // Arithmetic is float32 whatever the weights' type, so activations must start as that.
  template <typename Var>
  static Var look_up(nn::Embedding &table, const Ids &ids, unsigned length) {
    return F::cast(table.lookup<Var>(ids, length), primitiv::ElementType::F32);
  }

 private:
  std::optional<nn::Embedding> own_head_;
  nn::Embedding *head_ = nullptr;
};
