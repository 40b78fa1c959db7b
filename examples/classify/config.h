// The config.json of one of timm's ResNets: what it says of the network, and what it must say after fine-tuning.
#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "../model_folder.h"

struct ResNetConfig {
  enum class Activation { RELU, SILU, GELU };

  // Throws, naming it, on a setting that would change the network and is not implemented.
  explicit ResNetConfig(const Json &json) {
    const std::map<std::string, Stages> known = {{"resnet18", {2, 2, 2, 2}},
                                                 {"resnet34", {3, 4, 6, 3}},
                                                 {"resnet50", {3, 4, 6, 3}},
                                                 {"resnet101", {3, 4, 23, 3}},
                                                 {"resnet152", {3, 8, 36, 3}}};
    const std::string name = setting(json, "architecture", setting<std::string>(json, "model_type", "without a name"));
    if (!known.contains(name))
      throw std::runtime_error("the architecture " + name + " is not supported, only timm's resnet18 to resnet152");
    depths = known.at(name);
    has_bottlenecks = name != "resnet18" && name != "resnet34";
    const Json arguments = setting(json, "model_args", Json::object());
    for (const auto &argument : arguments.items()) {
      if (!argument.value().is_null()) read_argument(arguments, argument.key());
    }
    // timm notes the pooling at the top too, but builds the network by model_args alone.
    const Json &input = json.at("pretrained_cfg");
    for (const Json &part : {json, input}) {
      if (const Json pooling = setting(part, "global_pool", Json());
          !pooling.is_null() && pooling != (pools_maximum ? "max" : "avg"))
        throw std::runtime_error("global_pool " + pooling.dump() + " must also be in model_args, or timm ignores it");
    }
    input_size = input.at("input_size");
    if (input_size.size() != 3 || input_size.at(0) != 3)
      throw std::runtime_error("input_size " + input_size.dump() + " is not supported, only 3 channels");
    mean = input.at("mean").get<std::vector<float>>();
    deviation = input.at("std").get<std::vector<float>>();
  }

  // The side of the images that it was trained on. Throws unless they are square.
  unsigned size() const {
    if (input_size.at(1) != input_size.at(2))
      throw std::runtime_error("the model's input_size " + input_size.dump() + " is not square; give --size");
    return checked_size("the side in the model's input_size", input_size.at(1), 33, 4096);
  }

  using Stages = std::array<unsigned, 4>;
  Stages depths, widths = {64, 128, 256, 512};
  bool has_bottlenecks, pools_maximum = false;
  Activation activation = Activation::RELU;
  float dropout = 0;  // Before the last layer.
  Json input_size;
  std::vector<float> mean, deviation;

 private:
  void read_argument(const Json &arguments, const std::string &key) {
    const Json &value = arguments.at(key);
    // These concern the first weights, the old last layer and a kind of stem that is refused.
    const std::set<std::string> without_effect = {"zero_init_last", "num_classes", "stem_width"};
    const Json defaults = {{"in_chans", 3},
                           {"output_stride", 32},
                           {"cardinality", 1},
                           {"base_width", 64},
                           {"stem_type", ""},
                           {"replace_stem_pool", false},
                           {"block_reduce_first", 1},
                           {"down_kernel_size", 1},
                           {"avg_down", false},
                           {"drop_path_rate", 0},
                           {"drop_block_rate", 0},
                           {"block_args", Json::object()},
                           {"norm_layer", "batchnorm2d"}};
    if (key == "channels") {
      widths = stages(key, value, 1 << 14);
    } else if (key == "layers") {
      depths = stages(key, value, 256);
    } else if (key == "act_layer" && (value == "relu" || value == "gelu" || value == "silu" || value == "swish")) {
      activation = value == "relu" ? Activation::RELU : value == "gelu" ? Activation::GELU : Activation::SILU;
    } else if (key == "global_pool" && (value == "avg" || value == "max")) {
      pools_maximum = value == "max";
    } else if (key == "drop_rate" && value.is_number() && value >= 0 && value < 1) {
      dropout = value;
    } else if (!without_effect.contains(key) && value != setting(defaults, key, Json())) {
      throw std::runtime_error(key + " " + value.dump() + " in model_args is not supported");
    }
  }

  static Stages stages(const std::string &key, const Json &list, unsigned most) {
    Stages sizes = {};
    if (!list.is_array() || list.size() != sizes.size())
      throw std::runtime_error(key + " in model_args must be a list of 4 sizes, got " + list.dump());
    for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = checked_size(key, list[i], 1, most);
    return sizes;
  }
};

// The original with the new classes and the preparation of images that classify uses. timm keeps the number of classes
// in up to three places, and drops the stored last layer if they disagree.
inline Json tuned_config(Json config, const std::vector<std::string> &classes, unsigned size) {
  Json &input = config["pretrained_cfg"];
  for (const char *stale : {"labels", "label_names", "label_descriptions", "label_offset", "test_input_size",
                            "min_input_size", "test_crop_pct", "pool_size", "test_pool_size"}) {
    input.erase(stale);
    config.erase(stale);
  }
  input.update({{"num_classes", classes.size()},
                {"input_size", {3, size, size}},
                {"interpolation", "bilinear"},
                {"crop_pct", 1.0},
                {"crop_mode", "center"},
                {"classifier", "fc"},
                {"custom_load", false}});
  config["num_classes"] = classes.size();
  config["label_names"] = classes;
  if (setting(config, "model_args", Json()).contains("num_classes"))
    config["model_args"]["num_classes"] = classes.size();
  return config;
}
