#include "primitiv/models/training_task.h"

#include <filesystem>

#include "primitiv/models/balanced_batches.h"
#include "primitiv/models/classifier_head.h"

namespace primitiv::models {
namespace {

constexpr u32 MOST_BATCH = 1 << 20;

std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) { return (a + b - 1) / b; }

/// The length of a run that is given no other: so many epochs, and more if those have too few steps.
struct UsualLength {
  u32 epochs, least_steps, most_epochs;
};

/// Checks the options, and fills in the length and the schedule. They must have a batch and a decay.
TrainingOptions with_length(TrainingOptions options, std::size_t samples, const UsualLength &usual) {
  PRIMITIV_REQUIRE(samples > 0 && samples <= UINT32_MAX, "Trainer: there must be from 1 to 2^32 - 1 samples, got {}",
                   samples);
  PRIMITIV_REQUIRE(options.steps == 0 || options.epochs == 0, "Trainer: give steps or epochs, got {} and {}",
                   options.steps, options.epochs);
  PRIMITIV_REQUIRE(options.accumulate > 0 && std::uint64_t{options.batch} * options.accumulate <= MOST_BATCH,
                   "Trainer: a step must have from 1 to {} samples, got {} batches of {}", MOST_BATCH,
                   options.accumulate, options.batch);
  const std::uint64_t per_epoch = divide_up(samples, options.batch);
  if (options.steps == 0) {
    const std::uint64_t enough = divide_up(std::uint64_t{usual.least_steps} * options.accumulate, per_epoch);
    if (options.epochs == 0) options.epochs = std::clamp<std::uint64_t>(enough, usual.epochs, usual.most_epochs);
    options.steps = std::min<std::uint64_t>(divide_up(options.epochs * per_epoch, options.accumulate), UINT32_MAX);
  }
  if (!options.warmup) options.warmup = options.decay == Decay::NONE ? 0 : options.steps / 10;
  return options;
}

/// A small data set gets smaller batches and more epochs. A few steps would neither train the last layer nor bring the
/// running statistics of batch normalisation up to date.
TrainingOptions for_classifier(TrainingOptions options, const Classifier &classifier, std::size_t samples) {
  if (options.batch == 0) options.batch = samples < 64 ? 8 : samples < 640 ? 16 : 32;
  if (options.rate == 0) options.rate = ClassifierHead::of(classifier).usual_rate;
  options.decay = options.decay.value_or(Decay::COSINE);
  options.dropout = options.dropout.value_or(true);
  return with_length(options, samples, {3, 60, 30});
}

template <typename Element>
u32 checksum_of(const std::vector<Element> &elements, u32 earlier) {
  return checksum(elements.data(), elements.size() * sizeof(Element), earlier);
}

Node total_cross_entropy(const Node &logits, const std::vector<u32> &labels) {
  return F::batch::sum(F::softmax_cross_entropy(logits, labels, 0));
}

}  // namespace

TrainingTask language_task(LanguageModel &model, Model &trained, std::vector<Example> examples,
                           TrainingOptions options) {
  if (options.batch == 0) options.batch = 8;
  if (options.rate == 0) options.rate = &trained == &model ? 5e-5f : 5e-4f;
  options.decay = options.decay.value_or(Decay::NONE);
  options.dropout = options.dropout.value_or(false);
  options = with_length(options, examples.size(), {1, 100, 10});
  std::vector<u32> lengths;
  u32 sum = 0;
  for (const Example &example : examples) {
    PRIMITIV_REQUIRE(count_scored(example) > 0 && example.ids.size() - 1 <= model.context(),
                     "Trainer: an example needs a scored token and at most {} tokens, but example {} has {} of {}",
                     model.context() + 1, lengths.size(), count_scored(example), example.ids.size());
    lengths.push_back(example.ids.size() - 1);
    sum = checksum_of(std::vector<char>(example.is_scored.begin(), example.is_scored.end()),
                      checksum_of(example.ids, sum));
  }
  TrainingTask task;
  task.model = &model;
  task.trained = &trained;
  task.options = options;
  task.clipping = 1;
  task.settings = {{"checksum of the data", checksum_of(lengths, sum)}};
  task.batch = [&model, options, all = std::move(examples),
                batches = BalancedBatches(lengths, options.batch, options.seed)](std::uint64_t index) mutable {
    TrainingBatch batch;
    std::vector<Example> some;
    for (const u32 i : batches.at(index)) {
      batch.weight += count_scored(some.emplace_back(all[i]));
      batch.items += all[i].ids.size() - 1;
    }
    batch.total_loss = [&model, options, some = std::move(some)] {
      return model.total_loss<Node>(some, options.recompute);
    };
    return batch;
  };
  return task;
}

