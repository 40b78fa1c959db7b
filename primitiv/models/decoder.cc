// The decoder of Llama (Touvron et al., 2023), and the families that vary it:
//
//   Mistral  a sliding window
//   Qwen2    biases on the queries, keys and values
//   Qwen3    normalised queries and keys
//   Gemma 3  those too, with local and global layers, a scaled embedding and a normalisation after each branch
#include <deque>

#include "primitiv/models/activation.h"
#include "primitiv/models/networks.h"
#include "primitiv/models/rotary.h"
#include "primitiv/train/initializers.h"

namespace primitiv::models {
namespace {

/// The defaults are those of each family's class in transformers.
struct DecoderConfig {
  explicit DecoderConfig(const Json &json)
      : family(json["model_type"].text()),
        is_gemma(family == "gemma3_text"),
        is_qwen(family.starts_with("qwen")),
        vocabulary(json["vocab_size"].size(gemma_default(262208))),
        context(json["max_position_embeddings"].size(family == "llama" ? 2048
                                                     : is_qwen         ? 32768
                                                                       : 131072)),
        width(json["hidden_size"].size()),
        hidden(json["intermediate_size"].size()),
        layers(json["num_hidden_layers"].size({}, MOST_LAYERS)),
        heads(json["num_attention_heads"].size(gemma_default(8), MOST_HEADS)),
        kv_heads(json["num_key_value_heads"].size(json.contains("num_key_value_heads") ? heads : usual_kv_heads())),
        head_width(json["head_dim"].size(is_gemma            ? 256
                                         : family == "qwen3" ? 128
                                                             : width / heads,
                                         MOST_HEAD_WIDTH)),
        eps(json["rms_norm_eps"].number(1e-6)),
        dropout(json["attention_dropout"].probability()),
        scale(is_gemma ? 1 / std::sqrt(json["query_pre_attn_scalar"].positive(256)) : 0),
        out_bias(family != "mistral" && family != "qwen2" && json["attention_bias"].flag(false)),
        qkv_bias(out_bias || family == "qwen2"),
        mlp_bias(family == "llama" && json["mlp_bias"].flag(false)),
        activation(json[is_gemma ? "hidden_activation" : "hidden_act"], is_gemma ? "gelu_pytorch_tanh" : "silu"),
        padding(is_gemma && !json.contains("pad_token_id") ? 0 : padding_row(json["pad_token_id"], vocabulary)) {
    if (heads % kv_heads != 0) json["num_key_value_heads"].fail("must divide num_attention_heads");
    if (head_width % 2 != 0) json["head_dim"].fail(fmt::format("must be even, got {}", head_width));
    json["use_bidirectional_attention"].require(false);
    read_windows(json);
  }

  std::string family;
  bool is_gemma, is_qwen;
  u32 vocabulary, context, width, hidden, layers, heads, kv_heads, head_width;
  float eps, dropout, scale;
  bool out_bias, qkv_bias, mlp_bias;
  Activation activation;
  std::optional<u32> padding;
  std::vector<u32> windows;  ///< For each layer, the width of its sliding window, or 0 if it sees all.

 private:
  std::optional<u32> gemma_default(u32 size) const { return is_gemma ? std::optional(size) : std::nullopt; }
  u32 usual_kv_heads() const { return is_gemma ? 4 : is_qwen ? 32 : family == "mistral" ? 8 : heads; }

  void read_windows(const Json &json) {
    const Json setting = json["sliding_window"];
    u32 window = json.contains("sliding_window") || family == "llama" ? setting.count() : 4096;
    if (is_qwen && !json["use_sliding_window"].flag(false)) window = 0;
    // transformers gives Llama a window only while it generates.
    if (family == "llama" && window > 0 && window < context) setting.refuse();
    const std::vector<Json> kinds = json["layer_types"].items();
    if (!kinds.empty() && kinds.size() != layers) json["layer_types"].fail("must have an entry for each layer");
    for (u32 i = 0; i < layers; ++i) {
      bool slides = family == "mistral";
      if (is_qwen) slides = i >= json["max_window_layers"].count(28);
      if (is_gemma) slides = (i + 1) % json["sliding_window_pattern"].size(6) != 0;
      if (!kinds.empty()) {
        slides = kinds[i] == "sliding_attention" && window > 0 && family != "llama";
        if (!slides) kinds[i].require("full_attention");
      }
      windows.push_back(slides ? window : 0);
    }
  }
};

/// The frequencies of a layer that sees all, or of one with a window. Only in Gemma do the two differ.
RotaryFrequencies frequencies_of(const Json &json, const DecoderConfig &c, bool slides) {
  const Json scaling = json["rope_scaling"], parameters = json["rope_parameters"];
  if (!c.is_gemma) {
    return {scaling.keys().empty() ? parameters : scaling, json["rope_theta"].positive(1e4), json, c.head_width,
            c.context};
  }
  parameters["rope_type"].require({});
  Json own = parameters[slides ? "sliding_attention" : "full_attention"];
  if (!slides && !scaling.keys().empty())
    own = scaling.with({{"rope_theta", own["rope_theta"].or_else(scaling["rope_theta"])}});
  const double base = slides ? json["rope_local_base_freq"].positive(1e4) : json["rope_theta"].positive(1e6);
  return {own, base, json, c.head_width, c.context};
}

/// RMS normalisation of each run of `width` numbers. Gemma stores the gain less 1.
struct Norm : Model {
  Norm(u32 width, const DecoderConfig &config) : c(config), weight({width}, initializers::Constant(1)) {
    add("weight", weight);
  }

