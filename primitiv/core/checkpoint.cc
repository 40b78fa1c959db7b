// Saving and loading of parameters and models. A load changes its target only when all else has succeeded.
#include "primitiv/core/checkpoint.h"

#include "primitiv/base/log.h"
#include "primitiv/core/access.h"
#include "primitiv/core/arrays.h"

namespace primitiv {

namespace {

using detail::ParameterState;
using Parameters = std::map<io::Path, Parameter *>;

io::SavedParameter download(const Parameter &parameter, bool with_stats) {
  // Unlike a read, this does not throw if the last step is refused: what is left is then all the more worth saving.
  detail::Access::runtime(parameter.device())->flush();
  io::SavedParameter saved = {io::to_array(parameter.value()), {}};
  if (!with_stats) return saved;
  for (const auto &[name, statistic] : ParameterState::of(parameter).stats) {
    saved.stats[name] = {io::to_array(statistic), statistic.shape().has_batch()};
  }
  return saved;
}

ElementType float_type_of(const io::Array &array) {
  return array.type == ElementType::BF16 || array.type == ElementType::F16 ? array.type : ElementType::F32;
}

/// Weights from elsewhere are often published in 16 bits and trained in 32, so they take the parameter's type.
std::optional<ElementType> imposed_type(const io::Checkpoint &checkpoint, const Parameter &parameter) {
  if (!checkpoint.is_foreign) return std::nullopt;
  return parameter.valid() ? parameter.type() : ElementType::F32;
}

void warn_of_differences(const std::string &path, const Parameters &parameters,
                         const std::map<io::Path, ParameterState> &loaded) {
  for (const auto &[names, parameter] : parameters) {
    const auto found = loaded.find(names);
    if (found == loaded.end()) {
      PRIMITIV_LOG(WARN, "Model::load: \"{}\" lacks the parameter \"{}\", which stays as it is", path,
                   io::key_of(names));
    } else if (const Shape shape = found->second.value.shape(); parameter->valid() && parameter->shape() != shape) {
      PRIMITIV_LOG(WARN, "Model::load: \"{}\" changes the shape of \"{}\" from {} to {}", path, io::key_of(names),
                   parameter->shape().to_string(), shape.to_string());
    }
  }
}

}  // namespace

ParameterState detail::upload_parameter(io::SavedParameter saved, bool with_stats, Device *device,
                                        std::optional<ElementType> type) {
  const ops::Origin origin("load");
  if (!with_stats) saved.stats.clear();
  ParameterState state =
      ParameterState::fresh(io::to_tensor(saved.value, type.value_or(float_type_of(saved.value)), device));
  for (const auto &[name, statistic] : saved.stats) {
    const auto &[array, is_batched] = statistic;
    const ElementType own = type ? ElementType::F32 : float_type_of(array);
    state.stats[name] =
        ops::resident(is_batched ? io::to_batch(array, own, device) : io::to_tensor(array, own, device));
  }
  return state;
}

std::map<io::Path, io::SavedParameter> detail::download_model(const Model &model, bool with_stats) {
  std::map<io::Path, io::SavedParameter> saved;
  for (const auto &[names, parameter] : model.get_all_parameters()) {
    PRIMITIV_REQUIRE(parameter->valid(), "the parameter \"{}\" has no value yet", io::key_of(names));
    saved[names] = download(*parameter, with_stats);
  }
  return saved;
}

void Parameter::save(const std::string &path, bool with_stats) const {
  io::naming_file("save", path, [&] {
    io::Checkpoint checkpoint;
    checkpoint.parts = {io::PARAMETER_PART};
    checkpoint.parameters[{io::LONE_PARAMETER}] = download(*this, with_stats);
    io::write_checkpoint(path, std::move(checkpoint));
  });
}

void Parameter::load(const std::string &path, bool with_stats, Device *device) {
  io::naming_file("load", path, [&] {
    io::Checkpoint checkpoint = io::read_checkpoint(path, io::PARAMETER_PART);
    PRIMITIV_REQUIRE(checkpoint.parameters.size() == 1, "it must hold one parameter, got {}",
                     checkpoint.parameters.size());
    detail::upload_parameter(std::move(checkpoint.parameters.begin()->second), with_stats, device,
                             imposed_type(checkpoint, *this))
        .move_into(*this);
  });
}

void Model::save(const std::string &path, bool with_stats) const {
  io::naming_file("save", path, [&] {
    io::Checkpoint checkpoint;
    checkpoint.parts = {io::MODEL_PART};
    checkpoint.parameters = detail::download_model(*this, with_stats);
    io::write_checkpoint(path, std::move(checkpoint));
  });
}

void Model::load(const std::string &path, bool with_stats, Device *device) {
  const Parameters parameters = get_all_parameters();
  std::map<io::Path, ParameterState> loaded;
  io::naming_file("load", path, [&] {
    io::Checkpoint checkpoint = io::read_checkpoint(path, io::MODEL_PART);
    for (const auto &[names, saved] : checkpoint.parameters) {
      PRIMITIV_REQUIRE(parameters.contains(names), "its parameter \"{}\" is not in the model", io::key_of(names));
    }
    for (auto &[names, saved] : checkpoint.parameters) {
      const Parameter &parameter = *parameters.at(names);
      loaded[names] =
          detail::upload_parameter(std::move(saved), with_stats, device, imposed_type(checkpoint, parameter));
      const Shape shape = loaded[names].value.shape();
      PRIMITIV_REQUIRE(!ParameterState::has_fixed_shape(parameter) || !parameter.valid() || parameter.shape() == shape,
                       "its parameter \"{}\" must have the layer's shape {}, got {}", io::key_of(names),
                       parameter.shape().to_string(), shape.to_string());
    }
  });
  warn_of_differences(path, parameters, loaded);
  for (auto &[names, state] : loaded) std::move(state).move_into(*parameters.at(names));
}

}  // namespace primitiv