TrainingTask text_task(TextClassifier &classifier, const LabelledTexts &samples, const TrainingOptions &options) {
  PRIMITIV_REQUIRE(samples.labels.size() == samples.texts.size(), "Trainer: {} texts need as many labels, got {}",
                   samples.texts.size(), samples.labels.size());
  TrainingTask task;
  task.trained = task.model = &classifier;
  task.options = for_classifier(options, classifier, samples.texts.size());
  task.clipping = 1;
  task.head = &*ClassifierHead::of(classifier).layer;
  const std::vector<u32> labels = classifier.own_labels(samples.labels, samples.classes);
  std::vector<Ids> sequences;
  std::vector<u32> lengths;
  u32 sum = checksum_of(labels, 0);
  for (const std::string &text : samples.texts) {
    lengths.push_back(sequences.emplace_back(classifier.encode(text)).size());
    sum = checksum_of(sequences.back(), sum);
  }
  task.settings = {{"checksum of the data", sum}};
  task.batch = [&classifier, recompute = options.recompute, labels, all = std::move(sequences),
                batches = BalancedBatches(lengths, task.options.batch, options.seed)](std::uint64_t index) mutable {
    const std::vector<u32> &indices = batches.at(index);
    TrainingBatch batch = {static_cast<double>(indices.size()), 0, {}};
    std::vector<Ids> some;
    for (const u32 i : indices) batch.items += some.emplace_back(all[i]).size();
    batch.total_loss = [&classifier, recompute, some = std::move(some), own = nn::labels_at(labels, indices)] {
      return total_cross_entropy(classifier.logits<Node>(some, recompute), own);
    };
    return batch;
  };
  return task;
}

TrainingTask image_task(ImageClassifier &classifier, const data::ImageFiles &samples, const TrainingOptions &options,
                        const Augmentation &augmentation) {
  PRIMITIV_REQUIRE(augmentation.least_area > 0 && augmentation.least_area <= 1,
                   "Trainer: least_area must be in (0, 1], got {}", augmentation.least_area);
  TrainingTask task;
  task.trained = task.model = &classifier;
  task.options = for_classifier(options, classifier, samples.paths.size());
  task.options.dropout = true;  // Batch normalisation needs training mode in any case.
  // A ResNet's rate is high enough for its last layer.
  if (ClassifierHead::of(classifier).usual_rate < 1e-3f) task.head = &*ClassifierHead::of(classifier).layer;
  data::ImageFiles files = {samples.paths, classifier.own_labels(samples.labels, samples.classes),
                            classifier.classes()};
  // Only the names count, so that the data may be moved while a run is stopped.
  u32 sum = checksum_of(files.labels, 0);
  for (const std::string &path : files.paths) {
    const std::string name = std::filesystem::path(path).filename();
    sum = checksum(name.data(), name.size(), sum);
  }
  task.settings = {{"checksum of the data", sum}, {"least area", augmentation.least_area}, {"flip", augmentation.flip}};

  const auto augment = [augmentation, side = classifier.size()](const data::Image &image, data::Random &random) {
    const data::Image part = data::random_crop(image, side, side, random, augmentation.least_area);
    return augmentation.flip && random.below(2) == 1 ? data::flip(part) : part;
  };
  struct Source {
    Source(data::ImageFiles images, const TrainingOptions &settings, data::LoaderOptions preparation)
        : batches(images.paths.size(), settings.batch, settings.seed),
          loader(std::move(images), batches, std::move(preparation)) {}

    nn::Batches batches;
    data::ImageLoader loader;
  };
  const auto source =
      std::make_shared<Source>(std::move(files), task.options,
                               data::LoaderOptions{.transform = augment, .skip_damaged = augmentation.skip_damaged});
  task.batch = [&classifier, source, batch_size = task.options.batch](std::uint64_t index) {
    source->batches.set_position(index);
    data::ImageBatch images = source->loader.next();
    // A ResNet reduces so small an image to one pixel, and batch normalisation needs two.
    const bool is_lone = images.labels.size() == 1 && classifier.size() <= 32 && batch_size > 1;
    const std::size_t count = is_lone ? 0 : images.labels.size();
    PRIMITIV_REQUIRE(source->loader.skipped().size() < source->batches.samples(), "Trainer: no image could be read");
    return TrainingBatch{static_cast<double>(count), count, [&classifier, images = std::move(images)] {
                           return total_cross_entropy(classifier.logits<Node>(images), images.labels);
                         }};
  };
  task.skipped = [source] { return source->loader.skipped(); };
  return task;
}

}  // namespace primitiv::models
