// Putting a model in training or evaluation mode for the length of one call.
#pragma once

#include "primitiv/model/model.h"

namespace primitiv::models {

class ModeScope {
 public:
  ModeScope(Model &model, bool is_training) : model_(model), was_training_(model.training()) {
    model.set_training(is_training);
  }
  ModeScope(const ModeScope &) = delete;
  ModeScope &operator=(const ModeScope &) = delete;
  ~ModeScope() { model_.set_training(was_training_); }

 private:
  Model &model_;
  bool was_training_;
};

}  // namespace primitiv::models
