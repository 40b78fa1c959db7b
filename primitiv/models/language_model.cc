#include "primitiv/models/language_model.h"

#include <set>

#include "primitiv/models/mode_scope.h"
#include "primitiv/models/model_folder.h"
#include "primitiv/models/networks.h"
#include "primitiv/nn/pytorch.h"

namespace primitiv::models {
namespace {

constexpr const char *HEAD_NAME = "lm_head.weight";

/// The most logits that are computed at once, and the most under recomputation.
constexpr u32 MOST_LOGITS = 1 << 30, MOST_RECOMPUTED_LOGITS = 1 << 27;

std::unique_ptr<LanguageNetwork> make_network(const Json &config, Model &owner) {
  config["is_causal"].require(true);
  for (const char *key : {"kv_sharing_modes", "attention_chunk_size"}) config[key].require({});
  const nn::SkipInitialization skip;
  const Json type = config["model_type"];
  if (type == "gpt2") return make_gpt2(config, owner);
  for (const char *family : {"llama", "mistral", "qwen2", "qwen3", "gemma3_text"}) {
    if (type == family) return make_decoder(config, owner);
  }
  type.refuse("gpt2, llama, mistral, qwen2, qwen3, gemma3 and gemma3_text");
}

/// The configuration of the language model within a Gemma 3 that also reads images.
Json text_part(const Json &config) {
  Json text = config["text_config"].with(
      {{"model_type", "gemma3_text"}, {"architectures", Json::list_of({"Gemma3ForCausalLM"})}});
  for (const char *key : {"eos_token_id", "tie_word_embeddings"}) {
    if (!config[key].is_null()) text = text.with({{key, config[key]}});
  }
  return text;
}

/// The 16-bit type that all entries have, or else F32. The dtype in config.json need not be that of the files.
ElementType common_type(const std::map<std::string, io::Array> &entries) {
  std::set<ElementType> types;
  for (const auto &[name, entry] : entries) types.insert(entry.type);
  for (const ElementType narrow : {ElementType::BF16, ElementType::F16}) {
    if (types == std::set{narrow}) return narrow;
  }
  return ElementType::F32;
}

/// The columns of a pass whose next token is scored.
struct Targets {
  Ids columns, ids;
  std::vector<float> weights;
};

}  // namespace

struct LanguageModel::State {
  Parameter &head() { return (own_head ? *own_head : *network->tokens).weight; }

