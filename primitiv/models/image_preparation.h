// How a published model wants its images: timm's pretrained_cfg, or transformers' preprocessor_config.json.
#pragma once

#include "primitiv/data/transforms.h"
#include "primitiv/models/model_folder.h"

namespace primitiv::models {

struct ImagePreparation {
  /// Throws, naming it, on a setting that is not implemented.
  explicit ImagePreparation(const ModelFolder &folder);
  /// Changes the folder's settings to those of fine-tuning: whole images, resized bilinearly. A side of 0 keeps the
  /// size.
  static void set_for_fine_tuning(ModelFolder &folder, std::uint32_t side);

  data::Image operator()(const data::Image &image) const;

  std::uint32_t side = 0;
  /// The image is resized until its shorter side has this length, or both if it is `squashed`. Its centre is then kept.
  std::uint32_t resized_side = 0;
  bool is_squashed = false;
  bool rounds_margins_to_even = false;  ///< As timm does with half a pixel, where transformers rounds down.
  data::Resampling resampling = data::Resampling::BILINEAR;
  std::vector<float> mean, deviation;  ///< As `data::normalize` takes them.

 private:
  void read_timm(const Json &input);
  void read_transformers(const Json &processor);
};

}  // namespace primitiv::models
