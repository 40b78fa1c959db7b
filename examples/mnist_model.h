// The two networks of mnist, their loss and their accuracy.
#pragma once

#include <primitiv/primitiv.h>

#include "common/weights.h"
#include "mnist_report.h"

using namespace primitiv;
namespace F = primitiv::functions;
namespace I = primitiv::initializers;

constexpr unsigned BATCH_SIZE = 200, CLASSES = 10;

// Both networks are written for one image, and for any `Var`: Node to train, Tensor to predict without gradients.
class Classifier : public Model {
 public:
  Classifier(const Shape &image, bool convolutional) : convolutional_(convolutional) {
    unsigned features = image.volume(), hidden = 800;
    if (convolutional) {
      make(kernels1_, "kernels1", {5, 5, 1, 8}, I::XavierUniformConv2D());
      make(kernels2_, "kernels2", {5, 5, 8, 16}, I::XavierUniformConv2D());
      features = (image[0] / 4) * (image[1] / 4) * 16;
      hidden = 256;
    }
    const std::string prefix = convolutional ? "cnn_" : "mlp_";
    make(w1_, prefix + "w1", {hidden, features}, I::XavierUniform());
    make(b1_, prefix + "b1", {hidden}, I::Constant(0));
    make(w2_, prefix + "w2", {CLASSES, hidden}, I::XavierUniform());
    make(b2_, prefix + "b2", {CLASSES}, I::Constant(0));
  }

  template <typename Var>
  Var scores(Var x) {
    if (convolutional_) {
      for (Parameter *kernels : {&kernels1_, &kernels2_}) {
        x = F::relu(F::conv2d(x, F::parameter<Var>(*kernels), 2, 2, 1, 1, 1, 1));
        x = F::max_pool2d(x, 2, 2, 0, 0, 2, 2);
      }
      x = F::dropout(x, 0.5f, training());
    }
    x = F::relu(F::matmul(F::parameter<Var>(w1_), F::flatten(x)) + F::parameter<Var>(b1_));
    return F::matmul(F::parameter<Var>(w2_), F::dropout(x, 0.5f, training())) + F::parameter<Var>(b2_);
  }

 private:
  void make(Parameter &parameter, const std::string &name, const Shape &shape, const Initializer &initializer) {
    parameter.init(shape, initializer);
    add(name, parameter);
  }

  bool convolutional_;
  Parameter kernels1_, kernels2_, w1_, b1_, w2_, b2_;
};

// Dim 0 varies fastest, so it runs along a row of the image.
inline Shape image_shape(const io::LabelledImages &data) {
  return {static_cast<unsigned>(data.images.shape[2]), static_cast<unsigned>(data.images.shape[1])};
}

template <typename Var>
Var images_at(const io::LabelledImages &data, const std::vector<unsigned> &ids) {
  return F::input<Var>(image_shape(data).resize_batch(ids.size()), data.images.to_floats(ids)) / 255;
}

inline Node mean_loss_at(Classifier &model, const io::LabelledImages &data, const std::vector<unsigned> &ids) {
  model.set_training(true);
  const Node scores = model.scores(images_at<Node>(data, ids));
  return F::batch::mean(F::softmax_cross_entropy(scores, nn::labels_at(data.labels, ids), 0));
}

// Throws if a weight or a score is not finite. Call it before a save, so that such a model replaces no good one.
inline double percent_right(Classifier &model, const io::LabelledImages &data, Report *report = nullptr) {
  require_finite(model);
  nn::Batches batches(data.labels.size(), BATCH_SIZE);
  unsigned right = 0;
  model.set_training(false);
  for (unsigned step = 0; step < batches.per_epoch(); ++step) {
    const std::vector<unsigned> ids = batches.next();
    const Tensor scores = model.scores(images_at<Tensor>(data, ids));
    require_finite(scores, "the scores");
    const std::vector<unsigned> guesses = scores.argmax(0);
    for (std::size_t i = 0; i < ids.size(); ++i) right += guesses[i] == data.labels[ids[i]] ? 1 : 0;
    if (report != nullptr) report->add_test_batch(scores);
  }
  return 100.0 * right / data.labels.size();
}
