#include "bench/workloads.h"

#include <deque>

#include "bench/dynamic.h"
#include "bench/gpt2.h"
#include "bench/mobilenet.h"

namespace bench {
namespace {

using namespace primitiv;
namespace F = functions;
namespace I = initializers;
using Ids = std::vector<u32>;

std::vector<float> random_floats(std::size_t count) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  for (float &value : values) value = std::uniform_real_distribution<float>()(random);
  return values;
}

Ids random_ids(std::size_t count, u32 bound, u32 seed) {
  std::mt19937 random(seed);
  Ids ids(count);
  for (u32 &id : ids) id = random() % bound;
  return ids;
}

Node mean_cross_entropy(const Node &logits, const Ids &labels) {
  return F::batch::mean(F::softmax_cross_entropy(logits, labels, 0));
}

class Affine : public Model {
 public:
  Affine(u32 inputs, u32 outputs) : w_({outputs, inputs}, I::XavierUniform()), b_({outputs}, I::Constant(0)) {
    add("w", w_);
    add("b", b_);
  }
  Node operator()(const Node &x) { return F::matmul(F::parameter<Node>(w_), x) + F::parameter<Node>(b_); }

 private:
  Parameter w_, b_;
};

/// A workload that sorts images into classes.
class Classifier : public Workload {
 public:
  explicit Classifier(const Shape &shape, u32 classes = 10)
      : shape_(shape), images_(random_floats(shape.size())), labels_(random_ids(shape.batch(), classes, 2)) {}
  Node loss() override { return mean_cross_entropy(logits(F::input<Node>(shape_, images_)), labels_); }

 private:
  virtual Node logits(const Node &x) = 0;

  Shape shape_;
  std::vector<float> images_;
  Ids labels_;
};

class Mlp final : public Classifier {
 public:
  explicit Mlp(Sizes s) : Classifier(Shape({784}, s.batch)), hidden_(784, s.width), out_(s.width, 10) {
    add("hidden", hidden_);
    add("out", out_);
  }

 private:
  Node logits(const Node &x) override { return out_(F::dropout(F::relu(hidden_(x)), 0.5f, true)); }

  Affine hidden_, out_;
};

/// The width is the first convolution's channels; the second has twice as many.
class Cnn final : public Classifier {
 public:
  explicit Cnn(Sizes s)
      : Classifier(Shape({28, 28}, s.batch)),
        first_({5, 5, 1, s.width}, I::XavierUniformConv2D()),
        second_({5, 5, s.width, 2 * s.width}, I::XavierUniformConv2D()),
        hidden_(98 * s.width, 256),
        out_(256, 10) {
    add("first", first_);
    add("second", second_);
    add("hidden", hidden_);
    add("out", out_);
  }

 private:
  static Node stage(const Node &x, Parameter &kernels) {
    return F::max_pool2d(F::relu(F::conv2d(x, F::parameter<Node>(kernels), 2, 2, 1, 1, 1, 1)), 2, 2, 0, 0, 2, 2);
  }

  Node logits(const Node &x) override {
    const Node features = F::dropout(F::flatten(stage(stage(x, first_), second_)), 0.5f, true);
    return out_(F::dropout(F::relu(hidden_(features)), 0.5f, true));
  }

  Parameter first_, second_;
  Affine hidden_, out_;
};

/// Written cell by cell, with the output layer inside the time loop.
class Lstm final : public Workload {
 public:
  explicit Lstm(Sizes s)
      : table_({s.width, WORDS}, I::Normal(0, 1)),
        cells_{Affine(2 * s.width, 4 * s.width), Affine(2 * s.width, 4 * s.width)},
        out_(s.width, WORDS) {
    add("table", table_);
    add("cell0", cells_[0]);
    add("cell1", cells_[1]);
    add("out", out_);
    for (u32 t = 0; t <= s.length; ++t) words_.push_back(random_ids(s.batch, WORDS, t));
  }

