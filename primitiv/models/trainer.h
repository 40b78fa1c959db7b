// The loop that fine-tunes a published model, with its checkpoints.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "primitiv/models/adapter.h"
#include "primitiv/models/classifiers.h"

namespace primitiv::models {

/// How the learning rate changes after the warm-up.
enum class Decay {
  NONE,    ///< It stays at its peak.
  LINEAR,  ///< It falls in a straight line to 0 at the end.
  COSINE,  ///< It falls along half a cosine to 0 at the end.
};

/// The settings of a Trainer. One that is left at 0 or empty is chosen for the model and the size of the data, as
/// docs/guide/finetuning.md lists.
struct TrainingOptions {
  std::uint32_t steps = 0;                   ///< The number of updates. Give this or `epochs`.
  std::uint32_t epochs = 0;                  ///< The number of passes over the data.
  std::uint32_t batch = 0;                   ///< The most samples that are computed at once.
  std::uint32_t accumulate = 1;              ///< The batches whose gradients make one update.
  float rate = 0;                            ///< The peak learning rate of AdamW.
  float weight_decay = 0.01f;                ///< AdamW's, on all parameters.
  std::optional<Decay> decay = {};           ///< The schedule of the rate.
  std::optional<std::uint32_t> warmup = {};  ///< The steps in which the rate rises to its peak.
  std::optional<std::uint32_t> seed = 1;     ///< Of the order of the samples. Without one they keep their order.
  /// Whether a model of text has the dropout of its configuration. By default only classifiers have.
  std::optional<bool> dropout = {};
  bool recompute = false;  ///< Whether a model of text saves memory by evaluating each layer twice.
};

/// How the images are varied while a classifier is trained.
struct Augmentation {
  float least_area = 0.7f;    ///< The least share of an image that a random crop keeps.
  bool flip = true;           ///< Whether half of the images are mirrored.
  bool skip_damaged = false;  ///< Whether a file that cannot be read is left out, and is no error.
};

/// What one step did.
struct StepResult {
  float loss = 0;  ///< The mean over its samples or scored tokens, before the update.
  float rate = 0;  ///< Its learning rate.
  std::size_t items =
      0;  ///< The tokens or images that it read. If all images were skipped, it is 0 and so is the loss.
};

/// Trains the parameters of a model that are not frozen, in the precision of their device. Sequences are packed end to
/// end without padding, and shuffled batches are chosen to have similar numbers of tokens. The model must outlive the
/// trainer, and not be moved. Each constructor throws on an empty data set or a setting out of range.
class PRIMITIV_MODELS_API Trainer {
 public:
  /// Trains a whole language model, whose parameters become F32.
  Trainer(LanguageModel &model, std::vector<Example> examples, const TrainingOptions &options = {});
  /// Trains an adapter.
  Trainer(Adapter &adapter, std::vector<Example> examples, const TrainingOptions &options = {});
  /// Trains a classifier. Also throws as `Classifier::own_labels` does.
  Trainer(TextClassifier &classifier, const LabelledTexts &samples, const TrainingOptions &options = {});
  Trainer(ImageClassifier &classifier, const data::ImageFiles &samples, const TrainingOptions &options = {},
          const Augmentation &augmentation = {});
  Trainer(Trainer &&) noexcept;
  Trainer &operator=(Trainer &&) noexcept;
  ~Trainer();

  /// The settings, with all that was left open filled in. `steps` is the length of the whole run.
  const TrainingOptions &options() const;
  /// The number of steps that have been made.
  std::uint32_t steps_done() const;
  /// The images that have been left out.
  SkippedFiles skipped() const;

  /// Makes the next step. Throws if all have been made, or if the loss is not finite.
  StepResult step();
  /// Makes the remaining steps under an `nn::ProgressLine`. With a folder, the losses go to an `nn::ScalarLog` there.
  void run(const std::string &log_folder = "");

  /// Writes the state of the run as `nn::Run::save` does. Of an adapter's base model it holds only a checksum.
  void save_checkpoint(const std::string &path);
  /// Continues a saved run as if it had never stopped. Throws, naming the difference and changing nothing, if that had
  /// another model, other data or other settings. Without a decay of the rate, `steps` may differ.
  void load_checkpoint(const std::string &path);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace primitiv::models
