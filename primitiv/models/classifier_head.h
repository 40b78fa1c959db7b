// The last layer of a classifier, and the names of its classes in the folders of transformers and timm.
#pragma once

#include "primitiv/models/classifiers.h"
#include "primitiv/models/model_folder.h"
#include "primitiv/models/networks.h"

namespace primitiv::models {

class ClassifierHead {
 public:
  static ClassifierHead &of(const Classifier &classifier) { return *classifier.head_; }

  /// Loads the weights of the network, adds the last layer to the classifier as its comment describes, and brings the
  /// configuration up to date.
  void load(Classifier &classifier, const ClassifierNetwork &network, const std::vector<std::string> &wanted);

  std::optional<nn::Linear> layer;
  std::vector<std::string> classes;
  u32 known_classes = 0;
  float usual_rate = 0;  ///< The network's.
};

/// The predictions for logits {classes} with a sample for each. Throws if one is NaN or infinite.
std::vector<Prediction> predictions_of(const Tensor &logits);

}  // namespace primitiv::models
