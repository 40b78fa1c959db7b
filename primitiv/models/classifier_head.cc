#include "primitiv/models/classifier_head.h"

#include <cmath>
#include <set>

#include "primitiv/nn/pytorch.h"

namespace primitiv::models {
namespace {

using Names = std::vector<std::string>;

std::map<std::string, u32> indices_of(const Names &names) {
  std::map<std::string, u32> indices;
  for (u32 i = 0; i < names.size(); ++i) indices.emplace(names[i], i);
  return indices;
}

/// The names that the configuration gives to the `count` stored classes, or none. Names that do not fit the last layer
/// are an error only if they are needed.
Names stored_names(const Json &config, u32 count, bool are_needed) {
  const Json listed =
      config["id2label"].or_else(config["label_names"]).or_else(config["pretrained_cfg"]["label_names"]);
  if (listed.is_null()) return {};
  Names names;
  if (listed.is_list()) {
    for (const Json &name : listed.items()) names.push_back(name.text());
  } else if (listed.keys().size() == count) {
    for (u32 i = 0; i < count; ++i) {
      const Json name = listed[std::to_string(i)];
      names.push_back(name.is_number() ? name.dump() : name.text());
    }
  }
  if (names.size() != count && !are_needed) return {};
  if (names.size() != count) listed.fail(fmt::format("must name each of the {} classes of the last layer", count));
  return names;
}

/// Whether the stored last layer chooses one class for each sample. One that labels tokens has the same name and shape.
bool chooses_one_class(const Json &config, const std::string &architecture) {
  const std::vector<Json> classes = config["architectures"].items();
  const std::string task = architecture.empty() ? "" : architecture.substr(architecture.find("For"));
  const Json problem = config["problem_type"];
  return (classes.empty() || classes[0].text().ends_with(task)) &&
         (problem.is_null() || problem == "single_label_classification");
}

Json with_transformers_classes(const Json &config, const Names &classes, const std::string &architecture) {
  Json::Members by_id, by_name;
  for (u32 i = 0; i < classes.size(); ++i) {
    by_id.emplace_back(std::to_string(i), classes[i]);
    by_name.emplace_back(classes[i], i);
  }
  return config.without({"num_labels", "_num_labels", "finetuning_task"})
      .with({{"id2label", Json::object_of(by_id)},
             {"label2id", Json::object_of(by_name)},
             {"architectures", Json::list_of({architecture})},
             {"problem_type", "single_label_classification"}});
}

/// timm keeps the number of classes in up to three places, and drops the stored last layer if they disagree.
Json with_timm_classes(Json config, const Names &classes, const std::string &head_name) {
  const Names stale = {"labels", "label_names", "label_descriptions", "label_offset"};
  const Json count = static_cast<u32>(classes.size());
  if (config["model_args"].contains("num_classes"))
    config = config.with({{"model_args", config["model_args"].with({{"num_classes", count}})}});
  const Json input = config["pretrained_cfg"].without(stale).with(
      {{"num_classes", count}, {"classifier", head_name}, {"custom_load", false}});
  return config.without(stale).with({{"pretrained_cfg", input},
                                     {"num_classes", count},
                                     {"label_names", Json::list_of({classes.begin(), classes.end()})}});
}

/// Gives each class of `to` the row that it has in `from`, if any, and returns the number of those.
u32 copy_known_rows(const nn::Linear &from, const Names &from_names, nn::Linear &to, const Names &to_names) {
  const std::map<std::string, u32> rows = indices_of(from_names);
  for (const auto member : {&nn::Linear::weight, &nn::Linear::bias}) {
    const std::vector<float> old_values = (from.*member).value().to_vector();
    std::vector<float> values = (to.*member).value().to_vector();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto found = rows.find(to_names[i % to_names.size()]);
      if (found != rows.end()) values[i] = old_values[i / to_names.size() * from_names.size() + found->second];
    }
    (to.*member).init((to.*member).shape(), values);
  }
  return std::ranges::count_if(to_names, [&](const std::string &name) { return rows.contains(name); });
}

}  // namespace

