// Convolutional networks that give a result for each pixel or voxel. The length is the side of an image.
#include "bench/models/parts.h"

namespace bench {
namespace {

/// A residual block that is told the time of the diffusion.
class TimedBlock : public Module {
 public:
  TimedBlock(u32 inputs, u32 outputs, u32 time_width)
      : first_(own(stage(inputs, outputs))),
        second_(own(stage(outputs, outputs))),
        time_(own(nn::Linear(time_width, outputs))),
        skip_(inputs == outputs ? nullptr : &own(nn::Conv2d(inputs, outputs, 1))) {}

  Node operator()(const Node &x, const Node &time) {
    const Node h = first_(x);
    return second_(h + F::reshape(time_(time), {1, 1, h.shape()[2]})) + (skip_ != nullptr ? (*skip_)(x) : x);
  }

 private:
  static nn::Sequential stage(u32 inputs, u32 outputs) {
    return nn::Sequential(nn::GroupNorm(32, inputs), F::silu<Node>, nn::Conv2d(inputs, outputs, 3, {.padding = 1}));
  }

  nn::Sequential &first_, &second_;
  nn::Linear &time_;
  nn::Conv2d *skip_;
};

/// The U-Net of a diffusion model.
class Unet final : public WithAdamW<> {
 public:
  explicit Unet(Sizes s) : WithAdamW(s) {
    for (const auto &[inputs, outputs] : {std::pair{1U, 1U}, {1, 2}, {2, 2}, {2, 2}, {4, 2}, {4, 2}, {3, 1}}) {
      blocks_.push_back(&own(TimedBlock(inputs * s.width, outputs * s.width, 512)));
    }
  }

  Node loss() override {
    const Node images = images_(), time = F::silu(time_(times_()));
    Node x = in_(images);
    std::array<Node, 3> skips;
    for (int i = 0; i < 3; ++i) {
      skips[i] = (*blocks_[i])(x, time);
      x = F::avg_pool(skips[i], {2, 2});
    }
    x = (*blocks_[3])(x, time);
    for (int i = 0; i < 3; ++i) {
      const Node &skip = skips[2 - i];
      const Node larger = F::resize(x, skip.shape()[0], skip.shape()[1], F::Interpolation::NEAREST);
      x = (*blocks_[4 + i])(F::concat({larger, skip}, 2), time);
    }
    return F::mean_squared_error(out_(x), images);
  }

 private:
  nn::Conv2d &in_ = own(nn::Conv2d(3, sizes.width, 3, {.padding = 1}));
  nn::Conv2d &out_ = own(nn::Conv2d(sizes.width, 3, 3, {.padding = 1}));
  nn::Linear &time_ = own(nn::Linear(128, 512));
  std::vector<TimedBlock *> blocks_;
  HostBatch images_{Shape({sizes.length, sizes.length, 3}, sizes.batch)}, times_{Shape({128}, sizes.batch)};
};

/// Segments volumes into four classes, with 3-D convolutions and instance normalisation.
class Volume final : public WithAdamW<> {
 public:
  explicit Volume(Sizes s) : WithAdamW(s) {
    for (int i = 0; i < 4; ++i) {
      layers_.append(nn::Sequential(nn::Conv3d(i == 0 ? 1 : s.width, s.width, 3, {.padding = 1}),
                                    nn::GroupNorm(s.width, s.width), F::relu<Node>));
    }
    layers_.append(nn::Conv3d(s.width, 4, 1));
  }

  Node loss() override { return F::cross_entropy(layers_(volumes_()), labels_, 3); }

 private:
  nn::Sequential &layers_ = own(nn::Sequential());
  Shape shape_{{sizes.length, sizes.length, sizes.length, 1}, sizes.batch};
  HostBatch volumes_{shape_};
  Ids labels_ = random_ids(shape_.size(), 4, 2);
};

}  // namespace

std::vector<Definition<Workload>> image_to_image_workloads() {
  return {
      {.name = "unet", .make = make<Unet>, .sizes = {128, 32, 64}, .on_cpu = {.batch = 1}, .checked = {64, 2, 16}},
      {.name = "volume",
       .make = make<Volume>,
       .sizes = {32, 2, 64},
       .on_cpu = {.length = 32},
       .checked = {.length = 12}},
  };
}

}  // namespace bench
