// A parameter's tensors. Saving and loading are in checkpoint.cc.
#include "primitiv/model/parameter.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "primitiv/base/require.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/ops.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv {

namespace detail {

ParameterState ParameterState::fresh(const Tensor &value) {
  return {.value = with_result_type(ops::resident(value), {ops::type_of(value), true}),
          .gradient = ops::constant(value.device(), value.shape(), 0),
          .shape = value.shape()};
}

ParameterState ParameterState::blank(Device &device, const Shape &shape, ElementType type) {
  const Type stored = storage_type("Parameter", type);
  return {.value = with_result_type(ops::constant(device, shape, NAN, stored), {stored, true}),
          .gradient = ops::constant(device, shape, 0),
          .shape = shape,
          .awaits_load = true};
}

ParameterState ParameterState::lost(Device &device, const Shape &shape, ElementType type, const std::string &cause) {
  const Type stored = storage_type("Parameter", type);
  const plan::ValuePtr failed = plan::make_value(Value::State::FAILED, shape.size(), stored);
  failed->failure = std::make_shared<const std::string>(cause);
  return {.value = with_result_type(TensorInternals::whole(device, failed, shape), {stored, true}),
          .gradient = ops::constant(device, shape, 0),
          .shape = shape};
}

bool ParameterState::is_blank(const Parameter &p) {
  if (!p.awaits_load_ || !p.valid()) return false;
  const Value &value = *TensorInternals::value(p.value_);
  return value.state == Value::State::CONSTANT && std::isnan(value.constant);
}

void ParameterState::check(std::string_view name, const Parameter &p) {
  const Shape &shape = TensorInternals::shape(p.value());
  PRIMITIV_REQUIRE(shape == p.shape_,
                   "{}: a parameter must keep its shape {}, but was assigned a value of {}; only init and load change "
                   "the shape, which has no batch",
                   name, p.shape_.to_string(), shape.to_string());
  PRIMITIV_REQUIRE(!is_blank(p), "{}: a parameter of shape {} was made under SkipInitialization, and was never loaded",
                   name, shape.to_string());
}

void ParameterState::check_not_averaged(std::string_view name, const Parameter &p) {
  PRIMITIV_REQUIRE(!is_averaged(p),
                   "{}: a parameter holds its average while a MovingAverage::Scope lives, and cannot be changed; end "
                   "the scope first",
                   name);
}

Tensor ParameterState::unrounded_value(const Parameter &p) {
  const Tensor &value = trained_value(p);
  const auto found = p.stats_.find(MASTER_WEIGHT);
  if (!is_narrow(ops::type_of(value)) || found == p.stats_.end() || found->second.shape() != value.shape() ||
      &found->second.device() != &value.device()) {
    return ops::cast(value, Type::F32);
  }
  // Where the two disagree, the program has changed the value since the last update.
  const Tensor master = with_result_type(found->second, {Type::F32, false});
  return ops::select(ops::map(ops::Op::EQUAL, ops::cast(master, ops::type_of(value)), value), master, value);
}

void ParameterState::move_into(Parameter &parameter) &&noexcept {
  parameter.value_ = std::move(value);
  parameter.gradient_ = std::move(gradient);
  parameter.shape_ = shape;
  parameter.claims_ = std::move(claims);
  parameter.awaits_load_ = awaits_load;
  parameter.has_loaded_stats_ = has_loaded_stats;
  std::erase_if(parameter.stats_, [&](const auto &entry) { return !stats.contains(entry.first); });
  parameter.stats_.merge(stats);
  for (auto &[name, tensor] : stats) parameter.stats_.find(name)->second = std::move(tensor);
}

}  // namespace detail

namespace {

void check_init(const Parameter &parameter, const Shape &shape) {
  detail::ParameterState::check_not_averaged("Parameter::init", parameter);
  PRIMITIV_REQUIRE(!shape.has_batch(), "Parameter: the shape must have no batch, got {}", shape.to_string());
}

Tensor &writable(Parameter &parameter, const Tensor &member) {
  if (detail::context.observer != nullptr) detail::context.observer->before_change(parameter);
  return const_cast<Tensor &>(member);
}

}  // namespace

Parameter::~Parameter() {
  if (detail::context.observer != nullptr) detail::context.observer->forget(*this);
}

void Parameter::init(const Shape &shape, const std::vector<float> &value, Device *device) {
  check_init(*this, shape);
  PRIMITIV_REQUIRE(value.size() == shape.size(), "Parameter: the shape {} needs {} values, got {}", shape.to_string(),
                   shape.size(), value.size());
  const ops::Origin origin("Parameter::init");
  detail::ParameterState::fresh(ops::upload(Device::get_reference_or_default(device), shape, value.data()))
      .move_into(*this);
}

void Parameter::init(const Shape &shape, const Initializer &initializer, Device *device) {
  check_init(*this, shape);
  const ops::Origin origin("Parameter::init");
  Device &home = Device::get_reference_or_default(device);
  if (detail::context.skipped_initializations > 0) return detail::ParameterState::blank(home, shape).move_into(*this);
  Tensor value = ops::constant(home, shape, 0);
  initializer.apply(value);
  PRIMITIV_REQUIRE(value.shape() == shape, "Parameter: an initializer must keep the shape {}, got {}",
                   shape.to_string(), value.shape().to_string());
  PRIMITIV_REQUIRE(&value.device() == &home, "Parameter: an initializer must keep the tensor on its device");
  detail::ParameterState::fresh(value).move_into(*this);
}

void Parameter::check_valid() const {
  PRIMITIV_REQUIRE(valid(), "Parameter: it has no value yet; call init or load first");
}

const Tensor &Parameter::value() const {
  check_valid();
  return value_;
}

const Tensor &Parameter::gradient() const {
  check_valid();
  return gradient_;
}

const Tensor &Parameter::stats(const std::string &name) const {
  check_valid();
  const auto found = stats_.find(name);
  if (found == stats_.end()) throw std::out_of_range("Parameter::stats: there is no statistic \"" + name + '"');
  return found->second;
}

Tensor &Parameter::value() { return writable(*this, std::as_const(*this).value()); }
Tensor &Parameter::gradient() { return writable(*this, std::as_const(*this).gradient()); }
Tensor &Parameter::stats(const std::string &name) { return writable(*this, std::as_const(*this).stats(name)); }

void Parameter::reset_gradient() { gradient() = ops::constant(device(), shape_, 0); }

void Parameter::add_stats(const std::string &name, const Shape &shape) {
  PRIMITIV_REQUIRE(!has_stats(name), "Parameter::add_stats: there is already a statistic \"{}\"", name);
  const ops::Origin origin("Parameter::add_stats");
  stats_.emplace(name, ops::resident(ops::constant(device(), shape, 0)));
}

bool Parameter::has_stats(const std::string &name) const {
  check_valid();
  return stats_.contains(name);
}

}  // namespace primitiv
