#include "primitiv/models/trainer.h"

#include <algorithm>
#include <cmath>

#include "primitiv/base/require.h"
#include "primitiv/functions/functions.h"
#include "primitiv/models/mode_scope.h"
#include "primitiv/models/model_folder.h"
#include "primitiv/models/training_task.h"
#include "primitiv/train/optimizers.h"
#include "primitiv/train/progress_line.h"
#include "primitiv/train/run.h"
#include "primitiv/train/scalar_log.h"

namespace primitiv::models {
namespace {

using u32 = std::uint32_t;

/// A new last layer has further to go than the layers that were trained before.
constexpr float HEAD_RATE_FACTOR = 10;
/// The run's history, which has a number for each step and so also counts them.
constexpr const char *LOSSES = "loss";

optimizers::Schedule schedule_of(const TrainingOptions &options) {
  const u32 warmup = *options.warmup, rest = std::max(options.steps - std::min(warmup, options.steps), 1U);
  optimizers::Schedule decay;
  if (options.decay == Decay::COSINE) decay = optimizers::cosine_schedule(rest);
  if (options.decay == Decay::LINEAR) decay = [rest](u32 updates) { return std::max(1 - 1.f * updates / rest, 0.f); };
  return optimizers::warmup_schedule(warmup, decay);
}

}  // namespace

struct Trainer::State {
  explicit State(TrainingTask given)
      : task(std::move(given)),
        optimizer(task.options.rate, 0.9f, 0.999f, 1e-8f, task.options.weight_decay),
        run(*task.trained, optimizer) {
    const TrainingOptions &options = task.options;
    PRIMITIV_REQUIRE(!task.trained->get_trainable_parameters().empty(), "Trainer: all parameters are frozen");
    optimizer.add(*task.trained);
    if (task.head != nullptr) optimizer.add_group("head", {.learning_rate_scaling = HEAD_RATE_FACTOR}, *task.head);
    optimizer.set_gradient_clipping(task.clipping);
    optimizer.set_schedule(schedule_of(options));
    run.settings = task.settings;
    run.settings.insert({{"batch", options.batch},
                         {"accumulate", options.accumulate},
                         {"rate", options.rate},
                         {"weight decay", options.weight_decay},
                         {"decay", static_cast<int>(*options.decay)},
                         {"warm-up", *options.warmup},
                         {"seed", options.seed ? *options.seed : -1.0},
                         {"dropout", *options.dropout}});
    if (options.decay != Decay::NONE) run.settings["steps"] = options.steps;
  }

  /// The checksum of the model reads its files again, so only a run with checkpoints takes it.
  nn::Run &identified_run() {
    constexpr const char *NAME = "checksum of the model";
    if (!run.settings.contains(NAME)) run.settings[NAME] = ModelFolder::of(*task.model).fingerprint();
    return run;
  }

  /// Updates the parameters by the mean loss of the batches, and returns that.
  float learn_from(const std::vector<TrainingBatch> &batches, double weight) {
    const Graph::Scope scope(graph);
    const ModeScope mode(*task.model, *task.options.dropout);
    optimizer.reset_gradients();
    Tensor mean;
    for (const TrainingBatch &batch : batches) {
      graph.clear();
      const Node share = batch.total_loss() / static_cast<float>(weight);
      mean = mean.valid() ? mean + share.value() : share.value();
      share.backward();
    }
    optimizer.update();
    optimizer.reset_gradients();  // Now, so that they do not outlive the step.
    // Before `clear`, this waits only for the forward pass, and the next step is recorded during the backward pass.
    const float loss = mean.to_float();
    graph.clear();
    return loss;
  }

  TrainingTask task;
  optimizers::AdamW optimizer;
  nn::Run run;
  Graph graph;
};

Trainer::Trainer(LanguageModel &model, std::vector<Example> examples, const TrainingOptions &options) {
  TrainingTask task = language_task(model, model, std::move(examples), options);
  model.cast(ElementType::F32);
  state_ = std::make_unique<State>(std::move(task));
}

Trainer::Trainer(Adapter &adapter, std::vector<Example> examples, const TrainingOptions &options)
    : state_(std::make_unique<State>(language_task(adapter.base(), adapter, std::move(examples), options))) {}

Trainer::Trainer(TextClassifier &classifier, const LabelledTexts &samples, const TrainingOptions &options)
    : state_(std::make_unique<State>(text_task(classifier, samples, options))) {}

Trainer::Trainer(ImageClassifier &classifier, const data::ImageFiles &samples, const TrainingOptions &options,
                 const Augmentation &augmentation)
    : state_(std::make_unique<State>(image_task(classifier, samples, options, augmentation))) {}

Trainer::Trainer(Trainer &&) noexcept = default;
Trainer &Trainer::operator=(Trainer &&) noexcept = default;
Trainer::~Trainer() = default;

const TrainingOptions &Trainer::options() const { return state_->task.options; }
u32 Trainer::steps_done() const { return state_->run.history[LOSSES].size(); }
SkippedFiles Trainer::skipped() const { return state_->task.skipped(); }

StepResult Trainer::step() {
  PRIMITIV_REQUIRE(steps_done() < options().steps, "Trainer::step: all {} steps have been made", options().steps);
  const optimizers::AdamW &optimizer = state_->optimizer;
  StepResult result = {.rate = options().rate * optimizer.get_schedule()(optimizer.get_epoch())};
  std::vector<TrainingBatch> batches;
  double weight = 0;
  for (u32 i = 0; i < options().accumulate; ++i) {
    TrainingBatch batch = state_->task.batch(std::uint64_t{steps_done()} * options().accumulate + i);
    weight += batch.weight;
    result.items += batch.items;
    if (batch.weight > 0) batches.push_back(std::move(batch));
  }
  if (weight > 0) result.loss = state_->learn_from(batches, weight);
  PRIMITIV_REQUIRE(std::isfinite(result.loss),
                   "Trainer::step: training diverged in step {}; try a lower rate than {:g}", steps_done() + 1,
                   options().rate);
  state_->run.history[LOSSES].push_back(result.loss);
  return result;
}

void Trainer::run(const std::string &log_folder) {
  nn::ScalarLog log(log_folder, steps_done());
  nn::ProgressLine progress(options().steps, steps_done());
  while (steps_done() < options().steps) {
    const StepResult result = step();
    if (result.items > 0) log.add("loss/train", steps_done(), result.loss);
    progress.update(steps_done(), [&] { return fmt::format("loss {:.4f}", result.loss); });
  }
}

void Trainer::save_checkpoint(const std::string &path) { state_->identified_run().save(path); }
void Trainer::load_checkpoint(const std::string &path) { state_->identified_run().load(path); }

}  // namespace primitiv::models
