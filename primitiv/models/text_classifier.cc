// TextClassifier: the tokenizer, an encoder and the last layer.
#include "primitiv/models/classifier_head.h"
#include "primitiv/models/mode_scope.h"
#include "primitiv/nn/pytorch.h"
#include "primitiv/train/progress_line.h"

namespace primitiv::models {
namespace {

/// The tokens that `predict` puts into one pass.
constexpr std::size_t PREDICTED_TOKENS = 2048;

std::unique_ptr<TextNetwork> make_network(const Json &config, Model &owner) {
  const nn::SkipInitialization skip;
  return make_bert(config, owner);
}

}  // namespace

struct TextClassifier::State {
  std::unique_ptr<TextNetwork> network;
  text::Tokenizer tokenizer;
  u32 max_length;
};

TextClassifier::TextClassifier(const std::string &folder, const std::vector<std::string> &classes, u32 max_length)
    : Classifier(folder) {
  std::unique_ptr<TextNetwork> network = make_network(ModelFolder::of(*this).config, *this);
  const text::Tokenizer tokenizer(folder);
  const u32 most = std::min(network->context, tokenizer.model_max_length().value_or(network->context));
  ClassifierHead::of(*this).load(*this, *network, classes);
  state_ =
      std::make_unique<State>(State{std::move(network), tokenizer, max_length > 0 ? std::min(max_length, most) : most});
}

TextClassifier::TextClassifier(TextClassifier &&) noexcept = default;
TextClassifier &TextClassifier::operator=(TextClassifier &&) noexcept = default;
TextClassifier::~TextClassifier() = default;

Ids TextClassifier::encode(const std::string &text) const {
  return state_->tokenizer.encode(text, {.max_length = state_->max_length});
}

template <NodeOrTensor Var>
Var TextClassifier::states(const std::vector<Ids> &sequences) {
  TextNetwork &network = *state_->network;
  Pass<Var> pass("TextClassifier::states", sequences, network.context, network.pooler->weight.device());
  pass.is_training = training();
  return pass.without_filler(network.states(pass));
}

template <NodeOrTensor Var>
Var TextClassifier::logits(const std::vector<Ids> &sequences, bool recompute) {
  TextNetwork &network = *state_->network;
  Pass<Var> pass("TextClassifier::logits", sequences, network.context, network.pooler->weight.device());
  pass.is_training = training();
  pass.recomputes = recompute;
  Ids firsts(sequences.size());
  std::exclusive_scan(pass.lengths.begin(), pass.lengths.end(), firsts.begin(), 0U);
  return F::batch::from_dim((*ClassifierHead::of(*this).layer)(network.pool(pass, firsts)), 1);
}

std::vector<Prediction> TextClassifier::predict(const std::vector<std::string> &texts) {
  const ModeScope evaluating(*this, false);
  nn::ProgressLine progress(texts.size(), 0, {.unit = "text"});
  std::vector<Prediction> predictions;
  while (predictions.size() < texts.size()) {
    std::vector<Ids> sequences;
    for (std::size_t i = predictions.size(), tokens = 0; i < texts.size() && tokens < PREDICTED_TOKENS; ++i)
      tokens += sequences.emplace_back(encode(texts[i])).size();
    for (Prediction &prediction : predictions_of(logits<Tensor>(sequences)))
      predictions.push_back(std::move(prediction));
    progress.update(predictions.size());
  }
  return predictions;
}

Evaluation TextClassifier::evaluate(const LabelledTexts &samples) {
  const std::vector<u32> labels = own_labels(samples.labels, samples.classes);
  return {predict(samples.texts), labels, classes()};
}

template Node TextClassifier::states<Node>(const std::vector<Ids> &);
template Tensor TextClassifier::states<Tensor>(const std::vector<Ids> &);
template Node TextClassifier::logits<Node>(const std::vector<Ids> &, bool);
template Tensor TextClassifier::logits<Tensor>(const std::vector<Ids> &, bool);

}  // namespace primitiv::models
