#include "primitiv/train/moving_average.h"

#include <unordered_set>

#include "primitiv/base/require.h"
#include "primitiv/core/ops.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/core/typing.h"

namespace primitiv::nn {
namespace {

using detail::ParameterState;

constexpr const char *AVERAGE = "MovingAverage.value";

}  // namespace

MovingAverage::MovingAverage(Model &model, float decay) : model_(model), decay_(decay) {
  PRIMITIV_REQUIRE(decay >= 0 && decay <= 1, "MovingAverage: the decay must be in [0, 1], got {}", decay);
  parameters();
}

std::vector<Parameter *> MovingAverage::parameters() const {
  std::vector<Parameter *> all;
  std::unordered_set<const Parameter *> seen;
  for (const auto &[path, parameter] : model_->get_all_parameters()) {
    const bool changes = !parameter->frozen() || ParameterState::is_frozen_for_good(*parameter);
    if ((parameter->has_stats(AVERAGE) || changes) && seen.insert(parameter).second) all.push_back(parameter);
  }
  const ops::Origin origin("MovingAverage");
  for (Parameter *parameter : all) {
    if (!parameter->has_stats(AVERAGE))
      ParameterState::statistics(*parameter)[AVERAGE] = ops::cast(parameter->value(), ops::Type::F32);
    PRIMITIV_REQUIRE(parameter->stats(AVERAGE).shape() == parameter->shape(),
                     "MovingAverage: an average must have its parameter's shape {}, got {}",
                     parameter->shape().to_string(), parameter->stats(AVERAGE).shape().to_string());
  }
  return all;
}

void MovingAverage::update() {
  PRIMITIV_REQUIRE(open_scopes_ == 0, "MovingAverage::update: the parameters hold their averages while a Scope lives");
  const ops::Origin origin("MovingAverage::update");
  std::vector<ops::Replacement> changes;
  std::vector<Tensor> averages;
  for (Parameter *parameter : parameters()) {
    Tensor &average = parameter->stats(AVERAGE);
    changes.push_back({average, average});
    averages.push_back(ops::add(ops::mul(decay_, average), ops::mul(1 - decay_, parameter->value())));
  }
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i].after = std::move(averages[i]);
  ops::make_revocable(changes);
}

MovingAverage::Scope::Scope(MovingAverage &average) : average_(average) {
  const ops::Origin origin("MovingAverage");
  for (Parameter *parameter : average.parameters())
    trained_.emplace_back(*parameter,
                          detail::settled(parameter->stats(AVERAGE), {ops::type_of(parameter->value()), true}));
  for (auto &[parameter, value] : trained_) std::swap(parameter->value(), value);
  ++average.open_scopes_;
}

MovingAverage::Scope::~Scope() {
  for (auto &[handle, value] : trained_) {
    if (Parameter *parameter = handle.get()) ParameterState::value_of(*parameter) = std::move(value);
  }
  --average_.open_scopes_;
}

}  // namespace primitiv::nn
