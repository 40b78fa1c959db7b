// BERT (Devlin et al., 2019) and its close relatives. RoBERTa, with XLM-RoBERTa and CamemBERT, counts its positions
// from the padding token's id. DistilBERT has no token types, and other names for everything.
#include <deque>

#include "primitiv/models/activation.h"
#include "primitiv/models/networks.h"

namespace primitiv::models {
namespace {

struct Family {
  const char *model_type, *prefix, *pooler, *head, *architecture;
};

constexpr Family FAMILIES[] = {
    {"bert", "bert.", "bert.pooler.dense", "classifier", "Bert"},
    {"distilbert", "distilbert.", "pre_classifier", "classifier", "DistilBert"},
    {"roberta", "roberta.", "classifier.dense", "classifier.out_proj", "Roberta"},
    {"xlm-roberta", "roberta.", "classifier.dense", "classifier.out_proj", "XLMRoberta"},
    {"camembert", "roberta.", "classifier.dense", "classifier.out_proj", "Camembert"},
};

const Family &family_of(const Json &model_type) {
  for (const Family &family : FAMILIES) {
    if (model_type == family.model_type) return family;
  }
  model_type.refuse("bert, distilbert, roberta, xlm-roberta and camembert");
}

struct BertConfig {
  explicit BertConfig(const Json &json)
      : family(family_of(json["model_type"])),
        is_distilled(json["model_type"] == "distilbert"),
        is_roberta(std::string_view(family.prefix) == "roberta."),
        vocabulary(json["vocab_size"].size()),
        positions(json["max_position_embeddings"].size(512)),
        types(is_distilled ? 0 : json["type_vocab_size"].size(2)),
        width(json[name("hidden_size", "dim")].size()),
        hidden(json[name("intermediate_size", "hidden_dim")].size()),
        layers(json[name("num_hidden_layers", "n_layers")].size({}, MOST_LAYERS)),
        heads(heads_of(json[name("num_attention_heads", "n_heads")], 12, width)),
        eps(is_distilled ? 1e-12 : json["layer_norm_eps"].number(1e-12)),
        dropout(json[name("hidden_dropout_prob", "dropout")].probability(0.1f)),
        attention_dropout(json[name("attention_probs_dropout_prob", "attention_dropout")].probability(0.1f)),
        head_dropout(
            json[name("classifier_dropout", "seq_classif_dropout")].probability(is_distilled ? 0.2f : dropout)),
        activation(json[name("hidden_act", "activation")], "gelu"),
        padding(json.contains("pad_token_id") ? padding_row(json["pad_token_id"], vocabulary) : u32{is_roberta}),
        first_position(is_roberta ? json["pad_token_id"].integer(0, std::int64_t{positions} - 2, 1) + 1 : 0) {
    json["position_embedding_type"].require("absolute");
    for (const char *key : {"is_decoder", "is_causal"}) json[key].require(false);
  }

  const char *name(const char *usual, const char *distilled) const { return is_distilled ? distilled : usual; }

  Family family;
  bool is_distilled, is_roberta;
  u32 vocabulary, positions, types, width, hidden, layers, heads;
  float eps, dropout, attention_dropout, head_dropout;
  Activation activation;
  std::optional<u32> padding;
  u32 first_position;
};

struct BertLayer : Model {
  explicit BertLayer(const BertConfig &config)
      : c(config),
        q(c.width, c.width),
        k(c.width, c.width),
        v(c.width, c.width),
        out(c.width, c.width),
        up(c.width, c.hidden),
        down(c.hidden, c.width),
        attention_norm(c.width, true, c.eps),
        mlp_norm(c.width, true, c.eps) {
    add(c.name("attention.self.query", "attention.q_lin"), q);
    add(c.name("attention.self.key", "attention.k_lin"), k);
    add(c.name("attention.self.value", "attention.v_lin"), v);
    add(c.name("attention.output.dense", "attention.out_lin"), out);
    add(c.name("attention.output.LayerNorm", "sa_layer_norm"), attention_norm);
    add(c.name("intermediate.dense", "ffn.lin1"), up);
    add(c.name("output.dense", "ffn.lin2"), down);
    add(c.name("output.LayerNorm", "output_layer_norm"), mlp_norm);
  }

  /// Gives the columns `wanted`, or all if there are none. The others are needed only as far as attention.
  template <NodeOrTensor Var>
  Var operator()(Var x, Pass<Var> &pass, const Ids &wanted) {
    const Var queries = q(x), keys = k(x);
    Var mixed = pass.attend(queries, keys, v(x), {.heads = c.heads, .dropout = c.attention_dropout});
    if (!wanted.empty()) {
      x = pass.select(x, wanted);
      mixed = pass.select(mixed, wanted);
    }
    x = attention_norm(x + pass.dropout(out(mixed), c.is_distilled ? 0 : c.dropout));
    return mlp_norm(x + pass.dropout(down(c.activation(up(x))), c.dropout));
  }

