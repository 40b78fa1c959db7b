// ResNet (He et al., 2015), with the names that timm gives its parameters.
#pragma once

#include <primitiv/primitiv.h>

#include <deque>

#include "../model_folder.h"

namespace F = primitiv::functions;
namespace nn = primitiv::nn;
using primitiv::Model;

struct ResNetConfig {
  explicit ResNetConfig(const Json &json) {
    const std::map<std::string, std::vector<unsigned>> known = {{"resnet18", {2, 2, 2, 2}},
                                                                {"resnet34", {3, 4, 6, 3}},
                                                                {"resnet50", {3, 4, 6, 3}},
                                                                {"resnet101", {3, 4, 23, 3}},
                                                                {"resnet152", {3, 8, 36, 3}}};
    const std::string name = setting(json, "architecture", setting<std::string>(json, "model_type", "without a name"));
    if (!known.contains(name))
      throw std::runtime_error("the architecture " + name + " is not supported, only timm's resnet18 to resnet152");
    depths = known.at(name);
    has_bottlenecks = name != "resnet18" && name != "resnet34";
    widths = setting(setting(json, "model_args", Json()), "channels", widths);
    const Json &input = json.at("pretrained_cfg");
    size = input.at("input_size").at(1);
    mean = input.at("mean").get<std::vector<float>>();
    deviation = input.at("std").get<std::vector<float>>();
  }

  std::vector<unsigned> depths;
  std::array<unsigned, 4> widths = {64, 128, 256, 512};
  bool has_bottlenecks;
  unsigned size;  // Of the images that it was trained on.
  std::vector<float> mean, deviation;
};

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
  ResidualBlock(unsigned inputs, unsigned width, unsigned stride, bool is_bottleneck)
      : outputs(is_bottleneck ? 4 * width : width) {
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
    for (unsigned i = 1; i < layers.size(); ++i) h = layers[i](F::relu(h));
    return F::relu(h + (shortcut ? (*shortcut)(x) : x));
  }

  unsigned outputs;
  std::deque<ConvNorm> layers;
  std::optional<ConvNorm> shortcut;
};

// All but the last layer: normalised images {X0, X1, 3} give {features}.
class ResNet : public Model {
 public:
  explicit ResNet(const ResNetConfig &c) {
    stem_.add_to(*this, "conv1", "bn1");
    for (unsigned stage = 0; stage < 4; ++stage) {
      for (unsigned i = 0; i < c.depths[stage]; ++i) {
        blocks_.emplace_back(features(), c.widths[stage], stage > 0 && i == 0 ? 2 : 1, c.has_bottlenecks);
        add("layer" + std::to_string(stage + 1) + "." + std::to_string(i), blocks_.back());
      }
    }
  }

  unsigned features() const { return blocks_.empty() ? STEM_WIDTH : blocks_.back().outputs; }

  template <typename Var>
  Var operator()(const Var &images) {
    Var x = F::max_pool2d(F::relu(stem_(images)), 3, 3, 1, 1, 2, 2);
    for (ResidualBlock &block : blocks_) x = block(x);
    return F::flatten(F::avg_pool2d(x, x.shape()[0], x.shape()[1], 0, 0, 1, 1));
  }

 private:
  static constexpr unsigned STEM_WIDTH = 64;

  ConvNorm stem_{3, STEM_WIDTH, 7, 2};
  std::deque<ResidualBlock> blocks_;
};
