// Architectures of five further kinds. They show what a new model may expect, so nothing is ever tuned for them.
#include "bench/models/parts.h"

namespace bench {
namespace {

/// A gated, dilated and causal convolution, with a residual and a skip connection.
class WaveNetLayer : public Module {
 public:
  WaveNetLayer(u32 width, u32 dilation)
      : dilation_(dilation),
        dilated_(own(nn::Conv1d(width, 2 * width, 2, {.dilation = dilation}))),
        residual_(own(nn::Conv1d(width, width, 1))),
        skip_(own(nn::Conv1d(width, 2 * width, 1))) {}

  /// Updates `x`, and gives the skip connection.
  Node advance(Node &x) {
    const std::vector<Node> halves = F::split(dilated_(F::pad(x, 0, dilation_, 0)), 1, 2);
    const Node gated = F::tanh(halves[0]) * F::sigmoid(halves[1]);
    x = x + residual_(gated);
    return skip_(gated);
  }

 private:
  u32 dilation_;
  nn::Conv1d &dilated_, &residual_, &skip_;
};

/// WaveNet (van den Oord et al., 2016), with ten layers.
class WaveNet final : public WithAdamW<> {
 public:
  explicit WaveNet(Sizes s) : WithAdamW(s) {
    for (u32 i = 0; i < 10; ++i) layers_.push_back(&own(WaveNetLayer(s.width, 1U << i)));
  }

  Node loss() override {
    Node x = in_(audio_());
    std::vector<Node> skips;
    skips.reserve(layers_.size());
    for (WaveNetLayer *layer : layers_) skips.push_back(layer->advance(x));
    return F::cross_entropy(out_(F::relu(F::sum(skips))), labels_, 1);
  }

 private:
  static constexpr u32 LEVELS = 256;

  nn::Conv1d &in_ = own(nn::Conv1d(1, sizes.width, 1)), &out_ = own(nn::Conv1d(2 * sizes.width, LEVELS, 1));
  std::vector<WaveNetLayer *> layers_;
  HostBatch audio_{Shape({sizes.length, 1}, sizes.batch)};
  Ids labels_ = random_ids(std::size_t{sizes.length} * sizes.batch, LEVELS, 2);
};

/// PointNet (Qi et al., 2017), without its alignment networks. The length is the number of points in a cloud.
class PointNet final : public WithAdamW<Classifier> {
 public:
  explicit PointNet(Sizes s) : WithAdamW(s, {3, s.length}, CLASSES) {
    u32 inputs = 3;
    for (const u32 outputs : {s.width, 2 * s.width, 16 * s.width}) {
      shared_.append(nn::Sequential(nn::Linear(inputs, outputs), nn::BatchNorm(outputs, {.dim = 0}), F::relu<Node>));
      inputs = outputs;
    }
  }

 private:
  static constexpr u32 CLASSES = 40;

  Node logits(const Node &points) override { return head_(F::max(shared_(points), 1)); }

  nn::Sequential &shared_ = own(nn::Sequential());
  nn::Sequential &head_ = own(perceptron({16 * sizes.width, 512, 256, CLASSES}, F::relu));
};

class MixerBlock : public Module {
 public:
  MixerBlock(u32 width, u32 tokens)
      : across_tokens_(own(nn::Sequential(nn::LayerNorm(width), F::transpose<Node>,
                                          perceptron({tokens, width / 2, tokens}, F::gelu), F::transpose<Node>))),
        across_channels_(own(nn::Sequential(nn::LayerNorm(width), perceptron({width, 4 * width, width}, F::gelu)))) {}

  Node operator()(const Node &x) {
    const Node h = x + across_tokens_(x);
    return h + across_channels_(h);
  }

 private:
  nn::Sequential &across_tokens_, &across_channels_;
};

/// MLP-Mixer S/16 (Tolstikhin et al., 2021). The length is the side of an image.
class Mixer final : public WithAdamW<Classifier> {
 public:
  explicit Mixer(Sizes s) : WithAdamW(s, {s.length, s.length, 3}, CLASSES) {
    for (int i = 0; i < 8; ++i) blocks_.append(MixerBlock(s.width, tokens_));
    blocks_.append(nn::LayerNorm(s.width));
  }

 private:
  static constexpr u32 CLASSES = 1000, PATCH = 16;

  Node logits(const Node &images) override {
    return out_(F::mean(blocks_(F::transpose(F::reshape(embed_(images), {tokens_, sizes.width}))), 1));
  }

