#include "primitiv/models/image_preparation.h"

#include <algorithm>
#include <cmath>

#include "primitiv/base/require.h"

namespace primitiv::models {
namespace {

using u32 = std::uint32_t;

constexpr const char *PROCESSOR_FILE = "preprocessor_config.json";
constexpr u32 MOST_SIDE = 4096, PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3;
/// From this size on, transformers' processor for ConvNeXt and ResNet squashes an image and crops nothing.
constexpr u32 SQUASHED_SIDE = 384;

bool is_timm(const ModelFolder &folder) { return !folder.config.contains("model_type"); }

/// The folder's processor, or the one that is usual for its architecture.
Json processor_of(const ModelFolder &folder) {
  const bool is_vit = folder.config["model_type"] == "vit";
  const auto file = folder.files.find(PROCESSOR_FILE);
  const Json size = folder.config["image_size"];
  const Json processor =
      file != folder.files.end() ? Json::parse(file->second, path_in(folder.path, PROCESSOR_FILE))
      : is_vit                   ? Json::object_of({{"size", size.is_list() ? size.items()[0] : size}})
                                 : Json::parse(
                                       R"({"size": 224, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]})", "");
  const Json kind = processor["image_processor_type"].or_else(processor["feature_extractor_type"]);
  const std::string name = kind.text(is_vit ? "ViT" : "ConvNext");
  if (!name.starts_with("ViT") && !name.starts_with("ConvNext")) kind.refuse("the processors of ViT and ConvNeXt");
  return processor.without({"feature_extractor_type"})
      .with({{"image_processor_type", name.starts_with("ViT") ? "ViTImageProcessor" : "ConvNextImageProcessor"}});
}

bool is_for_vit(const Json &processor) { return processor["image_processor_type"] == "ViTImageProcessor"; }

/// A number for each of the three channels, from a list or from one number.
std::vector<float> for_channels(const Json &setting, std::optional<double> usual) {
  if (!setting.is_list()) return std::vector<float>(3, setting.number(usual));
  std::vector<float> numbers;
  for (const Json &number : setting.items()) numbers.push_back(number.number());
  if (numbers.size() != 3) setting.refuse("3 channels");
  return numbers;
}

u32 side_before_crop(u32 side, const Json &share) {
  if (share.positive(0.875) < 0.25 || share.positive(0.875) > 1) share.refuse("from 0.25 to 1");
  return static_cast<u32>(side / share.positive(0.875));
}

}  // namespace

ImagePreparation::ImagePreparation(const ModelFolder &folder) {
  is_timm(folder) ? read_timm(folder.config["pretrained_cfg"]) : read_transformers(processor_of(folder));
}

void ImagePreparation::read_timm(const Json &input) {
  const std::vector<Json> size = input["input_size"].items();
  if (size.size() != 3 || size[0] != 3U) input["input_size"].refuse("3 channels");
  if (size[1] != size[2]) input["input_size"].fail(input["input_size"].dump() + " is not square; give a size");
  side = size[1].size({}, MOST_SIDE);
  resized_side = side_before_crop(side, input["crop_pct"]);
  rounds_margins_to_even = true;
  is_squashed = input["crop_mode"] == "squash";
  if (!is_squashed) input["crop_mode"].require("center");
  if (input["interpolation"] != "bilinear") {
    input["interpolation"].require("bicubic");
    resampling = data::Resampling::BICUBIC;
  }
  mean = for_channels(input["mean"], {});
  deviation = for_channels(input["std"], {});
}

void ImagePreparation::read_transformers(const Json &processor) {
  const bool is_vit = is_for_vit(processor);
  processor["do_resize"].require(true);
  for (const char *key : {"do_center_crop", "do_pad"}) processor[key].require(false);
  Json size = processor["size"];
  if (size.is_object()) {
    if (is_vit ? size["height"].is_null() || size["height"] != size["width"] : size["shortest_edge"].is_null())
      size.refuse(is_vit ? "a height and an equal width" : "a shortest_edge");
    size = size[is_vit ? "height" : "shortest_edge"];
  }
  side = size.size(is_vit ? 224 : SQUASHED_SIDE, MOST_SIDE);
  is_squashed = is_vit || side >= SQUASHED_SIDE;
  resized_side = is_squashed ? side : side_before_crop(side, processor["crop_pct"]);
  const u32 filter = processor["resample"].count(is_vit ? PILLOW_BILINEAR : PILLOW_BICUBIC);
  if (filter != PILLOW_BILINEAR && filter != PILLOW_BICUBIC) processor["resample"].refuse("2 and 3");
  if (filter == PILLOW_BICUBIC) resampling = data::Resampling::BICUBIC;

  const bool normalizes = processor["do_normalize"].flag(true);
  mean = normalizes ? for_channels(processor["image_mean"], 0.5) : std::vector<float>(3, 0);
  deviation = normalizes ? for_channels(processor["image_std"], 0.5) : std::vector<float>(3, 1);
  const double scale = 255 * (processor["do_rescale"].flag(true) ? processor["rescale_factor"].positive(1 / 255.0) : 1);
  for (std::vector<float> *numbers : {&mean, &deviation}) {
    for (float &number : *numbers) number = static_cast<float>(number / scale);
  }
}

void ImagePreparation::set_for_fine_tuning(ModelFolder &folder, u32 side) {
  if (is_timm(folder)) {
    const std::vector<std::string> stale = {"test_input_size", "min_input_size", "test_crop_pct", "pool_size",
                                            "test_pool_size"};
    const Json input = folder.config["pretrained_cfg"];
    const std::vector<Json> size = input["input_size"].items();
    if (size.size() != 3 || size[0] != 3U) input["input_size"].refuse("3 channels");
    const Json changed =
        input.without(stale).with({{"input_size", side > 0 ? Json::list_of({3U, side, side}) : input["input_size"]},
                                   {"interpolation", "bilinear"},
                                   {"crop_pct", 1.0},
                                   {"crop_mode", "center"}});
    folder.config = folder.config.without(stale).with({{"pretrained_cfg", changed}});
    return;
  }
  if (side == 0) side = ImagePreparation(folder).side;
  const Json processor = processor_of(folder).with({{"resample", PILLOW_BILINEAR}});
  folder.files[PROCESSOR_FILE] =
      (is_for_vit(processor)
           ? processor.with({{"size", Json::object_of({{"height", side}, {"width", side}})}})
           : processor.with({{"size", Json::object_of({{"shortest_edge", side}})}, {"crop_pct", 1.0}}))
          .file_text();
}

data::Image ImagePreparation::operator()(const data::Image &image) const {
  const auto margin = [&](u32 both) { return both / 2 + (rounds_margins_to_even && both % 4 == 3 ? 1 : 0); };
  const auto centre = [&](const data::Image &whole, u32 width, u32 height) {
    return data::crop(whole, margin(whole.width - width), margin(whole.height - height), width, height);
  };
  if (is_squashed) return centre(data::resize(image, resized_side, resized_side, resampling), side, side);
  // The ends of a very long image would only be cropped, and could take any memory when enlarged.
  constexpr std::uint64_t MOST_PROPORTION = 8;
  const u32 shorter = std::max(std::min(image.width, image.height), 1U);
  const std::uint64_t most = MOST_PROPORTION * shorter;
  if (std::max(image.width, image.height) > most)
    return (*this)(
        centre(image, std::min<std::uint64_t>(image.width, most), std::min<std::uint64_t>(image.height, most)));
  const auto scaled = [&](u32 length) { return static_cast<u32>(std::uint64_t{length} * resized_side / shorter); };
  return centre(data::resize(image, scaled(image.width), scaled(image.height), resampling), side, side);
}

}  // namespace primitiv::models