  template <NodeOrTensor Var>
  Var operator()(const Var &x) {
    Var gain = F::parameter<Var>(weight);
    if (c.is_gemma) gain = F::cast(gain, ElementType::F32) + 1;
    const u32 width = weight.shape()[0];
    if (x.shape()[0] == width) return F::rms_norm(x, gain, c.eps);
    return F::reshape(F::rms_norm(F::reshape(x, {width, x.shape().volume() / width}), gain, c.eps), x.shape());
  }

  const DecoderConfig &c;
  Parameter weight;
};

struct DecoderLayer : Model {
  DecoderLayer(const DecoderConfig &config, u32 index)
      : c(config),
        window(c.windows[index]),
        before_attention(c.width, c),
        before_mlp(c.width, c),
        q(c.width, c.heads * c.head_width, c.qkv_bias),
        k(c.width, c.kv_heads * c.head_width, c.qkv_bias),
        v(c.width, c.kv_heads * c.head_width, c.qkv_bias),
        out(c.heads * c.head_width, c.width, c.out_bias),
        gate(c.width, c.hidden, c.mlp_bias),
        up(c.width, c.hidden, c.mlp_bias),
        down(c.hidden, c.width, c.mlp_bias) {
    add("input_layernorm", before_attention);
    add("self_attn.q_proj", q);
    add("self_attn.k_proj", k);
    add("self_attn.v_proj", v);
    add("self_attn.o_proj", out);
    add(c.is_gemma ? "pre_feedforward_layernorm" : "post_attention_layernorm", before_mlp);
    add("mlp.gate_proj", gate);
    add("mlp.up_proj", up);
    add("mlp.down_proj", down);
    if (c.is_gemma || c.family == "qwen3") {
      add("self_attn.q_norm", q_norm.emplace(c.head_width, c));
      add("self_attn.k_norm", k_norm.emplace(c.head_width, c));
    }
    if (c.is_gemma) {
      add("post_attention_layernorm", after_attention.emplace(c.width, c));
      add("post_feedforward_layernorm", after_mlp.emplace(c.width, c));
    }
  }

  template <NodeOrTensor Var>
  Var operator()(Var x, Pass<Var> &pass, const Rotation<Var> &rotate) {
    const auto normalize = [](std::optional<Norm> &norm, const Var &y) { return norm ? (*norm)(y) : y; };
    const F::AttentionOptions options = {.heads = c.heads,
                                         .causal = true,
                                         .dropout = c.dropout,
                                         .scale = c.scale,
                                         .kv_heads = c.kv_heads,
                                         .window = window < c.context ? window : 0};
    Var h = before_attention(x);
    const Var queries = rotate(normalize(q_norm, q(h))), keys = rotate(normalize(k_norm, k(h)));
    x = x + normalize(after_attention, out(pass.attend(queries, keys, v(h), options)));
    h = before_mlp(x);
    const Var gates = c.activation(gate(h));
    return x + normalize(after_mlp, down(gates * up(h)));
  }

  const DecoderConfig &c;
  u32 window;
  Norm before_attention, before_mlp;
  std::optional<Norm> q_norm, k_norm, after_attention, after_mlp;
  nn::Linear q, k, v, out, gate, up, down;
};

class Decoder : public LanguageNetwork {
 public:
  Decoder(const Json &json, Model &owner)
      : c_(json),
        global_(frequencies_of(json, c_, false)),
        local_(frequencies_of(json, c_, true)),
        embedding_(c_.vocabulary, c_.width),
        norm_(c_.width, c_) {
    owner.add("model.embed_tokens", embedding_);
    for (u32 i = 0; i < c_.layers; ++i) owner.add("model.layers." + std::to_string(i), layers_.emplace_back(c_, i));
    owner.add("model.norm", norm_);
    tokens = &embedding_;
    tokens_name = "model.embed_tokens.weight";
    context = c_.context;
    ties_by_default = c_.is_gemma;
    if (const Json cap = json["final_logit_softcapping"]; c_.is_gemma && !cap.is_null()) logit_cap = cap.positive();
    usual_adapted = {"q_proj", "v_proj"};
  }

  Node states(Pass<Node> &pass) override { return run(pass); }
  Tensor states(Pass<Tensor> &pass) override { return run(pass); }
  std::string name_for(const std::string &key) const override {
    return key.ends_with(".rotary_emb.inv_freq") ? "" : with_prefix("model.", key);
  }

 private:
  template <NodeOrTensor Var>
  Var run(Pass<Var> &pass) {
    Var x = pass.look_up(embedding_, pass.ids, c_.padding);
    if (c_.is_gemma) x = x * std::sqrt(static_cast<float>(c_.width));
    const Rotation<Var> global(global_, pass), local = c_.is_gemma ? Rotation<Var>(local_, pass) : global;
    for (DecoderLayer &layer : layers_)
      x = pass.run([&](const Var &input) { return layer(input, pass, layer.window > 0 ? local : global); }, x);
    return norm_(x);
  }

  DecoderConfig c_;
  RotaryFrequencies global_, local_;
  nn::Embedding embedding_;
  std::deque<DecoderLayer> layers_;
  Norm norm_;
};

}  // namespace

std::unique_ptr<LanguageNetwork> make_decoder(const Json &config, Model &owner) {
  return std::make_unique<Decoder>(config, owner);
}

}  // namespace primitiv::models