  u32 tokens_ = (sizes.length / PATCH) * (sizes.length / PATCH);
  nn::Conv2d &embed_ = own(nn::Conv2d(3, sizes.width, PATCH, {.stride = PATCH}));
  nn::Sequential &blocks_ = own(nn::Sequential());
  nn::Linear &out_ = own(nn::Linear(sizes.width, CLASSES));
};

/// A variational autoencoder of 64 x 64 images, with strided and transposed convolutions.
class Vae final : public WithAdamW<> {
 public:
  explicit Vae(Sizes s) : WithAdamW(s) {
    const Ids channels{3, s.width, 2 * s.width, 4 * s.width, 8 * s.width};
    const nn::ConvOptions halving{.stride = 2, .padding = 1};
    for (u32 i = 0; i < 4; ++i) {
      encoder_.append(nn::Sequential(nn::Conv2d(channels[i], channels[i + 1], 4, halving), F::lrelu<Node>));
      decoder_.append(nn::Sequential(F::relu<Node>, nn::ConvTranspose2d(channels[4 - i], channels[3 - i], 4, halving)));
    }
  }

  Node loss() override {
    const Node images = images_();
    const std::vector<Node> moments = F::split(to_latent_(F::flatten(encoder_(images))), 0, 2);
    const Node &mean = moments[0], &log_variance = moments[1];
    const Node latent = mean + F::exp(0.5f * log_variance) * F::random::normal<Node>(mean.shape(), 0, 1);
    const Node logits = decoder_(F::reshape(from_latent_(latent), code_));
    const Node divergence = 0.5f * (F::pow(mean, 2) + F::exp(log_variance) - log_variance - 1);
    return F::sigmoid_cross_entropy(logits, images) + F::batch::mean(F::mean(divergence, 0));
  }

 private:
  static constexpr u32 LATENT = 128;

  Shape code_{4, 4, 8 * sizes.width};
  nn::Sequential &encoder_ = own(nn::Sequential()), &decoder_ = own(nn::Sequential());
  nn::Linear &to_latent_ = own(nn::Linear(code_.volume(), 2 * LATENT));
  nn::Linear &from_latent_ = own(nn::Linear(LATENT, code_.volume()));
  HostBatch images_{Shape({64, 64, 3}, sizes.batch)};
};

/// A capsule network (Sabour et al., 2017), with three rounds of routing by agreement.
class Capsules final : public WithAdamW<Classifier> {
 public:
  explicit Capsules(Sizes s) : WithAdamW(s, {28, 28}) {}

 private:
  static Node squash(const Node &x) {
    const Node square = F::sum(x * x, 0);
    return x * (F::sqrt(square + 1e-8f) / (1 + square));
  }

  Node logits(const Node &images) override {
    const Node primary = squash(F::transpose(F::reshape(second_(F::relu(first_(images))), {count_, 8})));
    const Node votes = F::reshape(F::einsum("oin,in->on", F::parameter<Node>(poses_), primary), {16, 10, count_});
    Node agreement = F::zeros<Node>({1, 10, count_}), digits;
    for (int round = 0; round < 3; ++round) {
      if (round > 0) agreement = agreement + F::sum(votes * digits, 0);
      digits = squash(F::sum(votes * F::softmax(agreement, 1), 2));
    }
    return F::flatten(F::sqrt(F::sum(digits * digits, 0) + 1e-8f));
  }

  u32 count_ = 6 * 6 * sizes.width / 8;
  nn::Conv2d &first_ = own(nn::Conv2d(1, sizes.width, 9));
  nn::Conv2d &second_ = own(nn::Conv2d(sizes.width, sizes.width, 9, {.stride = 2}));
  Parameter &poses_ = own(Parameter({160, 8, count_}, I::Normal(0, 0.02f)));
};

}  // namespace

std::vector<Definition<Workload>> untuned_workloads() {
  return {
      {.name = "wavenet",
       .make = make<WaveNet>,
       .sizes = {128, 8, 8192},
       .on_cpu = {128, 1, 4096},
       .checked = {32, 2, 600}},
      {.name = "pointnet",
       .make = make<PointNet>,
       .sizes = {64, 64, 2048},
       .on_cpu = {.batch = 8},
       .checked = {16, 8, 64}},
      {.name = "mixer", .make = make<Mixer>, .sizes = {512, 64, 224}, .on_cpu = {.batch = 4}, .checked = {128, 2, 64}},
      {.name = "vae", .make = make<Vae>, .sizes = {64, 256}, .on_cpu = {.batch = 32}, .checked = {16, 2}},
      {.name = "capsules", .make = make<Capsules>, .sizes = {256, 128}, .on_cpu = {.batch = 16}, .checked = {32, 2}},
  };
}

}  // namespace bench
