// The folder that --save names. It gets a whole new model, or else stays as it was. While a run is unfinished, it also
// holds that run's checkpoint.
#pragma once

#include <cstdint>
#include <functional>

#include "files.h"

class OutputFolder {
 public:
  static constexpr const char *CHECKPOINT_NAME = "run.checkpoint";

  // Make it before training, so that a bad name costs no time. Throws if the folder is or holds one of the inputs, if
  // it cannot be written, or if its disk lacks room for `bytes`. Without `overwrites`, it also throws if the folder is
  // a link, or is not empty and holds no checkpoint.
  OutputFolder(const Path &path, bool overwrites, const FileOptions &inputs, std::uintmax_t bytes);

  // Has `fill` write into a new folder, which then takes the place of the old one. If `fill` throws, nothing changes.
  // If the new folder cannot be put in place, it is kept, and the error says where.
  // Without `overwrites`, a folder that holds this run's checkpoint keeps all files that `fill` does not write.
  void write(const std::function<void(const Path &)> &fill) const;

  // The checkpoint that the folder holds, or an empty path.
  Path checkpoint() const;
  // Has `save` write the checkpoint, and leaves the rest of the folder alone.
  void write_checkpoint(const std::function<void(const Path &)> &save);
  // Whether a path is the folder or lies within it.
  bool contains(const Path &other) const;

 private:
  [[noreturn]] void refuse(const std::string &cause) const;
  void require_replaceable(const FileOptions &inputs) const;
  Path make_staging_folder() const;
  void replace_folder(const Path &staging) const;
  void replace_contents(const Path &staging) const;
  void update_contents(const Path &staging) const;

  std::string name_;  // As the user gave it.
  Path path_;         // With every link resolved, except the folder itself.
  bool overwrites_;
  bool holds_run_ = false;  // It has the checkpoint of this run, so the model there is this run's too.
  bool is_fixed_;           // The folder itself must stay, as a mount point must, so the new files are moved into it.
};
