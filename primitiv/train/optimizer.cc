// The steps of an update that come before and after an optimizer's own rule.
#include "primitiv/train/optimizer.h"

#include <algorithm>

#include "primitiv/base/require.h"
#include "primitiv/core/checking.h"
#include "primitiv/core/ops.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/io/checkpoint.h"

namespace primitiv {

namespace {

using detail::ParameterState;
using ops::Op;

constexpr const char *EPOCH = "Optimizer.epoch", *LR_SCALE = "Optimizer.lr_scale",
                     *L2_STRENGTH = "Optimizer.l2_strength", *CLIP_THRESHOLD = "Optimizer.clip_threshold";

/// Runs `change`, and puts the parameters back if it throws. Values never change in place, so this copies no data.
template <typename Change>
void all_or_nothing(const std::vector<Parameter *> &parameters, const Change &change) {
  std::vector<ParameterState> before;
  before.reserve(parameters.size());
  for (const Parameter *parameter : parameters) before.push_back(ParameterState::of(*parameter));
  try {
    change();
  } catch (...) {
    for (std::size_t i = 0; i < parameters.size(); ++i) std::move(before[i]).move_into(*parameters[i]);
    throw;
  }
}

std::vector<Device *> devices_of(const std::vector<Parameter *> &parameters) {
  std::vector<Device *> devices;
  for (const Parameter *parameter : parameters) {
    Device *device = &parameter->device();
    if (std::find(devices.begin(), devices.end(), device) == devices.end()) devices.push_back(device);
  }
  return devices;
}

Tensor on(Device &device, const Tensor &x) { return &x.device() == &device ? x : device.copy_tensor(x); }

void accumulate(Tensor &total, const Tensor &x) { total = total.valid() ? ops::add(total, on(total.device(), x)) : x; }

void clip_gradients(const std::vector<Parameter *> &parameters, float threshold) {
  const ops::Origin origin("gradient clipping");
  const std::vector<Device *> devices = devices_of(parameters);
  Tensor squares;
  for (const Device *device : devices) {
    Tensor here;
    for (const Parameter *parameter : parameters) {
      const Tensor &g = parameter->gradient();
      if (&g.device() == device) accumulate(here, ops::reduce(Op::ADD, ops::mul(g, g), 0, ops::BATCH));
    }
    accumulate(squares, here);
  }
  const Tensor norm = ops::map(Op::SQRT, squares);
  const Tensor factor = ops::select(ops::map(Op::LESS, threshold, norm), ops::div(threshold, norm), 1.0f);
  for (Device *device : devices) {
    const Tensor factor_here = on(*device, factor);
    for (Parameter *parameter : parameters) {
      Tensor &g = parameter->gradient();
      if (&g.device() == device) g = ops::mul(g, factor_here);
    }
  }
}

float not_negative(const char *setting, float k) {
  PRIMITIV_REQUIRE(k >= 0, "Optimizer: the {} must not be negative, got {}", setting, k);
  return k;
}

template <typename Number>
Number value_or(const std::unordered_map<std::string, Number> &configs, const char *key, Number absent) {
  const auto found = configs.find(key);
  return found == configs.end() ? absent : found->second;
}

}  // namespace

void Optimizer::append_parameters(std::vector<Parameter *> &list, const Model &model) {
  for (const auto &[path, parameter] : model.get_all_parameters()) list.push_back(parameter);
}

void Optimizer::register_parameters(const std::vector<Parameter *> &parameters) {
  std::vector<Parameter *> added;
  std::unordered_set<const Parameter *> seen;
  for (Parameter *parameter : parameters) {
    if (!registered_.contains(parameter) && seen.insert(parameter).second) added.push_back(parameter);
  }
  all_or_nothing(added, [&] {
    for (Parameter *parameter : added) {
      if (!parameter->frozen()) configure_parameter(*parameter);
    }
  });
  for (Parameter *parameter : added) {
    registration_order_.push_back(parameter);
    registered_.insert(parameter);
    if (parameter->frozen()) unconfigured_.insert(parameter);
  }
}

void Optimizer::reset_gradients() {
  for (Parameter *parameter : registration_order_) parameter->reset_gradient();
}

void Optimizer::decay_parameter(float /*scale*/, float strength, Parameter &parameter) {
  parameter.gradient() = ops::add(parameter.gradient(), ops::mul(strength, parameter.value()));
}

void Optimizer::record_update(const std::vector<Parameter *> &parameters) {
  const ops::Origin origin("Optimizer::update");
  const float scale =
      rate_schedule_ ? lr_scale_ * not_negative("schedule's factor", rate_schedule_(epoch_)) : lr_scale_;
  for (Parameter *parameter : parameters) {
    if (unconfigured_.contains(parameter)) configure_parameter(*parameter);
  }
  for (Parameter *parameter : parameters) {
    PRIMITIV_REQUIRE(parameter->gradient().shape() == parameter->shape(),
                     "Optimizer::update: a gradient must have its parameter's shape {}, got {}",
                     parameter->shape().to_string(), parameter->gradient().shape().to_string());
    if (l2_strength_ > 0 && !exempt_from_decay_.contains(parameter)) decay_parameter(scale, l2_strength_, *parameter);
  }
  if (clip_threshold_ > 0 && !parameters.empty()) clip_gradients(parameters, clip_threshold_);
  for (Parameter *parameter : parameters) update_parameter(scale, *parameter);
  if (!detail::is_checking()) return;
  for (const Parameter *parameter : parameters) detail::check_update(parameter->value(), parameter->gradient());
}

void Optimizer::update() {
  std::vector<Parameter *> trained = registration_order_;
  std::erase_if(trained, [](const Parameter *parameter) { return parameter->frozen(); });
  // The old values are let go before the step ends, so that the new ones can take their memory.
  all_or_nothing(trained, [&] { record_update(trained); });
  std::erase_if(unconfigured_, [](const Parameter *parameter) { return !parameter->frozen(); });
  ++epoch_;
  for (Device *device : devices_of(trained)) ops::end_step(*device);
}

void Optimizer::set_learning_rate_scaling(float scale) { lr_scale_ = not_negative("learning rate scaling", scale); }
void Optimizer::set_weight_decay(float strength) { l2_strength_ = not_negative("weight decay", strength); }
void Optimizer::set_gradient_clipping(float threshold) {
  clip_threshold_ = not_negative("clipping threshold", threshold);
}

void Optimizer::get_configs(std::unordered_map<std::string, std::uint32_t> &uint_configs,
                            std::unordered_map<std::string, float> &float_configs) const {
  uint_configs.emplace(EPOCH, epoch_);
  float_configs.insert({{LR_SCALE, lr_scale_}, {L2_STRENGTH, l2_strength_}, {CLIP_THRESHOLD, clip_threshold_}});
}

void Optimizer::set_configs(const std::unordered_map<std::string, std::uint32_t> &uint_configs,
                            const std::unordered_map<std::string, float> &float_configs) {
  epoch_ = value_or(uint_configs, EPOCH, epoch_);
  lr_scale_ = value_or(float_configs, LR_SCALE, lr_scale_);
  l2_strength_ = value_or(float_configs, L2_STRENGTH, l2_strength_);
  clip_threshold_ = value_or(float_configs, CLIP_THRESHOLD, clip_threshold_);
}

void Optimizer::save(const std::string &path) const {
  std::unordered_map<std::string, std::uint32_t> uints;
  std::unordered_map<std::string, float> floats;
  get_configs(uints, floats);
  io::naming_file("save", path, [&] {
    io::write_checkpoint(path,
                         {{io::OPTIMIZER_PART}, {}, {uints.begin(), uints.end()}, {floats.begin(), floats.end()}, {}});
  });
}

void Optimizer::load(const std::string &path) {
  const io::Checkpoint saved =
      io::naming_file("load", path, [&] { return io::read_checkpoint(path, io::OPTIMIZER_PART); });
  set_configs({saved.uint_configs.begin(), saved.uint_configs.end()},
              {saved.float_configs.begin(), saved.float_configs.end()});
}

}  // namespace primitiv
