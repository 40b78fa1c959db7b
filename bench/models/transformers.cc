// Models that are made of the library's transformer blocks.
#include <deque>

#include "bench/models/gpt2.h"
#include "bench/models/parts.h"

namespace bench {
namespace {

class Gpt final : public Workload {
 public:
  explicit Gpt(Sizes s)
      : Workload(s),
        embed_(SYMBOLS, s.width),
        position_({s.width, s.length}, I::Normal(0, 0.02f)),
        norm_(s.width),
        out_(s.width, SYMBOLS),
        inputs_(random_ids(std::size_t{s.batch} * s.length, SYMBOLS, 1)),
        targets_(random_ids(inputs_.size(), SYMBOLS, 2)) {
    add("embed", embed_);
    add("position", position_);
    for (int i = 0; i < 4; ++i) {
      add("block" + std::to_string(i), blocks_.emplace_back(s.width, 4, nn::TransformerOptions{.causal = true}));
    }
    add("norm", norm_);
    add("out", out_);
  }

  Node loss() override {
    Node x = embed_.lookup<Node>(inputs_, sizes.length) + F::parameter<Node>(position_);
    for (nn::TransformerBlock &block : blocks_) x = block(x);
    return F::sequence_cross_entropy(out_(norm_(x)), targets_);
  }

  std::unique_ptr<Optimizer> make_optimizer() const override { return std::make_unique<optimizers::Adam>(3e-4f); }

 private:
  static constexpr u32 SYMBOLS = 256;

  nn::Embedding embed_;
  Parameter position_;
  std::deque<nn::TransformerBlock> blocks_;
  nn::LayerNorm norm_;
  nn::Linear out_;
  Ids inputs_, targets_;
};

class Gpt2Training final : public Workload {
 public:
  explicit Gpt2Training(Sizes s)
      : Workload(s),
        model_(s.width, s.length),
        inputs_(random_ids(std::size_t{s.batch} * s.length, Gpt2::SYMBOLS, 1)),
        targets_(random_ids(inputs_.size(), Gpt2::SYMBOLS, 2)) {
    add("model", model_);
  }

  Node loss() override { return F::sequence_cross_entropy(model_.logits(inputs_, recomputes), targets_); }
  std::unique_ptr<Optimizer> make_optimizer() const override { return std::make_unique<optimizers::AdamW>(3e-4f); }

 private:
  Gpt2 model_;
  Ids inputs_, targets_;
};

/// In bfloat16, its weights are stored so.
class Gpt2Generator final : public Generator {
 public:
  explicit Gpt2Generator(Sizes s) : Generator(s) {
    if (Device::get_default().precision() == Precision::BF16) cast(ElementType::BF16);
  }

  Tensor next_logits(const Ids &tokens, u32 position) override {
    if (position == 0) cache_.clear();
    return model_.next_logits(tokens[0], cache_);
  }

 private:
  Gpt2 &model_ = own(Gpt2(sizes.width, std::max(sizes.length, 2U)));
  Gpt2::Cache cache_;
};

/// ViT-B/16. The length is the side of an image.
class Vit final : public WithAdamW<Classifier> {
 public:
  explicit Vit(Sizes s) : WithAdamW(s, {s.length, s.length, 3}, CLASSES) {
    for (int i = 0; i < 12; ++i)
      blocks_.append(nn::TransformerBlock(s.width, 12, {.activation = nn::Activation::GELU}));
  }

 private:
  static constexpr u32 CLASSES = 1000, PATCH = 16;

  Node logits(const Node &images) override {
    const Node patches = F::transpose(F::reshape(embed_(images), {patch_count_, sizes.width}));
    const Node tokens = F::concat({F::parameter<Node>(class_token_), patches}, 1) + F::parameter<Node>(positions_);
    return out_(norm_(F::slice(blocks_(tokens), 1, 0, 1)));
  }

