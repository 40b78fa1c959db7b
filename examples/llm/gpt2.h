// GPT-2 (Radford et al., 2019), without its dropout.
#pragma once

#include <numeric>

#include "language_model.h"

struct Gpt2Config {
  explicit Gpt2Config(const Json &json)
      : vocabulary(size_setting(json, "vocab_size")),
        context(size_setting(json, spelling(json, "max_position_embeddings", "n_positions"))),
        width(size_setting(json, spelling(json, "hidden_size", "n_embd"))),
        hidden(size_setting(json, "n_inner", 4 * width)),
        heads(size_setting(json, spelling(json, "num_attention_heads", "n_head"))),
        layers(size_setting(json, spelling(json, "num_hidden_layers", "n_layer"), {}, 1024)),
        eps(setting(json, "layer_norm_epsilon", 1e-5f)) {
    require_plain_attention(json, context);
    require_setting(json, "activation_function", "gelu_new");
    require_setting(json, "scale_attn_weights", true);
    require_setting(json, "scale_attn_by_inverse_layer_idx", false);
  }

  // transformers also takes the names that other models use, and prefers them.
  static const char *spelling(const Json &json, const char *common, const char *own) {
    return json.contains(common) ? common : own;
  }

  unsigned vocabulary, context, width, hidden, heads, layers;
  float eps;
};

struct Gpt2Block : Model {
  explicit Gpt2Block(const Gpt2Config &c)
      : heads(c.heads),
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
    for (nn::Linear *layer : {&qkv, &out, &up, &down})
      layer->weight.set_pytorch_layout(primitiv::Parameter::Layout::REVERSED);
  }

  template <typename Var>
  Var operator()(Var x, Cache *cache) {
    std::vector<Var> parts = F::split(qkv(attention_norm(x)), 0, 3);
    remember(cache, *this, parts[1], parts[2]);
    x = x + out(F::attention(parts[0], parts[1], parts[2], {.heads = heads, .causal = true}));
    return x + down(F::gelu_tanh(up(mlp_norm(x))));
  }

  unsigned heads;
  nn::LayerNorm attention_norm, mlp_norm;
  nn::Linear qkv, out, up, down;
};

class Gpt2 : public LanguageModel {
 public:
  explicit Gpt2(const Gpt2Config &c)
      : tokens_(c.vocabulary, c.width), positions_(c.context, c.width), norm_(c.width, true, c.eps) {
    context = c.context;
    add("transformer.wte", tokens_);
    add("transformer.wpe", positions_);
    for (unsigned i = 0; i < c.layers; ++i) {
      const std::string name = "transformer.h." + std::to_string(i);
      add(name, blocks_.emplace_back(c));
      projections[name + ".attn.c_attn"] = &blocks_[i].qkv;
    }
    add("transformer.ln_f", norm_);
  }

  Node states(const Ids &ids, unsigned length) override { return run<Node>(ids, length, nullptr); }
  Tensor states(const Ids &ids, Cache &cache) override { return run<Tensor>(ids, ids.size(), &cache); }
  nn::Embedding &tokens() override { return tokens_; }
  std::string tokens_name() const override { return "transformer.wte.weight"; }

  // Old files hold the causal mask, and some lack the first part of each name.
  std::string name_for(const std::string &key) const override {
    if (key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias")) return "";
    return key.starts_with("transformer.") || key.starts_with("lm_head.") ? key : "transformer." + key;
  }

 private:
  template <typename Var>
  Var run(const Ids &ids, unsigned length, Cache *cache) {
    Ids places(length);
    std::iota(places.begin(), places.end(), cache ? std::exchange(cache->length, cache->length + length) : 0);
    Var x = look_up<Var>(tokens_, ids, length) + look_up<Var>(positions_, places, length);
    for (Gpt2Block &block : blocks_) x = block(x, cache);
    return norm_(x);
  }

  nn::Embedding tokens_, positions_;
  std::deque<Gpt2Block> blocks_;
  nn::LayerNorm norm_;
};
