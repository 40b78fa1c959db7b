// ResNet (He et al., 2015), as timm and as transformers publish it.
#include <deque>
#include <map>

#include "primitiv/models/activation.h"
#include "primitiv/models/networks.h"

namespace primitiv::models {
namespace {

using Sizes = std::vector<u32>;

constexpr u32 STAGES = 4, MOST_CHANNELS = 1 << 16;

Sizes stage_sizes(const Json &list, const Sizes &usual, u32 most) {
  if (list.is_null()) return usual;
  Sizes sizes;
  for (const Json &size : list.items()) sizes.push_back(size.size({}, most));
  if (sizes.empty() || sizes.size() > 2 * STAGES) list.fail(fmt::format("must have from 1 to {} sizes", 2 * STAGES));
  return sizes;
}

struct ResNetConfig {
  explicit ResNetConfig(const Json &json)
      : is_timm(!json.contains("model_type")),
        activation(is_timm ? json["model_args"]["act_layer"] : json["hidden_act"], "relu"),
        inner_activation(is_timm ? activation : Activation({}, "relu")) {
    is_timm ? read_timm(json) : read_transformers(json);
  }

  bool is_timm;
  Activation activation, inner_activation;  ///< After the stem and each block, and within a block.
  Sizes depths, widths;                     ///< For each stage, its blocks and their output channels.
  u32 stem_width = 64;
  bool has_bottlenecks = false, pools_maximum = false, strides_first_stage = false, strides_first_layer = false;
  float dropout = 0;  ///< Before the last layer.

 private:
  void read_transformers(const Json &json) {
    json["num_channels"].require(3U);
    if (json["layer_type"] != "basic") json["layer_type"].require("bottleneck");
    has_bottlenecks = json["layer_type"] != "basic";
    depths = stage_sizes(json["depths"], {3, 4, 6, 3}, 256);
    widths = stage_sizes(json["hidden_sizes"], {256, 512, 1024, 2048}, MOST_CHANNELS);
    if (depths.size() != widths.size()) json["depths"].fail("must be as long as hidden_sizes");
    stem_width = json["embedding_size"].size(64, MOST_CHANNELS);
    strides_first_stage = json["downsample_in_first_stage"].flag(false);
    strides_first_layer = json["downsample_in_bottleneck"].flag(false);
  }

  void read_timm(const Json &json) {
    const std::map<std::string, Sizes> known = {{"resnet18", {2, 2, 2, 2}},
                                                {"resnet34", {3, 4, 6, 3}},
                                                {"resnet50", {3, 4, 6, 3}},
                                                {"resnet101", {3, 4, 23, 3}},
                                                {"resnet152", {3, 8, 36, 3}}};
    const std::string name = json["architecture"].text();
    if (!known.contains(name)) json["architecture"].refuse("resnet18, resnet34, resnet50, resnet101 and resnet152");
    has_bottlenecks = name != "resnet18" && name != "resnet34";
    const Json arguments = json["model_args"];
    depths = stage_sizes(arguments["layers"], known.at(name), 256);
    widths = stage_sizes(arguments["channels"], {64, 128, 256, 512}, MOST_CHANNELS / 4);
    if (depths.size() != STAGES || widths.size() != STAGES) arguments.fail("must have 4 layers and 4 channels");
    for (u32 &width : widths) width *= has_bottlenecks ? 4 : 1;
    dropout = arguments["drop_rate"].probability();
    pools_maximum = arguments["global_pool"] == "max";
    if (!pools_maximum) arguments["global_pool"].require("avg");
    // timm notes the pooling at the top too, but builds the network by model_args alone.
    for (const Json &pooling : {json["global_pool"], json["pretrained_cfg"]["global_pool"]}) {
      if (!pooling.is_null() && pooling != (pools_maximum ? "max" : "avg"))
        pooling.fail(pooling.dump() + " must also be in model_args, or timm ignores it");
    }
    // The last three concern the first weights, the old last layer and a kind of stem that is refused.
    refuse_other_arguments(
        arguments,
        {"layers", "channels", "act_layer", "drop_rate", "global_pool", "zero_init_last", "num_classes", "stem_width"},
        Json::parse(R"({"in_chans": 3, "output_stride": 32, "cardinality": 1, "base_width": 64, "stem_type": "",
                        "replace_stem_pool": false, "block_reduce_first": 1, "down_kernel_size": 1, "avg_down": false,
                        "drop_path_rate": 0, "drop_block_rate": 0, "block_args": {}, "norm_layer": "batchnorm2d"})",
                    "timm's defaults"));
  }
};

