// Published language models: GPT-2, Llama, Mistral, Qwen2, Qwen3 and Gemma 3.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "primitiv/graph/graph.h"
#include "primitiv/models/pretrained.h"
#include "primitiv/nn/key_value_cache.h"
#include "primitiv/text/tokenizer.h"

namespace primitiv::models {

/// The tokens that a model has read, with each layer's keys and values. It holds for one model, until its weights
/// change. A copy is independent of the original.
class Cache {
 public:
  /// The tokens so far.
  const text::Ids &ids() const { return ids_; }
  /// Forgets all but the first `length` tokens.
  void truncate(std::size_t length) { ids_.resize(std::min(length, ids_.size())); }

 private:
  friend class LanguageModel;

  text::Ids ids_;
  std::vector<nn::KeyValueCache> layers_;  ///< They may be longer than `ids_`, until their next use.
  const void *reader_ = nullptr;
};

/// A sequence to train on.
struct Example {
  text::Ids ids;  ///< At least two tokens.
  /// For each token, whether the loss counts its prediction from those before it. If this is empty, all count. The
  /// first token never does.
  std::vector<bool> is_scored = {};
};

/// A causal language model. Weights that are all stored in one 16-bit type stay in it, which halves their memory and
/// changes no result.
class PRIMITIV_MODELS_API LanguageModel : public Pretrained {
 public:
  /// Loads a folder of transformers. Throws, naming the file and the setting, on anything that would change the result
  /// and is not implemented, and if the weights do not fit the configuration.
  explicit LanguageModel(const std::string &folder);
  LanguageModel(LanguageModel &&) noexcept;
  LanguageModel &operator=(LanguageModel &&) noexcept;
  ~LanguageModel() override;

  /// The most tokens that it can see.
  std::uint32_t context() const;
  /// The number of logits for each token.
  std::uint32_t vocabulary() const;

  /// The last layer's {width, tokens} for the sequences, one after another. They may differ in length. Throws unless
  /// there are some, each of from 1 to `context()` ids below `vocabulary()`.
  template <NodeOrTensor Var>
  Var states(const std::vector<text::Ids> &sequences);
  /// The same for ids that continue those of the cache, to which they are added. It has no dropout. Also throws if
  /// the cache is another model's.
  Tensor states(const text::Ids &ids, Cache &cache);
  /// {vocabulary, tokens} from states {width, tokens}.
  template <NodeOrTensor Var>
  Var logits(const Var &states);
  /// The sum of the cross-entropies of all scored tokens. Only those get logits. With `recompute` each layer is
  /// evaluated again in the backward pass, which saves memory. Throws as `states` does, and if no token is scored.
  template <NodeOrTensor Var>
  Var total_loss(const std::vector<Example> &examples, bool recompute = false);
  /// The mean cross-entropy of the scored tokens, without dropout, computed `batch` examples at a time.
  double mean_loss(const std::vector<Example> &examples, std::uint32_t batch = 8);

 private:
  friend class Adapter;

  /// The name of the parameter that a published key is for, or "" for none.
  std::string name_for(const std::string &key) const;
  /// The name that a layer has in transformers' own model.
  std::string published_name(const std::string &layer) const;
  const std::vector<std::string> &usual_adapted() const;
  void load_weights(bool says_tied);

  struct State;
  std::unique_ptr<State> state_;
};

/// The number of tokens that the loss counts. Throws unless the example has two ids, and a flag for each or none.
PRIMITIV_MODELS_API std::uint32_t count_scored(const Example &example);

}  // namespace primitiv::models
