// Logging a run's losses and other numbers, for spreadsheets, TensorBoard and `primitiv report`.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "primitiv/base/api.h"

namespace primitiv::nn {

/// Writes each number both to scalars.csv and to an event file of TensorBoard, in one folder. Each is in the files as
/// soon as it is added. Of several ranks, only one may write to a folder.
class PRIMITIV_API ScalarLog {
 public:
  /// Makes the folder if need be. With an empty path this object does nothing at all. A resumed run gives the number of
  /// steps that it has done, such as `optimizer.get_epoch()`, and what was logged for later steps is dropped, since
  /// those will be repeated. With 0 the log starts anew, and an earlier scalars.csv is kept under another name. Throws
  /// if the folder cannot be written, if another log has it open, or if its scalars.csv is not a log.
  explicit ScalarLog(const std::string &folder, std::uint64_t steps_done = 0);
  ScalarLog(const ScalarLog &) = delete;
  ScalarLog &operator=(const ScalarLog &) = delete;
  ~ScalarLog();

  /// Logs a value, such as "loss/train", for the step that has just been done; the first step is 1. Throws unless the
  /// name is printable UTF-8 and begins with a letter, a digit or '_'. A full disk gives one warning and ends the log,
  /// so that it does not end the run.
  void add(const std::string &name, std::uint64_t step, double value);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace primitiv::nn