struct ConvNorm {
  ConvNorm(u32 inputs, u32 outputs, u32 kernel, u32 stride)
      : conv(inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}), norm(outputs) {}

  /// timm names the two layers, and transformers the pair.
  void add_to(Model &owner, bool is_timm, const std::string &conv_name, const std::string &norm_name,
              const std::string &pair_name) {
    owner.add(is_timm ? conv_name : pair_name + ".convolution", conv);
    owner.add(is_timm ? norm_name : pair_name + ".normalization", norm);
  }

  template <NodeOrTensor Var>
  Var operator()(const Var &x) {
    return norm(conv(x));
  }

  nn::Conv2d conv;
  nn::BatchNorm norm;
};

struct ResidualBlock : Model {
  ResidualBlock(const ResNetConfig &config, u32 inputs, u32 outputs, u32 stride) : c(config) {
    if (c.has_bottlenecks) {
      layers.emplace_back(inputs, outputs / 4, 1, c.strides_first_layer ? stride : 1);
      layers.emplace_back(outputs / 4, outputs / 4, 3, c.strides_first_layer ? 1 : stride);
      layers.emplace_back(outputs / 4, outputs, 1, 1);
    } else {
      layers.emplace_back(inputs, outputs, 3, stride);
      layers.emplace_back(outputs, outputs, 3, 1);
    }
    for (u32 i = 0; i < layers.size(); ++i)
      layers[i].add_to(*this, c.is_timm, fmt::format("conv{}", i + 1), fmt::format("bn{}", i + 1),
                       fmt::format("layer.{}", i));
    if (stride != 1 || inputs != outputs)
      shortcut.emplace(inputs, outputs, 1, stride).add_to(*this, c.is_timm, "downsample.0", "downsample.1", "shortcut");
  }

  template <NodeOrTensor Var>
  Var operator()(const Var &x) {
    Var h = layers[0](x);
    for (u32 i = 1; i < layers.size(); ++i) h = layers[i](c.inner_activation(h));
    return c.activation(h + (shortcut ? (*shortcut)(x) : x));
  }

  const ResNetConfig &c;
  std::deque<ConvNorm> layers;
  std::optional<ConvNorm> shortcut;
};

class ResNet : public ImageNetwork {
 public:
  ResNet(const Json &json, Model &owner) : c_(json), stem_(3, c_.stem_width, 7, 2) {
    stem_.add_to(owner, c_.is_timm, "conv1", "bn1", "resnet.embedder.embedder");
    features = c_.stem_width;
    for (u32 stage = 0; stage < c_.depths.size(); ++stage) {
      for (u32 i = 0; i < c_.depths[stage]; ++i) {
        const u32 stride = i == 0 && (stage > 0 || c_.strides_first_stage) ? 2 : 1;
        owner.add(c_.is_timm ? fmt::format("layer{}.{}", stage + 1, i)
                             : fmt::format("resnet.encoder.stages.{}.layers.{}", stage, i),
                  blocks_.emplace_back(c_, features, c_.widths[stage], stride));
        features = c_.widths[stage];
      }
    }
    head_name = c_.is_timm ? "fc" : "classifier.1";
    usual_rate = 1e-3f;
    architecture = c_.is_timm ? "" : "ResNetForImageClassification";
  }

  Node pool(const Node &images, bool is_training) override { return run(images, is_training); }
  Tensor pool(const Tensor &images, bool is_training) override { return run(images, is_training); }
  std::string name_for(const std::string &key) const override {
    return c_.is_timm || key.starts_with("classifier.") ? key : with_prefix("resnet.", key);
  }

 private:
  template <NodeOrTensor Var>
  Var run(const Var &images, bool is_training) {
    Var x = F::max_pool2d(c_.activation(stem_(images)), 3, 3, 1, 1, 2, 2);
    for (ResidualBlock &block : blocks_) x = block(x);
    const u32 width = x.shape()[0], height = x.shape()[1];
    x = c_.pools_maximum ? F::max_pool2d(x, width, height, 0, 0, 1, 1) : F::avg_pool2d(x, width, height, 0, 0, 1, 1);
    return F::dropout(F::flatten(x), c_.dropout, is_training && c_.dropout > 0);
  }

  ResNetConfig c_;
  ConvNorm stem_;
  std::deque<ResidualBlock> blocks_;
};

}  // namespace

std::unique_ptr<ImageNetwork> make_resnet(const Json &config, Model &owner) {
  return std::make_unique<ResNet>(config, owner);
}

}  // namespace primitiv::models
