// Llama (Touvron et al., 2023) and the models built like it, such as SmolLM2.
#pragma once

#include "language_model.h"

struct LlamaConfig {
  explicit LlamaConfig(const Json &json)
      : vocabulary(size_setting(json, "vocab_size")),
        context(size_setting(json, "max_position_embeddings")),
        width(size_setting(json, "hidden_size")),
        hidden(size_setting(json, "intermediate_size")),
        layers(size_setting(json, "num_hidden_layers", {}, 1024)),
        heads(size_setting(json, "num_attention_heads", {}, 1024)),
        kv_heads(size_setting(json, "num_key_value_heads", heads)),
        head_width(size_setting(json, "head_dim", width / heads, 1 << 16)),
        eps(setting(json, "rms_norm_eps", 1e-6f)),
        padding(setting<std::int64_t>(json, "pad_token_id", vocabulary)) {
    require_plain_attention(json, context);
    if (padding < 0) padding += vocabulary;
    Json rope = setting(json, "rope_scaling", Json());
    if (rope.empty()) rope = setting(json, "rope_parameters", Json());
    for (const Json &settings : {json, rope}) require_setting(settings, "partial_rotary_factor", 1);
    require_setting(rope, "full_attention", nullptr);
    base = setting(rope, "rope_theta", setting(json, "rope_theta", 1e4f));
    for (const char *key : {"rope_type", "type"}) require_setting(rope, key, "default");
    for (const char *key : {"attention_bias", "mlp_bias"}) require_setting(json, key, false);
    require_setting(json, "hidden_act", "silu");
    if (heads % kv_heads != 0 || head_width % 2 != 0)
      throw std::runtime_error("num_key_value_heads must divide num_attention_heads, and head_dim must be even");
  }

  unsigned vocabulary, context, width, hidden, layers, heads, kv_heads, head_width;
  float eps, base;
  std::int64_t padding;  // The id of the token for padding. Without one, no token has this id.
};

struct LlamaBlock : Model {
  explicit LlamaBlock(const LlamaConfig &config)
      : c(config),
        attention_gain({c.width}, primitiv::initializers::Constant(1)),
        mlp_gain({c.width}, primitiv::initializers::Constant(1)),
        q(c.width, c.heads * c.head_width, false),
        k(c.width, c.kv_heads * c.head_width, false),
        v(c.width, c.kv_heads * c.head_width, false),
        out(c.heads * c.head_width, c.width, false),
        gate(c.width, c.hidden, false),
        up(c.width, c.hidden, false),
        down(c.hidden, c.width, false) {
    add("input_layernorm.weight", attention_gain);
    add("self_attn.q_proj", q);
    add("self_attn.k_proj", k);
    add("self_attn.v_proj", v);
    add("self_attn.o_proj", out);
    add("post_attention_layernorm.weight", mlp_gain);
    add("mlp.gate_proj", gate);
    add("mlp.up_proj", up);
    add("mlp.down_proj", down);
  }

  template <typename Var>
  Var operator()(Var x, unsigned first_position, Cache *cache) {
    Var h = F::rms_norm(x, F::parameter<Var>(attention_gain), c.eps);
    const Var queries = F::rotary(q(h), c.heads, first_position, c.base);
    Var keys = F::rotary(k(h), c.kv_heads, first_position, c.base), values = v(h);
    remember(cache, *this, keys, values);
    x = x + out(F::attention(queries, keys, values, {.heads = c.heads, .causal = true, .kv_heads = c.kv_heads}));
    h = F::rms_norm(x, F::parameter<Var>(mlp_gain), c.eps);
    return x + down(F::silu(gate(h)) * up(h));
  }

  LlamaConfig c;
  primitiv::Parameter attention_gain, mlp_gain;
  nn::Linear q, k, v, out, gate, up, down;
};

class Llama : public LanguageModel {
 public:
  explicit Llama(const LlamaConfig &c)
      : c_(c), tokens_(c.vocabulary, c.width), gain_({c.width}, primitiv::initializers::Constant(1)) {
    context = c.context;
    add("model.embed_tokens", tokens_);
    for (unsigned i = 0; i < c.layers; ++i) {
      const std::string name = "model.layers." + std::to_string(i);
      add(name, blocks_.emplace_back(c));
      projections[name + ".self_attn.q_proj"] = &blocks_[i].q;
      projections[name + ".self_attn.v_proj"] = &blocks_[i].v;
    }
    add("model.norm.weight", gain_);
  }

  Node states(const Ids &ids, unsigned length) override { return run<Node>(ids, length, nullptr); }
  Tensor states(const Ids &ids, Cache &cache) override { return run<Tensor>(ids, ids.size(), &cache); }
  nn::Embedding &tokens() override { return tokens_; }
  std::string tokens_name() const override { return "model.embed_tokens.weight"; }
  std::string name_for(const std::string &key) const override {
    return key.ends_with(".rotary_emb.inv_freq") ? "" : key;
  }

 private:
  template <typename Var>
  Var run(const Ids &ids, unsigned length, Cache *cache) {
    const unsigned first = cache ? std::exchange(cache->length, cache->length + length) : 0;
    Var x = look_up<Var>(tokens_, ids, length);
    // As with padding_idx in PyTorch, looking that token up gives its vector no gradient.
    if (cache == nullptr && std::ranges::count(ids, c_.padding) > 0) {
      std::vector<float> is_padding;
      for (const std::uint32_t id : ids) is_padding.push_back(id == c_.padding ? 1 : 0);
      x = F::where(F::input<Var>(x.shape().resize_dim(0, 1), is_padding), F::stop_gradient(x), x);
    }
    for (LlamaBlock &block : blocks_) x = block(x, first, cache);
    return F::rms_norm(x, F::parameter<Var>(gain_), c_.eps);
  }

  LlamaConfig c_;
  nn::Embedding tokens_;
  std::deque<LlamaBlock> blocks_;
  primitiv::Parameter gain_;
};
