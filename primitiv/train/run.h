// Stopping a training run and continuing it as if it had never stopped.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "primitiv/train/batches.h"
#include "primitiv/train/optimizer.h"
#include "primitiv/train/team.h"

namespace primitiv::nn {

/// The whole state of a training run, as one checkpoint: the model with its statistics, any other parameters that the
/// optimizer trains, the optimizer and its place in the schedule, the random state of the model's device, and the
/// position in the data. It owns none of them.
class PRIMITIV_API Run {
 public:
  /// The arguments must outlive it. With a team, all ranks save and load together: rank 0 alone writes the file, and
  /// each reads it.
  Run(Model &model, Optimizer &optimizer, Batches *batches = nullptr, Team *team = nullptr)
      : model_(model), optimizer_(optimizer), batches_(batches), team_(team != nullptr ? *team : alone_) {}

  /// Writes one file, atomically, which `Model::load` and `Optimizer::load` also take. Call it between steps.
  /// Throws on all ranks as `Model::save` does, so weights that have turned NaN leave the last good file in place.
  void save(const std::string &path);
  /// Restores a run saved on any device by any number of ranks; parameters stay on their devices. Throws, naming the
  /// difference and changing nothing, if it had another model, optimizer, number of samples or `settings`, and within a
  /// `MovingAverage::Scope`.
  void load(const std::string &path);

  /// Numbers that define the model but show in no shape, such as a count of attention heads.
  std::map<std::string, double> settings;
  /// Numbers that the program wants back, such as the loss after each epoch.
  std::map<std::string, std::vector<double>> history;

 private:
  friend class Autosave;

  /// The optimizer's parameters that are not in the model, in the order of registration.
  std::vector<Parameter *> outside_parameters();
  /// Rank 0's part of `save`.
  void write(const std::string &path, const std::vector<std::int64_t> &random);

  Team alone_;
  Model &model_;
  Optimizer &optimizer_;
  Batches *batches_;
  Team &team_;
};

/// Keeps a run in a file as it goes. While one lives, SIGINT and SIGTERM ask for a stop instead of ending the process.
/// So does SIGUSR1, unless the program handles or ignores it.
class PRIMITIV_API Autosave {
 public:
  /// Loads the run if the file exists, throwing as `Run::load` does, and otherwise saves it. With an empty path this
  /// object does nothing at all.
  Autosave(Run &run, const std::string &path, double interval_in_seconds = 60);
  Autosave(const Autosave &) = delete;
  Autosave &operator=(const Autosave &) = delete;
  ~Autosave();

  /// Call it after each step. Saves if `save_now`, if the interval has passed, or if any rank has had a signal. Returns
  /// that signal's number, on all ranks, and otherwise 0. Throws as `Run::save` does.
  [[nodiscard]] int after_step(bool save_now = false);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace primitiv::nn
