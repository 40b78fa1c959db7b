// The best model of a run of char_lm so far, and the file that keeps it.
#pragma once

#include <primitiv/primitiv.h>

#include <fstream>

#include "char_lm_options.h"
#include "common/checksum.h"
#include "common/weights.h"

class BestModel {
 public:
  // Make it once the run is loaded, since its history remembers the best model. If the file no longer holds that
  // model, as after a change of --save, the search starts again.
  BestModel(primitiv::Model &model, primitiv::nn::Run &run, std::string path)
      : model_(model),
        path_(std::move(path)),
        loss_(entry(run, "best", INFINITY)),
        file_number_(entry(run, "file", 1)),
        checksum_(entry(run, "best checksum", UNKNOWN)) {
    if (!exists()) return;
    const std::string earlier = path_.empty() ? default_file(file_number_) : path_;
    if (std::filesystem::is_regular_file(earlier) && (checksum_ == UNKNOWN || checksum_ == checksum_of(earlier))) {
      path_ = earlier;
    } else {
      std::printf("the best model so far is not in %s, so only later ones count\n", printable(earlier).c_str());
      loss_ = INFINITY;
    }
  }

  // Saves the model if its held-out loss is the lowest yet. Throws if training has diverged, so that no save follows.
  void offer(double loss) {
    if (!std::isfinite(loss)) {
      throw std::runtime_error("training diverged; try a lower --rate" +
                               (exists() ? "; the best model is in " + path_ : ""));
    }
    if (loss >= loss_) return;
    require_finite(model_);
    if (path_.empty()) path_ = default_file(file_number_ = first_unused_file());
    model_.save(path_, /*with_stats=*/false);
    loss_ = loss;
    checksum_ = std::filesystem::is_regular_file(path_) ? checksum_of(path_) : UNKNOWN;
    for (const auto &[names, parameter] : model_.get_all_parameters()) values_[parameter] = parameter->value();
  }

  // Gives the model its best weights again.
  void restore() {
    if (values_.empty()) model_.load(path_);  // The best came before the checkpoint.
    for (const auto &[parameter, value] : values_) parameter->value() = value;
  }

  bool exists() const { return !std::isinf(loss_); }
  double loss() const { return loss_; }
  const std::string &path() const { return path_; }

 private:
  static constexpr double UNKNOWN = -1;  // Checkpoints of 0.6.0 and before have no checksum.

  static double &entry(primitiv::nn::Run &run, const char *name, double initial) {
    return run.history.try_emplace(name, 1, initial).first->second.at(0);
  }
  static double checksum_of(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    std::string block(1 << 16, 0);
    Checksum sum;
    while (file) sum.add(block.data(), file.read(block.data(), block.size()).gcount());
    return sum.value();
  }

  primitiv::Model &model_;
  std::string path_;
  double &loss_, &file_number_, &checksum_;
  // Another run may overwrite the file. A copy shares its memory.
  std::map<primitiv::Parameter *, primitiv::Tensor> values_;
};