void ClassifierHead::load(Classifier &classifier, const ClassifierNetwork &network, const Names &wanted) {
  PRIMITIV_REQUIRE(wanted.size() != 1 && indices_of(wanted).size() == wanted.size(),
                   "Classifier: there must be at least two classes, each with a name of its own, got {} of {} names",
                   wanted.size(), indices_of(wanted).size());
  ModelFolder &source = ModelFolder::of(classifier);
  const auto name_for = [&](const std::string &key) { return network.name_for(key); };
  const auto entries = source.entries(name_for);
  const std::string &name = network.head_name;
  const auto is_in = [](const std::string &parameter, const std::string &part) {
    return parameter.starts_with(part + ".");
  };

  const bool has_stored_pooler = network.pooler != nullptr && entries.contains(network.pooler_name + ".weight");
  if (has_stored_pooler) classifier.add(network.pooler_name, *network.pooler);
  source.load(classifier, [&](const std::string &key) {
    const std::string parameter = name_for(key);
    const bool is_last =
        is_in(parameter, name) || (is_in(parameter, "classifier") && !is_in(parameter, network.pooler_name));
    return is_last ? "" : parameter;
  });
  if (network.pooler != nullptr && !has_stored_pooler) {
    *network.pooler = nn::Linear(network.features, network.features);
    classifier.add(network.pooler_name, *network.pooler);
  }

  const auto stored = entries.find(name + ".weight");
  const u32 count = stored != entries.end() && stored->second.shape.size() == 2 ? stored->second.shape[0] : 0;
  const bool is_usable = count > 1 && (network.pooler == nullptr || has_stored_pooler) &&
                         chooses_one_class(source.config, network.architecture);
  PRIMITIV_REQUIRE(is_usable || !wanted.empty(),
                   "Classifier: \"{}\" holds no last layer that chooses one of several classes, by its weights and by "
                   "the architectures and problem_type of its config.json; fine-tune it first",
                   source.path);
  const auto load_stored = [&] {
    const nn::SkipInitialization skip;
    nn::Linear old(network.features, count);
    Model holder;
    holder.add(name, old);
    source.load(holder, [&](const std::string &key) { return is_in(name_for(key), name) ? name_for(key) : ""; });
    return old;
  };
  const Names old_names = is_usable ? stored_names(source.config, count, wanted.empty()) : Names();
  const bool keeps_all =
      std::multiset(wanted.begin(), wanted.end()) == std::multiset(old_names.begin(), old_names.end());
  if (wanted.empty() || keeps_all) {
    layer = load_stored();
    classes = old_names;
    for (u32 i = classes.size(); i < count; ++i)
      classes.push_back((network.architecture.empty() ? "" : "LABEL_") + std::to_string(i));
    known_classes = count;
  } else {
    classes = wanted;
    layer.emplace(network.features, classes.size());
    if (!old_names.empty()) known_classes = copy_known_rows(load_stored(), old_names, *layer, classes);
    source.config = network.architecture.empty()
                        ? with_timm_classes(source.config, classes, name)
                        : with_transformers_classes(source.config, classes, network.architecture);
  }
  classifier.add(name, *layer);
  classifier.set_training(false);
  usual_rate = network.usual_rate;
}

std::vector<Prediction> predictions_of(const Tensor &logits) {
  const std::vector<float> values = logits.to_vector();
  PRIMITIV_REQUIRE(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
                   "predict: training diverged or the weights are damaged: there is NaN or infinity in the logits");
  std::vector<Prediction> predictions;
  for (auto first = values.begin(); first != values.end(); first += logits.shape()[0]) {
    Prediction &prediction = predictions.emplace_back();
    prediction.logits.assign(first, first + logits.shape()[0]);
    prediction.label = std::ranges::max_element(prediction.logits) - prediction.logits.begin();
    double total = 0;
    for (const float logit : prediction.logits) total += std::exp(logit - prediction.logits[prediction.label]);
    prediction.probability = static_cast<float>(1 / total);
  }
  return predictions;
}

Classifier::Classifier(const std::string &folder) : Pretrained(folder), head_(std::make_unique<ClassifierHead>()) {}
Classifier::Classifier(Classifier &&) noexcept = default;
Classifier &Classifier::operator=(Classifier &&) noexcept = default;
Classifier::~Classifier() = default;

const Names &Classifier::classes() const { return head_->classes; }
u32 Classifier::known_classes() const { return head_->known_classes; }

std::vector<u32> Classifier::own_labels(const std::vector<u32> &labels, const Names &names) const {
  std::map<std::string, u32> indices = indices_of(classes());
  const auto is_class = [&](const std::string &name) { return indices.contains(name); };
  const auto is_number = [](const std::string &name) { return name.find_first_not_of("0123456789") == name.npos; };
  if (std::ranges::none_of(names, is_class) && std::ranges::none_of(classes(), is_number)) {
    for (u32 i = 0; i < classes().size(); ++i) indices.emplace(std::to_string(i), i);
  }
  std::vector<u32> own;
  for (const u32 label : labels) {
    PRIMITIV_REQUIRE(label < names.size(), "Classifier: labels must be below {}, got {}", names.size(), label);
    PRIMITIV_REQUIRE(is_class(names[label]),
                     "Classifier: the class {} is none of the model's {}, which begin with {} and {}", names[label],
                     classes().size(), classes()[0], classes()[1]);
    own.push_back(indices.at(names[label]));
  }
  return own;
}

}  // namespace primitiv::models