  std::unique_ptr<LanguageNetwork> network;
  std::optional<nn::Embedding> own_head;  ///< None if the output layer uses the embedding of the tokens.
  bool is_multimodal = false;
};

LanguageModel::LanguageModel(const std::string &folder) : Pretrained(folder), state_(std::make_unique<State>()) {
  Json &config = ModelFolder::of(*this).config;
  state_->is_multimodal = config["model_type"] == "gemma3";
  if (state_->is_multimodal) config = text_part(config);
  state_->network = make_network(config, *this);
  load_weights(config["tie_word_embeddings"].flag(state_->network->ties_by_default));
  config = config.with({{"tie_word_embeddings", !state_->own_head}});
  set_training(false);
}

LanguageModel::LanguageModel(LanguageModel &&) noexcept = default;
LanguageModel &LanguageModel::operator=(LanguageModel &&) noexcept = default;
LanguageModel::~LanguageModel() = default;

// As in transformers, a tied table may be stored under either of its names, and two that differ are not tied.
void LanguageModel::load_weights(bool says_tied) {
  ModelFolder &source = ModelFolder::of(*this);
  const LanguageNetwork &network = *state_->network;
  const auto entries = source.entries([&](const std::string &key) { return name_for(key); });
  const ElementType type = common_type(entries);
  cast(type);
  const bool has_only_head = says_tied && !entries.contains(network.tokens_name);
  source.load(*this, [&](const std::string &key) {
    const std::string name = name_for(key);
    return name != HEAD_NAME ? name : has_only_head ? network.tokens_name : "";
  });
  if (says_tied && (has_only_head || !entries.contains(HEAD_NAME))) return;

  const nn::SkipInitialization skip;
  const Tensor &tokens = network.tokens->weight.value();
  nn::Embedding head(tokens.shape()[1], tokens.shape()[0]);
  head.cast(type);
  Model holder;
  holder.add("lm_head", head);
  source.load(holder, [&](const std::string &key) { return name_for(key) == HEAD_NAME ? HEAD_NAME : ""; });
  if (!says_tied || F::max(F::flatten(F::not_equal(head.weight.value(), tokens)), 0).to_float() != 0)
    add("lm_head", state_->own_head.emplace(std::move(head)));
}

std::string LanguageModel::name_for(const std::string &key) const {
  std::string name = key;
  if (state_->is_multimodal && key != HEAD_NAME) {
    constexpr std::string_view TEXT = "language_model.";
    const std::size_t place = name.find(TEXT);
    if (place == name.npos) return "";
    name.erase(place, TEXT.size());
  }
  return name == HEAD_NAME ? name : state_->network->name_for(name);
}

std::string LanguageModel::published_name(const std::string &layer) const {
  return state_->is_multimodal ? "model.language_model" + layer.substr(layer.find('.')) : layer;
}

const std::vector<std::string> &LanguageModel::usual_adapted() const { return state_->network->usual_adapted; }

u32 LanguageModel::context() const { return state_->network->context; }
u32 LanguageModel::vocabulary() const { return state_->head().shape()[1]; }

template <NodeOrTensor Var>
Var LanguageModel::states(const std::vector<Ids> &sequences) {
  Pass<Var> pass("LanguageModel::states", sequences, context(), state_->head().device());
  pass.is_training = training();
  return pass.without_filler(state_->network->states(pass));
}

Tensor LanguageModel::states(const Ids &ids, Cache &cache) {
  const u32 earlier = cache.ids_.size();
  if (earlier == 0) cache = {};
  PRIMITIV_REQUIRE(earlier == 0 || cache.reader_ == state_.get(),
                   "LanguageModel::states: the cache holds {} tokens of another model", earlier);
  PRIMITIV_REQUIRE(earlier + ids.size() <= context(),
                   "LanguageModel::states: the model sees at most {} tokens, got {} and {} more", context(), earlier,
                   ids.size());
  Pass<Tensor> pass("LanguageModel::states", {ids}, context(), state_->head().device());
  for (nn::KeyValueCache &layer : cache.layers_) layer.truncate(earlier);
  pass.continue_from(cache.layers_, earlier);
  Tensor result = state_->network->states(pass);
  cache.reader_ = state_.get();
  cache.ids_.insert(cache.ids_.end(), ids.begin(), ids.end());
  return result;
}

template <NodeOrTensor Var>
Var LanguageModel::logits(const Var &states) {
  const Var scores = F::linear(states, F::transpose(F::parameter<Var>(state_->head())));
  const float cap = state_->network->logit_cap;
  return cap > 0 ? cap * F::tanh(scores / cap) : scores;
}

template <NodeOrTensor Var>
Var LanguageModel::total_loss(const std::vector<Example> &examples, bool recompute) {
  std::vector<Ids> inputs;
  Targets targets;
  u32 column = 0;
  for (const Example &example : examples) {
    if (count_scored(example) == 0) continue;
    inputs.emplace_back(example.ids.begin(), example.ids.end() - 1);
    for (std::size_t i = 1; i < example.ids.size(); ++i, ++column) {
      if (!example.is_scored.empty() && !example.is_scored[i]) continue;
      PRIMITIV_REQUIRE(example.ids[i] < vocabulary(), "LanguageModel::total_loss: ids must be below {}, got {}",
                       vocabulary(), example.ids[i]);
      targets.columns.push_back(column);
      targets.ids.push_back(example.ids[i]);
      targets.weights.push_back(1);
    }
  }
  PRIMITIV_REQUIRE(!inputs.empty(),
                   "LanguageModel::total_loss: a token must be scored, but none of {} examples has one",
                   examples.size());
  Pass<Var> pass("LanguageModel::total_loss", inputs, context(), state_->head().device());
  pass.is_training = training();
  pass.recomputes = recompute;
  Var scored = state_->network->states(pass);

  // The scored columns are rounded up coarsely, so that each size of pass has only a few plans.
  const u32 columns = pass.ids.size(), step = std::max(std::bit_floor(columns) / 8, 8U);
  const u32 count = std::min<u32>((targets.ids.size() + step - 1) / step * step, columns);
  const bool selects = targets.ids.size() < columns;
  targets.columns.resize(count);
  targets.ids.resize(count);
  targets.weights.resize(count);
  if (selects) scored = pass.select(scored, targets.columns);

  Var total;
  const u32 most = std::bit_floor(std::max((recompute ? MOST_RECOMPUTED_LOGITS : MOST_LOGITS) / vocabulary(), 1U));
  for (u32 first = 0; first < count; first += most) {
    const u32 end = std::min(first + most, count);
    const Shape row = {1, end - first};
    const Var ids =
        F::input_ids<Var>(row, Ids(targets.ids.begin() + first, targets.ids.begin() + end), scored.device());
    const Var losses = pass.run([&](const Var &part) { return F::softmax_cross_entropy(logits(part), ids, 0); },
                                F::slice(scored, 1, first, end));
    const Var sum =
        F::sum(losses * pass.input(row, {targets.weights.begin() + first, targets.weights.begin() + end}), 1);
    total = total.valid() ? total + sum : sum;
  }
  return total;
}

double LanguageModel::mean_loss(const std::vector<Example> &examples, u32 batch) {
  PRIMITIV_REQUIRE(batch > 0, "LanguageModel::mean_loss: the batch must be positive, got {}", batch);
  const ModeScope evaluating(*this, false);
  double total = 0, count = 0;
  for (std::size_t first = 0; first < examples.size(); first += batch) {
    const std::vector<Example> part(examples.begin() + first,
                                    examples.begin() + std::min(first + batch, examples.size()));
    const double before = count;
    for (const Example &example : part) count += count_scored(example);
    if (count > before) total += total_loss<Tensor>(part).to_float();
  }
  PRIMITIV_REQUIRE(count > 0, "LanguageModel::mean_loss: a token must be scored, but none of {} examples has one",
                   examples.size());
  return total / count;
}

u32 count_scored(const Example &example) {
  const auto &[ids, is_scored] = example;
  PRIMITIV_REQUIRE(ids.size() >= 2 && (is_scored.empty() || is_scored.size() == ids.size()),
                   "count_scored: an example needs at least 2 ids, and a flag for each or none, got {} and {}",
                   ids.size(), is_scored.size());
  return is_scored.empty() ? ids.size() - 1 : std::count(is_scored.begin() + 1, is_scored.end(), true);
}

template Node LanguageModel::states<Node>(const std::vector<Ids> &);
template Tensor LanguageModel::states<Tensor>(const std::vector<Ids> &);
template Node LanguageModel::logits(const Node &);
template Tensor LanguageModel::logits(const Tensor &);
template Node LanguageModel::total_loss<Node>(const std::vector<Example> &, bool);
template Tensor LanguageModel::total_loss<Tensor>(const std::vector<Example> &, bool);

}  // namespace primitiv::models
