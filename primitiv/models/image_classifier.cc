// ImageClassifier: the preparation of images, a network and the last layer.
#include "primitiv/models/classifier_head.h"
#include "primitiv/models/image_preparation.h"
#include "primitiv/models/mode_scope.h"
#include "primitiv/nn/pytorch.h"
#include "primitiv/train/progress_line.h"

namespace primitiv::models {
namespace {

/// The pixels that `predict` puts into one batch: 32 images of the usual size.
constexpr u32 PREDICTED_PIXELS = 32 * 224 * 224, MOST_PREDICTED_IMAGES = 256, MOST_SIZE = 4096;

std::unique_ptr<ImageNetwork> make_network(const Json &config, Model &owner) {
  const nn::SkipInitialization skip;
  const bool is_timm = !config.contains("model_type");
  const Json kind = config[is_timm ? "architecture" : "model_type"];
  const std::string name = kind.text();
  if (is_timm ? name.starts_with("resnet") : name == "resnet") return make_resnet(config, owner);
  if (is_timm ? name.starts_with("vit_") : name == "vit") return make_vit(config, owner);
  kind.refuse("ResNet and ViT");
}

}  // namespace

struct ImageClassifier::State {
  std::unique_ptr<ImageNetwork> network;
  ImagePreparation preparation;
};

ImageClassifier::ImageClassifier(const std::string &folder, const std::vector<std::string> &classes, u32 size)
    : Classifier(folder) {
  PRIMITIV_REQUIRE(size <= MOST_SIZE, "ImageClassifier: the size must be at most {}, got {}", MOST_SIZE, size);
  ModelFolder &source = ModelFolder::of(*this);
  std::unique_ptr<ImageNetwork> network = make_network(source.config, *this);
  const bool is_changed = !classes.empty() || size > 0;
  if (is_changed) ImagePreparation::set_for_fine_tuning(source, size);
  const ImagePreparation preparation(source);
  ClassifierHead::of(*this).load(*this, *network, classes);
  if (is_changed) source.config = network->resize(preparation.side, source.config);
  state_ = std::make_unique<State>(State{std::move(network), preparation});
}

ImageClassifier::ImageClassifier(ImageClassifier &&) noexcept = default;
ImageClassifier &ImageClassifier::operator=(ImageClassifier &&) noexcept = default;
ImageClassifier::~ImageClassifier() = default;

u32 ImageClassifier::size() const { return state_->preparation.side; }
data::Image ImageClassifier::prepare(const data::Image &image) const { return state_->preparation(image); }

template <NodeOrTensor Var>
Var ImageClassifier::logits(const data::ImageBatch &images) {
  nn::Linear &head = *ClassifierHead::of(*this).layer;
  const Var pixels = F::input_bytes<Var>(images.shape, images.pixels, head.weight.device());
  const ImagePreparation &preparation = state_->preparation;
  return head(state_->network->pool(data::normalize(pixels, preparation.mean, preparation.deviation), training()));
}

std::vector<Prediction> ImageClassifier::predict(const std::vector<std::string> &paths, SkippedFiles *skipped) {
  if (paths.empty()) return {};
  const ModeScope evaluating(*this, false);
  // Each file's label is its index, which tells the images of a batch apart if some are skipped.
  data::ImageFiles files = {paths, std::vector<u32>(paths.size()), {}};
  std::iota(files.labels.begin(), files.labels.end(), 0);
  const u32 batch_size = std::clamp(PREDICTED_PIXELS / (size() * size()), 1U, MOST_PREDICTED_IMAGES);
  nn::Batches batches(paths.size(), batch_size);
  const auto transform = [&](const data::Image &image, data::Random &) { return prepare(image); };
  data::ImageLoader loader(std::move(files), batches, {.transform = transform, .skip_damaged = skipped != nullptr});
  nn::ProgressLine progress(paths.size(), 0, {.unit = "image"});
  std::vector<Prediction> predictions(paths.size());
  for (std::size_t done = 0; done < paths.size(); progress.update(std::min(done += batch_size, paths.size()))) {
    const data::ImageBatch batch = loader.next();
    if (batch.labels.empty()) continue;
    std::vector<Prediction> some = predictions_of(logits<Tensor>(batch));
    for (std::size_t i = 0; i < some.size(); ++i) predictions[batch.labels[i]] = std::move(some[i]);
  }
  if (skipped != nullptr) skipped->insert(loader.skipped().begin(), loader.skipped().end());
  return predictions;
}

Evaluation ImageClassifier::evaluate(const data::ImageFiles &samples, SkippedFiles *skipped) {
  const std::vector<u32> labels = own_labels(samples.labels, samples.classes);
  return {predict(samples.paths, skipped), labels, classes()};
}

bool reads_images(const std::string &folder) {
  const Json config = Json::read(path_in(folder, "config.json"));
  return !config.contains("model_type") || config["model_type"] == "vit" || config["model_type"] == "resnet";
}

template Node ImageClassifier::logits<Node>(const data::ImageBatch &);
template Tensor ImageClassifier::logits<Tensor>(const data::ImageBatch &);

}  // namespace primitiv::models