  u32 patch_count_ = (sizes.length / PATCH) * (sizes.length / PATCH);
  nn::Conv2d &embed_ = own(nn::Conv2d(3, sizes.width, PATCH, {.stride = PATCH}));
  Parameter &class_token_ = own(Parameter({sizes.width}, I::Normal(0, 0.02f)));
  Parameter &positions_ = own(Parameter({sizes.width, patch_count_ + 1}, I::Normal(0, 0.02f)));
  nn::Sequential &blocks_ = own(nn::Sequential());
  nn::LayerNorm &norm_ = own(nn::LayerNorm(sizes.width));
  nn::Linear &out_ = own(nn::Linear(sizes.width, CLASSES));
};

/// BERT-base with dropout, which sorts padded sentences into two classes. If it is ragged, each step has another
/// length, from 5/16 of the full one up.
class Bert final : public WithAdamW<> {
 public:
  Bert(Sizes s, bool is_ragged) : WithAdamW(s), shortest_(is_ragged ? std::max(s.length * 5 / 16, 1U) : s.length) {
    const nn::TransformerOptions options{.dropout = 0.1f, .activation = nn::Activation::GELU, .norm_first = false};
    for (auto &block : blocks_) block = &own(nn::TransformerBlock(s.width, 12, options));
  }

  Node loss() override {
    const u32 length = shortest_ + steps_ * 37 % (sizes.length - shortest_ + 1);
    const Ids tokens = random_ids(std::size_t{sizes.batch} * length, WORDS, ++steps_);
    const Node mask = padding_mask(length);
    Node x = norm_(words_.lookup<Node>(tokens, length) + F::slice(F::parameter<Node>(positions_), 1, 0, length));
    for (nn::TransformerBlock *block : blocks_) x = (*block)(x, mask);
    return mean_cross_entropy(out_(F::slice(x, 1, 0, 1)), labels_);
  }

 private:
  static constexpr u32 WORDS = 30522;

  /// Each sentence is a token shorter than the one before, until that would leave none.
  Node padding_mask(u32 length) const {
    std::vector<float> mask(std::size_t{sizes.batch} * length);
    for (u32 i = 0; i < sizes.batch; ++i) std::fill_n(&mask[std::size_t{i} * length], length - i % length, 1.0f);
    return F::input<Node>(Shape({length}, sizes.batch), mask);
  }

  u32 shortest_, steps_ = 0;
  nn::Embedding &words_ = own(nn::Embedding(WORDS, sizes.width));
  Parameter &positions_ = own(Parameter({sizes.width, 512}, I::Normal(0, 0.02f)));
  nn::LayerNorm &norm_ = own(nn::LayerNorm(sizes.width));
  std::array<nn::TransformerBlock *, 12> blocks_{};
  nn::Linear &out_ = own(nn::Linear(sizes.width, 2));
  Ids labels_ = random_ids(sizes.batch, 2, 2);
};

}  // namespace

std::vector<Definition<Workload>> transformer_workloads() {
  const Sizes two{.batch = 2}, four{.batch = 4}, bert{768, 32, 128}, small_bert{192, 2, 32};
  return {
      {.name = "gpt", .make = make<Gpt>, .sizes = {256, 32, 128}, .checked = two},
      {.name = "gpt2", .make = make<Gpt2Training>, .sizes = {768, 8, 1024}, .checked = {.batch = 2, .length = 8}},
      {.name = "vit", .make = make<Vit>, .sizes = {768, 64, 224}, .on_cpu = two, .checked = {192, 2, 64}},
      {.name = "bert", .make = make<Bert, false>, .sizes = bert, .on_cpu = four, .checked = small_bert},
      {.name = "bert-ragged",
       .make = make<Bert, true>,
       .sizes = bert,
       .on_cpu = four,
       .checked = small_bert,
       .warming_steps = 89},
  };
}

std::vector<Definition<Generator>> transformer_generators() {
  return {{.name = "decode", .make = make<Gpt2Generator>, .sizes = {.width = Gpt2::WIDTH, .length = 128}}};
}

}  // namespace bench
