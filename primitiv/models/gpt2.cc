// GPT-2 (Radford et al., 2019).
#include <deque>

#include "primitiv/models/activation.h"
#include "primitiv/models/networks.h"

namespace primitiv::models {
namespace {

/// Four sizes have two names each, of which transformers prefers the one that all its models use.
struct Gpt2Config {
  explicit Gpt2Config(const Json &json)
      : vocabulary(json["vocab_size"].size(50257)),
        context(json["max_position_embeddings"].or_else(json["n_positions"]).size(1024)),
        width(json["hidden_size"].or_else(json["n_embd"]).size(768)),
        hidden(json["n_inner"].size(4 * width)),
        heads(heads_of(json["num_attention_heads"].or_else(json["n_head"]), 12, width)),
        layers(json["num_hidden_layers"].or_else(json["n_layer"]).size(12, MOST_LAYERS)),
        eps(json["layer_norm_epsilon"].number(1e-5)),
        embedding_dropout(json["embd_pdrop"].probability(0.1f)),
        attention_dropout(json["attn_pdrop"].probability(0.1f)),
        residual_dropout(json["resid_pdrop"].probability(0.1f)),
        scale(json["scale_attn_weights"].flag(true) ? 1 / std::sqrt(1.0 * width / heads) : 1),
        divides_scale_by_depth(json["scale_attn_by_inverse_layer_idx"].flag(false)),
        activation(json["activation_function"], "gelu_new") {
    if (json["sliding_window"].count(context) < context) json["sliding_window"].refuse();
    for (const Json &kind : json["layer_types"].items()) kind.require("full_attention");
  }

  u32 vocabulary, context, width, hidden, heads, layers;
  float eps, embedding_dropout, attention_dropout, residual_dropout, scale;
  bool divides_scale_by_depth;
  Activation activation;
};

struct Gpt2Block : Model {
  Gpt2Block(const Gpt2Config &config, u32 index)
      : c(config),
        scale(c.divides_scale_by_depth ? c.scale / (index + 1) : c.scale),
        attention_norm(c.width, true, c.eps),
        mlp_norm(c.width, true, c.eps),
        qkv(c.width, 3 * c.width),
        out(c.width, c.width),
        up(c.width, c.hidden),
        down(c.hidden, c.width) {
    add("ln_1", attention_norm);
    add("attn.c_attn", qkv);
    add("attn.c_proj", out);
    add("ln_2", mlp_norm);
    add("mlp.c_fc", up);
    add("mlp.c_proj", down);
    // The files hold these as [inputs, outputs].
    for (nn::Linear *layer : {&qkv, &out, &up, &down}) layer->weight.set_pytorch_layout(Parameter::Layout::REVERSED);
  }

  template <NodeOrTensor Var>
  Var operator()(Var x, Pass<Var> &pass) {
    const std::vector<Var> parts = F::split(qkv(attention_norm(x)), 0, 3);
    const Var mixed = pass.attend(parts[0], parts[1], parts[2],
                                  {.heads = c.heads, .causal = true, .dropout = c.attention_dropout, .scale = scale});
    x = x + pass.dropout(out(mixed), c.residual_dropout);
    return x + pass.dropout(down(c.activation(up(mlp_norm(x)))), c.residual_dropout);
  }

  const Gpt2Config &c;
  float scale;
  nn::LayerNorm attention_norm, mlp_norm;
  nn::Linear qkv, out, up, down;
};

class Gpt2 : public LanguageNetwork {
 public:
  Gpt2(const Json &json, Model &owner)
      : c_(json), embedding_(c_.vocabulary, c_.width), positions_(c_.context, c_.width), norm_(c_.width, true, c_.eps) {
    owner.add("transformer.wte", embedding_);
    owner.add("transformer.wpe", positions_);
    for (u32 i = 0; i < c_.layers; ++i) owner.add("transformer.h." + std::to_string(i), blocks_.emplace_back(c_, i));
    owner.add("transformer.ln_f", norm_);
    tokens = &embedding_;
    tokens_name = "transformer.wte.weight";
    context = c_.context;
    ties_by_default = true;
    usual_adapted = {"c_attn"};
  }

  Node states(Pass<Node> &pass) override { return run(pass); }
  Tensor states(Pass<Tensor> &pass) override { return run(pass); }
  /// Old files hold the causal mask.
  std::string name_for(const std::string &key) const override {
    return key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias") ? "" : with_prefix("transformer.", key);
  }

 private:
  template <NodeOrTensor Var>
  Var run(Pass<Var> &pass) {
    const Var words = pass.look_up(embedding_, pass.ids);
    Var x = pass.dropout(words + pass.look_up(positions_, pass.positions), c_.embedding_dropout);
    for (Gpt2Block &block : blocks_) x = pass.run([&](const Var &input) { return block(input, pass); }, x);
    return norm_(x);
  }

  Gpt2Config c_;
  nn::Embedding embedding_, positions_;
  std::deque<Gpt2Block> blocks_;
  nn::LayerNorm norm_;
};

}  // namespace

std::unique_ptr<LanguageNetwork> make_gpt2(const Json &config, Model &owner) {
  return std::make_unique<Gpt2>(config, owner);
}

}  // namespace primitiv::models
