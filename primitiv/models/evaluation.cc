#include "primitiv/models/evaluation.h"

#include <algorithm>
#include <cmath>

#include "primitiv/base/printable.h"
#include "primitiv/base/require.h"

namespace primitiv::models {
namespace {

double ratio(std::size_t part, std::size_t whole) { return whole == 0 ? 0 : static_cast<double>(part) / whole; }

double cross_entropy(const std::vector<float> &logits, std::uint32_t label) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return std::log(total) + largest - logits[label];
}

}  // namespace

double ClassResult::precision() const { return ratio(hits, predicted); }
double ClassResult::recall() const { return ratio(hits, samples); }
double ClassResult::f1() const { return ratio(2 * hits, samples + predicted); }

Evaluation::Evaluation(const std::vector<Prediction> &predictions, const std::vector<std::uint32_t> &labels,
                       const std::vector<std::string> &names) {
  PRIMITIV_REQUIRE(labels.size() == predictions.size(), "Evaluation: {} predictions need as many labels, got {}",
                   predictions.size(), labels.size());
  for (const std::string &name : names) classes.push_back({name});
  std::size_t count = 0, hits = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const auto &[predicted, probability, logits] = predictions[i];
    if (logits.empty()) continue;
    PRIMITIV_REQUIRE(
        logits.size() == names.size() && std::max(labels[i], predicted) < names.size(),
        "Evaluation: there are {} classes, but sample {} has {} logits, the label {} and the prediction {}",
        names.size(), i, logits.size(), labels[i], predicted);
    ++count;
    ++classes[labels[i]].samples;
    ++classes[predicted].predicted;
    classes[predicted].hits += predicted == labels[i];
    hits += predicted == labels[i];
    loss += cross_entropy(logits, labels[i]);
  }
  PRIMITIV_REQUIRE(count > 0, "Evaluation: there must be a prediction, but none of {} samples has one", labels.size());
  accuracy = ratio(hits, count);
  loss /= count;
}

std::ostream &operator<<(std::ostream &out, const Evaluation &evaluation) {
  out << "precision   recall       F1  samples  class\n";
  for (const ClassResult &result : evaluation.classes) {
    if (result.samples + result.predicted == 0) continue;
    std::string name = detail::printable(result.name);
    std::ranges::replace(name, '\n', ' ');
    out << fmt::format("{:8.2f}% {:7.2f}% {:7.2f}% {:8}  {}\n", 100 * result.precision(), 100 * result.recall(),
                       100 * result.f1(), result.samples, name);
  }
  return out;
}

}  // namespace primitiv::models
