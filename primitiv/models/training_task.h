// What a Trainer needs to know of each kind of model and its data.
#pragma once

#include <functional>
#include <map>

#include "primitiv/models/trainer.h"

namespace primitiv::models {

struct TrainingBatch {
  double weight = 0;      ///< The number of samples or scored tokens.
  std::size_t items = 0;  ///< The number of images or tokens.
  /// Records the sum of their losses. All batches of a step are read first, since its mean needs all their weights.
  std::function<Node()> total_loss;
};

struct TrainingTask {
  Pretrained *model = nullptr;
  Model *trained = nullptr;  ///< The model or its adapter.
  TrainingOptions options;   ///< With nothing left open.
  float clipping = 0;        ///< Of the norm of the gradients, or 0.
  Model *head = nullptr;     ///< Null, or a new last layer that learns faster than the rest.
  /// The batch with this index, which counts over all epochs.
  std::function<TrainingBatch(std::uint64_t index)> batch;
  std::function<SkippedFiles()> skipped = [] { return SkippedFiles(); };
  /// All else that a checkpoint must have in common with the run that loads it.
  std::map<std::string, double> settings;
};

TrainingTask language_task(LanguageModel &model, Model &trained, std::vector<Example> examples,
                           TrainingOptions options);
TrainingTask text_task(TextClassifier &classifier, const LabelledTexts &samples, const TrainingOptions &options);
TrainingTask image_task(ImageClassifier &classifier, const data::ImageFiles &samples, const TrainingOptions &options,
                        const Augmentation &augmentation);

}  // namespace primitiv::models
