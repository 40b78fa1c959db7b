// A parameter's first average is the statistic MovingAverage.value. Further ones have their decay in the name, so that
// a program finds each again after a load, in whatever order it makes them.
#include "primitiv/train/moving_average.h"

#include <algorithm>
#include <unordered_set>

#include "primitiv/base/require.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/ops/ops.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv {

struct detail::AverageIdentity {
  float decay;
  std::string own_name;  ///< Unlike that of any other live average of the same parameters.
};

namespace nn {
namespace {

using detail::ParameterState;
using Identity = std::shared_ptr<const detail::AverageIdentity>;

constexpr const char *FIRST_NAME = "MovingAverage.value";

std::string unused_name(const Model &model, float decay) {
  std::unordered_set<std::string> taken;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    for (const auto &other : ParameterState::averages(*parameter)) {
      if (const Identity live = other.lock()) taken.insert(live->own_name);
    }
  }
  std::string name = fmt::format("{}@{}", FIRST_NAME, decay);
  for (int count = 2; taken.contains(name); ++count) name = fmt::format("{}@{}#{}", FIRST_NAME, decay, count);
  return name;
}

/// The first name goes to the oldest live average that has no statistic under its own.
std::string statistic_name(Parameter &parameter, const Identity &identity) {
  auto &all = ParameterState::averages(parameter);
  std::erase_if(all, [](const auto &other) { return other.expired(); });
  if (std::ranges::none_of(all, [&](const auto &other) { return other.lock() == identity; })) all.push_back(identity);
  const auto first =
      std::ranges::find_if(all, [&](const auto &other) { return !parameter.has_stats(other.lock()->own_name); });
  return first != all.end() && first->lock() == identity ? FIRST_NAME : identity->own_name;
}

}  // namespace

MovingAverage::MovingAverage(Model &model, float decay) : model_(model) {
  PRIMITIV_REQUIRE(decay >= 0 && decay <= 1, "MovingAverage: the decay must be in [0, 1], got {}", decay);
  identity_ =
      std::make_shared<const detail::AverageIdentity>(detail::AverageIdentity{decay, unused_name(model, decay)});
  averages();
}

std::vector<MovingAverage::Averaged> MovingAverage::averages() const {
  const ops::Origin origin("MovingAverage");
  std::vector<Averaged> all;
  std::unordered_set<const Parameter *> seen;
  for (const auto &[path, parameter] : model_->get_all_parameters()) {
    if (!seen.insert(parameter).second) continue;
    const std::string name = statistic_name(*parameter, identity_);
    const bool changes = !parameter->frozen() || ParameterState::is_frozen_for_good(*parameter);
    // The average of a parameter that has yet to be loaded starts once it is.
    if ((!changes && !parameter->has_stats(name)) || ParameterState::is_blank(*parameter)) continue;
    ParameterState::check("MovingAverage", *parameter);
    if (!parameter->has_stats(name))
      ParameterState::statistics(*parameter)[name] = ParameterState::unrounded_value(*parameter);
    Tensor &average = parameter->stats(name);
    PRIMITIV_REQUIRE(average.shape() == parameter->shape(),
                     "MovingAverage: an average must have its parameter's shape {}, got {}",
                     parameter->shape().to_string(), average.shape().to_string());
    all.push_back({parameter, &average});
  }
  return all;
}

void MovingAverage::update() {
  const ops::Origin origin("MovingAverage::update");
  const float decay = identity_->decay;
  std::vector<ops::Replacement> changes;
  std::vector<Tensor> updated;
  for (const auto &[parameter, average] : averages()) {
    ParameterState::check_not_averaged("MovingAverage::update", *parameter);
    changes.push_back({*average, *average});
    updated.push_back(
        ops::add(ops::mul(decay, *average), ops::mul(1 - decay, ParameterState::unrounded_value(*parameter))));
  }
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i].after = std::move(updated[i]);
  ops::make_revocable(changes);
}

MovingAverage::Scope::Scope(MovingAverage &average) {
  const ops::Origin origin("MovingAverage");
  std::vector<Tensor> values;
  for (const auto &[parameter, value] : average.averages()) {
    averaged_.emplace_back(*parameter);
    values.push_back(detail::with_result_type(*value, {ops::type_of(parameter->value()), true}));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    Parameter &parameter = *averaged_[i];
    ParameterState::displaced_values(parameter).push_back(std::exchange(parameter.value(), std::move(values[i])));
  }
}

// Each scope takes the latest displaced value back, so the last to end restores the trained one, in any order.
MovingAverage::Scope::~Scope() {
  for (const detail::Handle<Parameter> &handle : averaged_) {
    Parameter *parameter = handle.get();
    if (parameter == nullptr || !ParameterState::is_averaged(*parameter)) continue;
    std::vector<Tensor> &displaced = ParameterState::displaced_values(*parameter);
    ParameterState::value_of(*parameter) = std::move(displaced.back());
    displaced.pop_back();
  }
}

}  // namespace nn
}  // namespace primitiv
