// An exponential moving average of weights.
#pragma once

#include <memory>
#include <vector>

#include "primitiv/model/model.h"

namespace primitiv::nn {

/// An exponential moving average of a model's weights. Each average is a statistic of its parameter, so the model and a
/// Run save it. Frozen parameters have none, but running statistics do. Several MovingAverages of one model keep
/// averages of their own, and a copy shares them.
class PRIMITIV_API MovingAverage {
 public:
  /// While it lives, the parameters have their averages as their values. Updating, loading, casting or merging them
  /// then throws. `Model::save` and `save_pytorch` write the averages, and a Run saves the trained values.
  class PRIMITIV_API Scope {
   public:
    /// Puts the averages in place, until the destructor restores the trained values.
    explicit Scope(MovingAverage &average);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

   private:
    std::vector<detail::Handle<Parameter>> averaged_;
  };

  /// Missing averages start as the values. Throws unless 0 <= decay <= 1 and all parameters are valid.
  MovingAverage(Model &model, float decay);

  /// average = decay average + (1 - decay) value. Call it after the optimizer's `update`. Throws within a Scope.
  void update();

 private:
  struct Averaged {
    Parameter *parameter;
    Tensor *average;
  };
  /// Each parameter once. Missing averages are made.
  std::vector<Averaged> averages() const;

  detail::Handle<Model> model_;
  std::shared_ptr<const detail::AverageIdentity> identity_;
};

}  // namespace primitiv::nn