  Node loss() override {
    const Node table = F::parameter<Node>(table_), zero = F::zeros<Node>({sizes.width});
    std::array<Node, 2> h{zero, zero}, c{zero, zero};
    std::vector<Node> losses;
    for (u32 t = 0; t < sizes.length; ++t) {
      Node x = F::dropout(F::pick(table, words_[t], 1), 0.5f, true);
      for (const int layer : {0, 1}) {
        const std::vector<Node> gates = F::split(cells_[layer](F::concat({x, h[layer]}, 0)), 0, 4);
        c[layer] = F::sigmoid(gates[0]) * F::tanh(gates[3]) + F::sigmoid(gates[1]) * c[layer];
        h[layer] = F::sigmoid(gates[2]) * F::tanh(c[layer]);
        x = F::dropout(h[layer], 0.5f, true);
      }
      losses.push_back(F::softmax_cross_entropy(out_(x), words_[t + 1], 0));
    }
    return F::batch::mean(F::mean(losses));
  }

 private:
  static constexpr u32 WORDS = 10000;

  Parameter table_;
  Affine cells_[2], out_;
  std::vector<Ids> words_;
};

class Gpt final : public Workload {
 public:
  explicit Gpt(Sizes s)
      : embed_(SYMBOLS, s.width),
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
      : model_(s.width, s.length),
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

class ConvNorm : public Model {
 public:
  ConvNorm(u32 inputs, u32 outputs, u32 size, u32 stride)
      : conv_(inputs, outputs, size, {.stride = stride, .padding = size / 2, .bias = false}), norm_(outputs) {
    add("conv", conv_);
    add("norm", norm_);
  }
  Node operator()(const Node &x) { return norm_(conv_(x)); }

 private:
  nn::Conv2d conv_;
  nn::BatchNorm norm_;
};

class Residual : public Model {
 public:
  Residual(u32 inputs, u32 outputs) : first_(inputs, outputs, 3, outputs / inputs), second_(outputs, outputs, 3, 1) {
    add("first", first_);
    add("second", second_);
    if (outputs > inputs) add("skip", skip_.emplace(inputs, outputs, 1, 2));
  }
  Node operator()(const Node &x) { return F::relu(second_(F::relu(first_(x))) + (skip_ ? (*skip_)(x) : x)); }

 private:
  ConvNorm first_, second_;
  std::optional<ConvNorm> skip_;
};

/// ResNet-18 for 32x32 images. The width is the first stage's channels.
class Resnet final : public Classifier {
 public:
  explicit Resnet(Sizes s) : Classifier(Shape({32, 32, 3}, s.batch)), stem_(3, s.width, 3, 1), out_(8 * s.width, 10) {
    add("stem", stem_);
    for (u32 i = 0; i < 8; ++i) {
      add("block" + std::to_string(i), blocks_.emplace_back(s.width << (i > 0 ? (i - 1) / 2 : 0), s.width << i / 2));
    }
    add("out", out_);
  }

 private:
  Node logits(const Node &images) override {
    Node x = F::relu(stem_(images));
    for (Residual &block : blocks_) x = block(x);
    return out_(F::flatten(F::avg_pool2d(x, 4, 4, 0, 0, 4, 4)));
  }

  ConvNorm stem_;
  std::deque<Residual> blocks_;
  nn::Linear out_;
};

class Bottleneck : public Model {
 public:
  Bottleneck(u32 inputs, u32 width, u32 stride)
      : narrow_(inputs, width, 1, 1), mix_(width, width, 3, stride), widen_(width, 4 * width, 1, 1) {
    add("narrow", narrow_);
    add("mix", mix_);
    add("widen", widen_);
    if (inputs != 4 * width) add("skip", skip_.emplace(inputs, 4 * width, 1, stride));
  }
  Node operator()(const Node &x) {
    return F::relu(widen_(F::relu(mix_(F::relu(narrow_(x))))) + (skip_ ? (*skip_)(x) : x));
  }

