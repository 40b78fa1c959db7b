// What each architecture implements. A network is made from a configuration, with weights that have yet to be loaded,
// and adds its layers to `owner` under the names that transformers or timm gives them.
#pragma once

#include <memory>

#include "primitiv/models/json.h"
#include "primitiv/models/pass.h"

namespace primitiv::models {

/// Limits on a configuration, far above any published model.
inline constexpr u32 MOST_LAYERS = 1024, MOST_HEADS = 1024, MOST_HEAD_WIDTH = 1 << 16;

struct Network {
  virtual ~Network() = default;
  /// The name of the parameter that a stored key is for, or "" if the entry is not needed.
  virtual std::string name_for(const std::string &key) const = 0;
};

/// A causal language model without its output layer.
struct LanguageNetwork : Network {
  /// The last layer's {width, columns}.
  virtual Node states(Pass<Node> &pass) = 0;
  virtual Tensor states(Pass<Tensor> &pass) = 0;

  nn::Embedding *tokens = nullptr;
  std::string tokens_name;                 ///< Of the weight of `tokens`.
  u32 context = 0;                         ///< The most tokens that it can see.
  bool ties_by_default = false;            ///< The default of tie_word_embeddings.
  float logit_cap = 0;                     ///< Unless 0, the logits are soft-capped to this.
  std::vector<std::string> usual_adapted;  ///< The layers that PEFT adapts unless told otherwise.
};

/// A classifier without its last layer, which is a linear one in all architectures.
struct ClassifierNetwork : Network {
  u32 features = 0;          ///< The inputs of the last layer.
  std::string head_name;     ///< The name of that layer.
  float usual_rate = 0;      ///< A learning rate that suits fine-tuning it.
  std::string architecture;  ///< The class of transformers for the whole classifier, or "" for a model of timm.
  /// Null, or a square layer before the last, which only a stored classifier is sure to have. The network does not add
  /// it to the owner.
  nn::Linear *pooler = nullptr;
  std::string pooler_name;
};

struct TextNetwork : ClassifierNetwork {
  /// The last layer's {width, columns}.
  virtual Node states(Pass<Node> &pass) = 0;
  virtual Tensor states(Pass<Tensor> &pass) = 0;
  /// {features, n} for the sequences that start at the n columns `firsts`.
  virtual Node pool(Pass<Node> &pass, const Ids &firsts) = 0;
  virtual Tensor pool(Pass<Tensor> &pass, const Ids &firsts) = 0;

  u32 context = 0;  ///< The most tokens that it can see.
};

struct ImageNetwork : ClassifierNetwork {
  /// {features} for each of the normalised images {width, height, 3}.
  virtual Node pool(const Node &images, bool is_training) = 0;
  virtual Tensor pool(const Tensor &images, bool is_training) = 0;
  /// Prepares the loaded network for images of another size, and returns `config` as it must then be saved.
  virtual Json resize(u32 /*side*/, const Json &config) { return config; }
};

/// Llama, Mistral, Qwen2, Qwen3 or Gemma 3.
std::unique_ptr<LanguageNetwork> make_decoder(const Json &config, Model &owner);
std::unique_ptr<LanguageNetwork> make_gpt2(const Json &config, Model &owner);
/// BERT, RoBERTa, XLM-RoBERTa, CamemBERT or DistilBERT.
std::unique_ptr<TextNetwork> make_bert(const Json &config, Model &owner);
/// These two take a configuration of transformers or of timm.
std::unique_ptr<ImageNetwork> make_vit(const Json &config, Model &owner);
std::unique_ptr<ImageNetwork> make_resnet(const Json &config, Model &owner);

/// The number of attention heads, which must divide the width.
inline u32 heads_of(const Json &setting, u32 usual, u32 width) {
  const u32 heads = setting.size(usual, MOST_HEADS);
  if (width % heads != 0) setting.fail(fmt::format("must divide the width {}, got {}", width, heads));
  return heads;
}

/// The row of an embedding that is PyTorch's padding_idx, which may count from the end.
inline std::optional<u32> padding_row(const Json &setting, u32 rows) {
  if (setting.is_null()) return {};
  return (setting.integer(-std::int64_t{rows}, rows - 1) + rows) % rows;
}

/// Throws on an entry of timm's model_args that is neither among the `known` nor at its default.
inline void refuse_other_arguments(const Json &arguments, const std::vector<std::string> &known, const Json &defaults) {
  for (const std::string &key : arguments.keys()) {
    if (std::ranges::count(known, key) == 0) arguments[key].require(defaults[key]);
  }
}

/// The key with the prefix that a model which was saved without its last layers lacks.
inline std::string with_prefix(const std::string &prefix, const std::string &key) {
  return key.starts_with(prefix) ? key : prefix + key;
}

}  // namespace primitiv::models
