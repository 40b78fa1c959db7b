// ResNet (He et al., 2015), with the names that timm gives its parameters.
#pragma once

#include <primitiv/primitiv.h>

#include <deque>

#include "config.h"

namespace F = primitiv::functions;
namespace nn = primitiv::nn;
using primitiv::Model;

template <typename Var>
Var activate(const Var &x, ResNetConfig::Activation activation) {
  using Activation = ResNetConfig::Activation;
  return activation == Activation::RELU ? F::relu(x) : activation == Activation::SILU ? F::silu(x) : F::gelu(x);
}

struct ConvNorm {
  ConvNorm(unsigned inputs, unsigned outputs, unsigned kernel, unsigned stride)
      : conv(inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}), norm(outputs) {}
  void add_to(Model &owner, const std::string &conv_name, const std::string &norm_name) {
    owner.add(conv_name, conv);
    owner.add(norm_name, norm);
  }
  template <typename Var>
  Var operator()(const Var &x) {
    return norm(conv(x));
  }

  nn::Conv2d conv;
  nn::BatchNorm norm;
};

struct ResidualBlock : Model {
  ResidualBlock(unsigned inputs, unsigned width, unsigned stride, const ResNetConfig &c)
      : outputs(c.has_bottlenecks ? 4 * width : width), activation(c.activation) {
    const bool is_bottleneck = c.has_bottlenecks;
    if (is_bottleneck) layers.emplace_back(inputs, width, 1, 1);
    layers.emplace_back(is_bottleneck ? width : inputs, width, 3, stride);
    layers.emplace_back(width, outputs, is_bottleneck ? 1 : 3, 1);
    for (unsigned i = 1; i <= layers.size(); ++i)
      layers[i - 1].add_to(*this, "conv" + std::to_string(i), "bn" + std::to_string(i));
    if (stride != 1 || inputs != outputs)
      shortcut.emplace(inputs, outputs, 1, stride).add_to(*this, "downsample.0", "downsample.1");
  }

  template <typename Var>
  Var operator()(const Var &x) {
    Var h = layers[0](x);
    for (unsigned i = 1; i < layers.size(); ++i) h = layers[i](activate(h, activation));
    return activate(h + (shortcut ? (*shortcut)(x) : x), activation);
  }

  unsigned outputs;
  ResNetConfig::Activation activation;
  std::deque<ConvNorm> layers;
  std::optional<ConvNorm> shortcut;
};

// All but the last layer: normalised images {X0, X1, 3} give {features}.
class ResNet : public Model {
 public:
  explicit ResNet(const ResNetConfig &c) : c_(c) {
    stem_.add_to(*this, "conv1", "bn1");
    for (unsigned stage = 0; stage < 4; ++stage) {
      for (unsigned i = 0; i < c.depths[stage]; ++i) {
        blocks_.emplace_back(features(), c.widths[stage], stage > 0 && i == 0 ? 2 : 1, c);
        add("layer" + std::to_string(stage + 1) + "." + std::to_string(i), blocks_.back());
      }
    }
  }

  unsigned features() const { return blocks_.empty() ? STEM_WIDTH : blocks_.back().outputs; }

  template <typename Var>
  Var operator()(const Var &images) {
    Var x = F::max_pool2d(activate(stem_(images), c_.activation), 3, 3, 1, 1, 2, 2);
    for (ResidualBlock &block : blocks_) x = block(x);
    const unsigned width = x.shape()[0], height = x.shape()[1];
    x = c_.pools_maximum ? F::max_pool2d(x, width, height, 0, 0, 1, 1) : F::avg_pool2d(x, width, height, 0, 0, 1, 1);
    return F::dropout(F::flatten(x), c_.dropout, training() && c_.dropout > 0);
  }

 private:
  static constexpr unsigned STEM_WIDTH = 64;

  ResNetConfig c_;
  ConvNorm stem_{3, STEM_WIDTH, 7, 2};
  std::deque<ResidualBlock> blocks_;
};