 private:
  ConvNorm narrow_, mix_, widen_;
  std::optional<ConvNorm> skip_;
};

/// The width is the first stage's channels, and the length is the side of an image.
class Resnet50 final : public Classifier {
 public:
  explicit Resnet50(Sizes s)
      : Classifier(Shape({s.length, s.length, 3}, s.batch), CLASSES),
        stem_(3, s.width, 7, 2),
        out_(32 * s.width, CLASSES) {
    add("stem", stem_);
    u32 inputs = s.width, width = s.width;
    for (const int count : {3, 4, 6, 3}) {
      for (int i = 0; i < count; ++i) {
        const std::string name = "block" + std::to_string(blocks_.size());
        add(name, blocks_.emplace_back(inputs, width, i == 0 && width > s.width ? 2 : 1));
        inputs = 4 * width;
      }
      width *= 2;
    }
    add("out", out_);
  }

  std::unique_ptr<Optimizer> make_optimizer() const override {
    return std::make_unique<optimizers::MomentumSGD>(0.01f, 0.9f);
  }

 private:
  static constexpr u32 CLASSES = 1000;

  Node logits(const Node &images) override {
    Node x = F::max_pool2d(F::relu(stem_(images)), 3, 3, 1, 1, 2, 2);
    for (Bottleneck &block : blocks_) x = block(x);
    const u32 side = x.shape()[0];
    return out_(F::flatten(F::avg_pool2d(x, side, side, 0, 0, 1, 1)));
  }

  ConvNorm stem_;
  std::deque<Bottleneck> blocks_;
  nn::Linear out_;
};

/// The width is the stem's channels, and the length is the side of an image.
class Mobilenet final : public Classifier {
 public:
  explicit Mobilenet(Sizes s)
      : Classifier(Shape({s.length, s.length, 3}, s.batch), CLASSES), model_(make_mobilenet(s.width, CLASSES)) {
    add("model", model_);
  }

  std::unique_ptr<Optimizer> make_optimizer() const override {
    return std::make_unique<optimizers::MomentumSGD>(0.01f, 0.9f);
  }

 private:
  static constexpr u32 CLASSES = 1000;

  Node logits(const Node &images) override { return model_(images); }

  nn::Sequential model_;
};

/// `create` takes the sizes: those asked for, or else the workload's own.
template <typename Create>
std::unique_ptr<Workload> make(Sizes asked, Sizes own, const Create &create) {
  const auto either = [](u32 first, u32 second) { return first > 0 && second > 0 ? first : second; };
  const Sizes sizes{either(asked.width, own.width), either(asked.batch, own.batch), either(asked.length, own.length)};
  std::unique_ptr<Workload> workload = create(sizes);
  workload->sizes = sizes;
  return workload;
}

template <typename Kind>
std::unique_ptr<Workload> make(Sizes asked, Sizes own) {
  return make(asked, own, [](Sizes sizes) { return std::make_unique<Kind>(sizes); });
}

}  // namespace

std::unique_ptr<Workload> make_workload(const std::string &name, Sizes sizes, bool on_cpu) {
  if (name == "mlp") return make<Mlp>(sizes, {800, 200});
  if (name == "cnn") return make<Cnn>(sizes, {8, 200});
  if (name == "lstm") return make<Lstm>(sizes, {650, 20, 35});
  if (name == "gpt") return make<Gpt>(sizes, {256, 32, 128});
  if (name == "resnet") return make<Resnet>(sizes, {64, on_cpu ? 8U : 128U});
  if (name == "gpt2") return make<Gpt2Training>(sizes, {768, 8, 1024});
  if (name == "resnet50") return make<Resnet50>(sizes, {64, 64, 224});
  if (name == "mobilenet") return make<Mobilenet>(sizes, {32, on_cpu ? 8U : 64U, 224});
  if (name == "tree") return make(sizes, {150, 25, 30}, make_tree);
  if (name == "tagger" || name == "tagger-padded")
    return make(sizes, {128, 64, 40}, [&](Sizes own) { return make_tagger(own, name != "tagger"); });
  PRIMITIV_THROW_ERROR("unknown workload: " << name);
}

}  // namespace bench
