// Convolutional networks that classify images.
#include <deque>

#include "bench/models/mobilenet.h"
#include "bench/models/parts.h"

namespace bench {
namespace {

/// The width is the first convolution's channels; the second has twice as many.
class Cnn final : public Classifier {
 public:
  explicit Cnn(Sizes s)
      : Classifier(s, {28, 28}),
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
  explicit Resnet(Sizes s) : Classifier(s, {32, 32, 3}), stem_(3, s.width, 3, 1), out_(8 * s.width, 10) {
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
      : Classifier(s, {s.length, s.length, 3}, CLASSES), stem_(3, s.width, 7, 2), out_(32 * s.width, CLASSES) {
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
      : Classifier(s, {s.length, s.length, 3}, CLASSES), model_(make_mobilenet(s.width, CLASSES)) {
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

/// A column for each pixel, as linear layers and layer normalisation take them.
Node to_columns(const Node &image) { return F::permute_dims(image, {2, 0, 1}); }
Node to_image(const Node &columns) { return F::permute_dims(columns, {1, 2, 0}); }

class ConvNextBlock : public Module {
 public:
  explicit ConvNextBlock(u32 channels)
      : path_(own(nn::Sequential(nn::Conv2d(channels, channels, 7, {.padding = 3, .groups = channels}), to_columns,
                                 nn::LayerNorm(channels), perceptron({channels, 4 * channels, channels}, F::gelu),
                                 to_image))) {}
  Node operator()(const Node &x) { return x + path_(x); }

 private:
  nn::Sequential &path_;
};

/// ConvNeXt-T. The width is the first stage's channels, and the length is the side of an image.
class ConvNext final : public WithAdamW<Classifier> {
 public:
  explicit ConvNext(Sizes s) : WithAdamW(s, {s.length, s.length, 3}, CLASSES) {
    for (u32 stage = 0; stage < 4; ++stage) {
      const u32 channels = s.width << stage, inputs = stage == 0 ? 3 : channels / 2, patch = stage == 0 ? 4 : 2;
      layers_.append(nn::Sequential(nn::Conv2d(inputs, channels, patch, {.stride = patch}), to_columns,
                                    nn::LayerNorm(channels), to_image));
      for (int i = 0; i < (stage == 2 ? 9 : 3); ++i) layers_.append(ConvNextBlock(channels));
    }
    layers_.append(nn::Sequential(global_mean, nn::Linear(8 * s.width, CLASSES)));
  }

 private:
  static constexpr u32 CLASSES = 1000;

  Node logits(const Node &images) override { return layers_(images); }

  nn::Sequential &layers_ = own(nn::Sequential());
};

/// Four residual convolutions with 32 groups, as in ResNeXt. The length is the side of an image.
class ResNext final : public WithAdamW<Classifier> {
 public:
  explicit ResNext(Sizes s) : WithAdamW(s, {s.length, s.length, 3}) {
    for (auto &conv : grouped_) conv = &own(nn::Conv2d(s.width, s.width, 3, {.padding = 1, .groups = 32}));
  }

 private:
  Node logits(const Node &images) override {
    Node x = stem_(images);
    for (nn::Conv2d *conv : grouped_) x = x + F::relu((*conv)(x));
    return out_(global_mean(x));
  }

  nn::Conv2d &stem_ = own(nn::Conv2d(3, sizes.width, 3, {.padding = 1}));
  std::array<nn::Conv2d *, 4> grouped_{};
  nn::Linear &out_ = own(nn::Linear(sizes.width, 10));
};

}  // namespace

std::vector<Definition<Workload>> classifier_workloads() {
  const Sizes eight{.batch = 8}, two{.batch = 2}, two_small{.batch = 2, .length = 64};
  return {
      {.name = "cnn", .make = make<Cnn>, .sizes = {8, 200}},
      {.name = "resnet", .make = make<Resnet>, .sizes = {64, 128}, .on_cpu = eight, .checked = two},
      {.name = "resnet50", .make = make<Resnet50>, .sizes = {64, 64, 224}, .checked = two_small},
      {.name = "mobilenet", .make = make<Mobilenet>, .sizes = {32, 64, 224}, .on_cpu = eight, .checked = two_small},
      {.name = "convnext", .make = make<ConvNext>, .sizes = {96, 64, 224}, .on_cpu = two, .checked = {32, 2, 64}},
      {.name = "resnext", .make = make<ResNext>, .sizes = {128, 32, 56}, .on_cpu = eight, .checked = {128, 2, 16}},
  };
}

}  // namespace bench
