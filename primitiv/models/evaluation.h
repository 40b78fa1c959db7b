// What a classifier predicts, and how well that agrees with the labels.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "primitiv/models/api.h"

namespace primitiv::models {

/// A classifier's answer for one sample.
struct Prediction {
  std::uint32_t label = 0;    ///< The index of the likeliest class.
  float probability = 0;      ///< Of that class.
  std::vector<float> logits;  ///< One for each class, or none if the sample was skipped.
};

/// The results for one class. A ratio whose divisor is 0 is given as 0.
struct PRIMITIV_MODELS_API ClassResult {
  /// The share of its predictions that are right.
  double precision() const;
  /// The share of its samples that are found.
  double recall() const;
  /// The harmonic mean of precision and recall.
  double f1() const;

  std::string name;           ///< Of the class.
  std::size_t samples = 0;    ///< Those that have this label.
  std::size_t predicted = 0;  ///< Those for which it is predicted.
  std::size_t hits = 0;       ///< Those for which both hold.
};

/// The results for a data set.
struct PRIMITIV_MODELS_API Evaluation {
  /// Counts the predictions that have logits. Throws if there is none, or unless each has a label and a logit for each
  /// of the `names`.
  Evaluation(const std::vector<Prediction> &predictions, const std::vector<std::uint32_t> &labels,
             const std::vector<std::string> &names);

  double accuracy = 0;               ///< The share of right predictions, from 0 to 1.
  double loss = 0;                   ///< The mean cross-entropy.
  std::vector<ClassResult> classes;  ///< In the classifier's order.
};

/// Prints a table with a line for each class that has samples or is predicted. Control characters in names are escaped.
PRIMITIV_MODELS_API std::ostream &operator<<(std::ostream &out, const Evaluation &evaluation);

}  // namespace primitiv::models
