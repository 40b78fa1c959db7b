// An exponential moving average of weights.
#pragma once

#include <utility>
#include <vector>

#include "primitiv/core/model.h"

namespace primitiv::nn {

/// Each average is a statistic of its parameter, so the model and a run save it. Frozen parameters have none, but
/// running statistics do.
class MovingAverage {
 public:
  /// While it lives, the parameters have their averages as their values.
  class Scope {
   public:
    explicit Scope(MovingAverage &average);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

   private:
    MovingAverage &average_;
    std::vector<std::pair<detail::Handle<Parameter>, Tensor>> trained_;
  };

  /// Missing averages start as the values. Throws unless 0 <= decay <= 1 and all parameters are valid.
  MovingAverage(Model &model, float decay);

  /// average = decay average + (1 - decay) value. Call it after the optimizer's `update`. Throws within a Scope.
  void update();

 private:
  /// Each once, and with an average.
  std::vector<Parameter *> parameters() const;

  detail::Handle<Model> model_;
  float decay_;
  int open_scopes_ = 0;
};

}  // namespace primitiv::nn
