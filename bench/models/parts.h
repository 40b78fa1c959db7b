// What the models of several families share: random data, a few layers, and the bases of their workloads.
#pragma once

#include <random>

#include "bench/models/families.h"

namespace bench {

using namespace primitiv;
namespace F = functions;
namespace I = initializers;

inline std::vector<float> random_floats(std::size_t count) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  for (float &value : values) value = std::uniform_real_distribution<float>()(random);
  return values;
}

inline Ids random_ids(std::size_t count, u32 bound, u32 seed) {
  std::mt19937 random(seed);
  Ids ids(count);
  for (u32 &id : ids) id = random() % bound;
  return ids;
}

/// Random data in host memory, which is copied to the device at each use.
class HostBatch {
 public:
  explicit HostBatch(const Shape &shape) : shape_(shape), values_(random_floats(shape.size())) {}
  Node operator()() const { return F::input<Node>(shape_, values_); }

 private:
  Shape shape_;
  std::vector<float> values_;
};

/// Random data that stays on the device.
inline Tensor random_tensor(const Shape &shape) { return F::input<Tensor>(shape, random_floats(shape.size())); }

inline Node mean_cross_entropy(const Node &logits, const Ids &labels) {
  return F::batch::mean(F::softmax_cross_entropy(logits, labels, 0));
}

/// The mean of each channel of an image, as a vector.
inline Node global_mean(const Node &image) { return F::flatten(F::adaptive_avg_pool(image, {1, 1})); }

/// A linear layer that is written with `matmul`.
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

/// Linear layers from each of the widths to the next, with the activation between them.
inline nn::Sequential perceptron(const Ids &widths, Node (*activation)(const Node &)) {
  nn::Sequential layers(nn::Linear(widths[0], widths[1]));
  for (std::size_t i = 2; i < widths.size(); ++i) {
    layers.append(nn::Sequential(activation, nn::Linear(widths[i - 1], widths[i])));
  }
  return layers;
}

/// A workload that sorts its samples into classes.
class Classifier : public Workload {
 public:
  Classifier(Sizes s, const Shape &sample, u32 classes = 10)
      : Workload(s), samples_(sample.resize_batch(s.batch)), labels_(random_ids(s.batch, classes, 2)) {}
  Node loss() override { return mean_cross_entropy(logits(samples_()), labels_); }

 private:
  virtual Node logits(const Node &x) = 0;

  HostBatch samples_;
  Ids labels_;
};

/// `Base`, trained with AdamW.
template <typename Base = Workload>
class WithAdamW : public Base {
 public:
  using Base::Base;
  std::unique_ptr<Optimizer> make_optimizer() const override { return std::make_unique<optimizers::AdamW>(1e-4f); }
};

/// For `Definition::make`.
template <typename Kind, auto... SETTINGS>
std::unique_ptr<Kind> make(Sizes sizes) {
  return std::make_unique<Kind>(sizes, SETTINGS...);
}

}  // namespace bench
