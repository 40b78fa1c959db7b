// What llm and classify do around a models::Trainer: resuming, showing progress, stopping on a signal and saving.
#pragma once

#include <primitiv/models.h>
#include <primitiv/train/progress_line.h>
#include <primitiv/train/scalar_log.h>

#include <optional>

#include "output_folder.h"
#include "stop_request.h"

struct RunSettings {
  std::string model, save, log, device = "auto";
  primitiv::models::TrainingOptions training;
  std::optional<primitiv::Precision> precision;  // None for the faster of FP32 and BF16.
  unsigned seed = 1, checkpoint_every = 0;
  bool overwrites = false, is_deterministic = false;
};

// Makes the device the default one. Only training has mixed precision unless that is asked for.
std::unique_ptr<primitiv::Device> open_device(const RunSettings &s, bool trains);

// The folder of a model and its files, as inputs. Logits that were written there are no part of the model.
FileOptions model_files(const std::string &option, const Path &folder);

// Throws if an element is NaN or infinite. No loss has shown what the last update did, and weights may be finite yet
// overflow, so a model's output is checked before it is saved.
void require_finite(const primitiv::Tensor &logits);

class FineTuning {
 public:
  // Checks --save and --log. Make it early, so that a bad name costs no time. `inputs` are the files of data.
  FineTuning(const primitiv::Model &saved, const RunSettings &s, FileOptions inputs);

  // Continues the run whose checkpoint is in --save, if there is one, and opens the log. Call it before all else.
  void start(primitiv::models::Trainer &trainer);
  // Trains to the end or until a signal comes, calling `after_step` after each step.
  void run(const std::function<void(const primitiv::models::StepResult &)> &after_step);
  // Has `fill` write the model for --save, if that was given. An unfinished run also gets its checkpoint there.
  void save(const std::function<void(const Path &)> &fill);

  // Logs a value for the last step.
  void log(const std::string &name, double value) { log_->add(name, trainer_->steps_done(), value); }
  // Call it before printing from `after_step`.
  void clear_line() { progress_->clear(); }
  bool is_finished() const { return trainer_->steps_done() >= trainer_->options().steps; }

 private:
  void resume();
  void write_checkpoint();

  primitiv::models::Trainer *trainer_ = nullptr;
  const RunSettings &s_;
  std::optional<OutputFolder> output_;
  std::optional<StopRequest> stop_;
  std::optional<primitiv::nn::ScalarLog> log_;
  std::optional<primitiv::nn::ProgressLine> progress_;
};
