// Llama 3.2 1B, which is trained whole, fine-tuned with adapters, and made to generate.
#include "bench/models/parts.h"

namespace bench {
namespace {

constexpr u32 SYMBOLS = 128256, HEADS = 32, KV_HEADS = 8;
constexpr float ROTARY_BASE = 5e5f;

class LlamaBlock : public Module {
 public:
  explicit LlamaBlock(u32 width) : width_(width) {}

  /// On Tensors it generates: `x` starts at `position`, and the cache holds all before that.
  template <NodeOrTensor Var>
  Var operator()(Var x, u32 position) {
    Var h = attention_norm_(x), keys = F::rotary(key_(h), KV_HEADS, position, ROTARY_BASE), values = value_(h);
    if constexpr (std::same_as<Var, Tensor>) {
      if (position == 0) cache_.clear();
      std::tie(keys, values) = cache_.append(keys, values);
    }
    x = x + mix_(F::attention(F::rotary(query_(h), HEADS, position, ROTARY_BASE), keys, values,
                              {.heads = HEADS, .causal = true, .kv_heads = KV_HEADS}));
    h = feed_forward_norm_(x);
    return x + down_(F::silu(gate_(h)) * up_(h));
  }

  std::array<nn::Linear *, 7> matrices() { return {&query_, &key_, &value_, &mix_, &gate_, &up_, &down_}; }

 private:
  nn::Linear &matrix(u32 inputs, u32 outputs) { return own(nn::Linear(inputs, outputs, false)); }

  u32 width_, kv_width_ = width_ / HEADS * KV_HEADS;
  nn::RMSNorm &attention_norm_ = own(nn::RMSNorm(width_)), &feed_forward_norm_ = own(nn::RMSNorm(width_));
  nn::Linear &query_ = matrix(width_, width_), &key_ = matrix(width_, kv_width_), &value_ = matrix(width_, kv_width_);
  nn::Linear &mix_ = matrix(width_, width_);
  nn::Linear &gate_ = matrix(width_, 4 * width_), &up_ = matrix(width_, 4 * width_),
             &down_ = matrix(4 * width_, width_);
  nn::KeyValueCache cache_;
};

class Llama : public Module {
 public:
  explicit Llama(u32 width)
      : words_(own(Parameter({width, SYMBOLS}, I::Normal(0, 0.02f)))), norm_(own(nn::RMSNorm(width))) {
    for (auto &block : blocks) block = &own(LlamaBlock(width));
  }

  template <NodeOrTensor Var>
  Var logits(const Ids &tokens, u32 position, u32 length) {
    const Var table = F::parameter<Var>(words_);
    Var x = F::embedding(table, tokens, length);
    for (LlamaBlock *block : blocks) x = (*block)(x, position);
    return F::linear(norm_(x), F::transpose(table));
  }

  /// For weights that are not trained.
  void store_in_precision_of_products() {
    if (Device::get_default().precision() >= Precision::BF16) cast(ElementType::BF16);
  }

  std::array<LlamaBlock *, 16> blocks{};

 private:
  Parameter &words_;
  nn::RMSNorm &norm_;
};

/// With adapters, the model is frozen, and each of its matrices has one of rank 16.
class LlamaTraining final : public WithAdamW<> {
 public:
  LlamaTraining(Sizes s, bool has_adapters) : WithAdamW(s) {
    if (!has_adapters) return;
    model_.store_in_precision_of_products();
    model_.set_frozen(true);
    for (LlamaBlock *block : model_.blocks) {
      for (nn::Linear *matrix : block->matrices()) own(nn::LoRA(*matrix, 16, 32));
    }
  }

  Node loss() override { return F::sequence_cross_entropy(model_.logits<Node>(inputs_, 0, sizes.length), targets_); }

  std::unique_ptr<Optimizer> make_optimizer() const override {
    std::unique_ptr<Optimizer> optimizer = WithAdamW::make_optimizer();
    optimizer->set_gradient_clipping(1);
    return optimizer;
  }

 private:
  Llama &model_ = own(Llama(sizes.width));
  Ids inputs_ = random_ids(std::size_t{sizes.batch} * sizes.length, SYMBOLS, 1);
  Ids targets_ = random_ids(inputs_.size(), SYMBOLS, 2);
};

class Chat final : public Generator {
 public:
  explicit Chat(Sizes s) : Generator(s) { model_.store_in_precision_of_products(); }
  Tensor next_logits(const Ids &tokens, u32 position) override { return model_.logits<Tensor>(tokens, position, 1); }

 private:
  Llama &model_ = own(Llama(sizes.width));
};

}  // namespace

std::vector<Definition<Workload>> llama_workloads() {
  const Sizes full{2048, 2, 2048}, on_cpu{512, 1, 256}, checked{128, 2, 8};
  return {
      {.name = "llama", .make = make<LlamaTraining, false>, .sizes = full, .on_cpu = on_cpu, .checked = checked},
      {.name = "lora", .make = make<LlamaTraining, true>, .sizes = full, .on_cpu = on_cpu, .checked = checked},
  };
}

std::vector<Definition<Generator>> llama_generators() {
  const Sizes on_cpu{.width = 512, .length = 8}, checked{.width = 128};
  return {
      {.name = "chat1", .make = make<Chat>, .sizes = {2048, 1, 128}, .on_cpu = on_cpu, .checked = checked},
      {.name = "chat32", .make = make<Chat>, .sizes = {2048, 32, 128}, .on_cpu = on_cpu, .checked = checked},
  };
}

}  // namespace bench
