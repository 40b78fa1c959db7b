#include "fine_tuning.h"

#include <chrono>

#include "terminal.h"

using namespace primitiv;

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::minutes CHECKPOINT_INTERVAL(10);

// The size of its weights in float32.
std::uintmax_t bytes_of(const Model &model) {
  std::uintmax_t bytes = 0;
  for (const auto &[path, parameter] : model.get_all_parameters()) bytes += sizeof(float) * parameter->shape().size();
  return bytes;
}

// Products of 16 bits are faster on tensor cores, and only a device with those keeps TF32.
bool has_tensor_cores(Device &device) {
  device.set_precision(Precision::TF32);
  return device.precision() == Precision::TF32;
}

}  // namespace

std::unique_ptr<Device> open_device(const RunSettings &s, bool trains) {
  std::unique_ptr<Device> device = make_device(s.device);
  device->set_seed(s.seed);
  device->set_deterministic(s.is_deterministic);
  device->set_precision(s.precision.value_or(trains && has_tensor_cores(*device) ? Precision::BF16 : Precision::FP32));
  Device::set_default(*device);
  return device;
}

FileOptions model_files(const std::string &option, const Path &folder) {
  if (folder.empty()) return {};
  FileOptions files = files_in({option, folder});
  std::erase_if(files, [](const FileOption &file) { return file.path.extension() == ".npy"; });
  files.insert(files.begin(), {option, folder});
  return files;
}

void require_finite(const Tensor &logits) {
  if (!std::ranges::all_of(logits.to_vector(), [](float logit) { return std::isfinite(logit); }))
    throw std::runtime_error("training diverged or the weights are damaged: there is NaN or infinity in the logits");
}

FineTuning::FineTuning(const Model &saved, const RunSettings &s, FileOptions inputs) : s_(s) {
  if (s.save.empty()) return;
  const FileOptions files = model_files("--model", s.model);
  inputs.insert(inputs.begin(), files.begin(), files.end());
  output_.emplace(s.save, s.overwrites, inputs, bytes_of(saved));
  if (!s.log.empty() && output_->contains(s.log))
    throw std::runtime_error("--log " + s.log + " must lie outside --save " + s.save + ", which is replaced whole");
}

void FineTuning::start(models::Trainer &trainer) {
  trainer_ = &trainer;
  if (output_) {
    resume();
    stop_.emplace();
  }
  log_.emplace(s_.log, trainer.steps_done());
}

void FineTuning::resume() {
  if (output_->checkpoint().empty()) return;
  try {
    trainer_->load_checkpoint(output_->checkpoint());
    std::printf("resuming after step %u\n", trainer_->steps_done());
  } catch (const Error &error) {
    if (!s_.overwrites) throw std::runtime_error(error.what() + std::string("; give --overwrite to start anew"));
    std::fprintf(stderr, "starting anew: %s\n", error.what());
  }
}

void FineTuning::run(const std::function<void(const models::StepResult &)> &after_step) {
  const Device &device = Device::get_default();
  std::printf("device: %s%s\n", device.description().c_str(),
              device.precision() == Precision::BF16 ? ", in mixed precision" : "");
  progress_.emplace(trainer_->options().steps, trainer_->steps_done());
  Clock::time_point last_checkpoint = Clock::now();
  while (!is_finished() && !StopRequest::has_come()) {
    const models::StepResult step = trainer_->step();
    if (step.items > 0) log("loss/train", step.loss);
    log("rate", step.rate);
    after_step(step);
    progress_->update(trainer_->steps_done(), [&] { return "loss " + std::to_string(step.loss); });
    const bool is_due = s_.checkpoint_every > 0 ? trainer_->steps_done() % s_.checkpoint_every == 0
                                                : Clock::now() - last_checkpoint >= CHECKPOINT_INTERVAL;
    if (!is_due || !output_ || is_finished()) continue;
    write_checkpoint();
    last_checkpoint = Clock::now();
  }
  progress_.reset();
  if (!is_finished()) std::printf("stopped after step %u of %u\n", trainer_->steps_done(), trainer_->options().steps);
}

// A checkpoint that cannot be written is no reason to lose the run.
void FineTuning::write_checkpoint() {
  try {
    output_->write_checkpoint([&](const Path &file) { trainer_->save_checkpoint(file); });
  } catch (const std::exception &error) {
    clear_line();
    std::fprintf(stderr, "going on without a new checkpoint: %s\n", printable(error.what()).c_str());
  }
}

void FineTuning::save(const std::function<void(const Path &)> &fill) {
  if (!output_) return;
  output_->write([&](const Path &folder) {
    if (!is_finished()) trainer_->save_checkpoint(folder / OutputFolder::CHECKPOINT_NAME);
    fill(folder);
  });
  std::printf("saved in %s%s\n", printable(s_.save).c_str(), is_finished() ? "" : "; the same command resumes the run");
  stop_.reset();
}