  const BertConfig &c;
  nn::Linear q, k, v, out, up, down;
  nn::LayerNorm attention_norm, mlp_norm;
};

class Bert : public TextNetwork {
 public:
  Bert(const Json &json, Model &owner)
      : c_(json),
        words_(c_.vocabulary, c_.width),
        positions_(c_.positions, c_.width),
        norm_(c_.width, true, c_.eps),
        pooler_(c_.width, c_.width) {
    const std::string prefix = c_.family.prefix, layer = prefix + c_.name("encoder.layer.", "transformer.layer.");
    owner.add(prefix + "embeddings.word_embeddings", words_);
    owner.add(prefix + "embeddings.position_embeddings", positions_);
    if (c_.types > 0) owner.add(prefix + "embeddings.token_type_embeddings", types_.emplace(c_.types, c_.width));
    owner.add(prefix + "embeddings.LayerNorm", norm_);
    for (u32 i = 0; i < c_.layers; ++i) owner.add(layer + std::to_string(i), layers_.emplace_back(c_));
    features = c_.width;
    head_name = c_.family.head;
    // 1e-4 for MiniLM, and 5e-5 for the models of base size.
    usual_rate = std::min(0.04f / c_.width, 1e-3f);
    pooler = &pooler_;
    pooler_name = c_.family.pooler;
    architecture = c_.family.architecture + std::string("ForSequenceClassification");
    context = c_.positions - c_.first_position;
  }

  Node states(Pass<Node> &pass) override { return run(pass, {}); }
  Tensor states(Pass<Tensor> &pass) override { return run(pass, {}); }
  Node pool(Pass<Node> &pass, const Ids &firsts) override { return pooled(pass, firsts); }
  Tensor pool(Pass<Tensor> &pass, const Ids &firsts) override { return pooled(pass, firsts); }

  /// Skips the last layers of other tasks, and takes the names that TensorFlow gave to a normalisation's parameters.
  std::string name_for(const std::string &key) const override {
    if (key.starts_with("classifier.") || key.starts_with("pre_classifier.")) return key;
    for (const char *other_task : {"cls.", "lm_head.", "vocab_", "qa_outputs."}) {
      if (key.starts_with(other_task)) return "";
    }
    std::string name = with_prefix(c_.family.prefix, key);
    if (name.ends_with("_ids") || name.starts_with("roberta.pooler.")) return "";
    if (name.ends_with(".gamma")) name.replace(name.rfind('.'), name.npos, ".weight");
    if (name.ends_with(".beta")) name.replace(name.rfind('.'), name.npos, ".bias");
    return name;
  }

 private:
  /// In RoBERTa a padding token has a position of its own, and does not count towards those of the others.
  template <NodeOrTensor Var>
  Ids positions_of(const Pass<Var> &pass) const {
    Ids positions = pass.positions;
    for (u32 i = 0, next = 0; c_.is_roberta && i < positions.size(); ++i) {
      if (positions[i] == 0) next = c_.first_position;
      positions[i] = pass.ids[i] == c_.padding ? *c_.padding : next++;
    }
    return positions;
  }

  template <NodeOrTensor Var>
  Var run(Pass<Var> &pass, const Ids &wanted) {
    Var x = pass.look_up(words_, pass.ids, c_.padding);
    if (types_) x = x + pass.look_up(*types_, {0});
    x = x + pass.look_up(positions_, positions_of(pass), c_.is_roberta ? c_.padding : std::nullopt);
    x = pass.dropout(norm_(x), c_.dropout);
    for (BertLayer &layer : layers_)
      x = pass.run([&](const Var &input) { return layer(input, pass, &layer == &layers_.back() ? wanted : Ids()); }, x);
    return x;
  }

  template <NodeOrTensor Var>
  Var pooled(Pass<Var> &pass, const Ids &firsts) {
    const Var x = pooler_(pass.dropout(run(pass, firsts), c_.is_roberta ? c_.head_dropout : 0));
    return pass.dropout(c_.is_distilled ? F::relu(x) : F::tanh(x), c_.head_dropout);
  }

  BertConfig c_;
  nn::Embedding words_, positions_;
  std::optional<nn::Embedding> types_;
  nn::LayerNorm norm_;
  std::deque<BertLayer> layers_;
  nn::Linear pooler_;
};

}  // namespace

std::unique_ptr<TextNetwork> make_bert(const Json &config, Model &owner) {
  return std::make_unique<Bert>(config, owner);
}

}  // namespace primitiv::models
