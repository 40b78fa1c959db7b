// Saving and loading of parameters and models. A load changes its target only when all else has succeeded.
#include "primitiv/model/checkpoint.h"

#include <algorithm>

#include "primitiv/base/log.h"
#include "primitiv/io/divergence_guard.h"
#include "primitiv/io/lora_alpha.h"
#include "primitiv/model/pytorch_layout.h"
#include "primitiv/tensor/arrays.h"
#include "primitiv/tensor/internals.h"

namespace primitiv {

namespace {

using detail::ParameterState;
using detail::Saved;
using Parameters = std::map<io::Path, Parameter *>;

std::string name_of_parameter(const io::Path &names) { return fmt::format("the parameter \"{}\"", io::key_of(names)); }

ElementType float_type_of(const io::Array &array) {
  return array.type == ElementType::BF16 || array.type == ElementType::F16 ? array.type : ElementType::F32;
}

/// Weights from elsewhere are often published in 16 bits and trained in 32, so they take the parameter's type.
std::optional<ElementType> imposed_type(const io::Checkpoint &checkpoint, const Parameter &parameter) {
  if (!checkpoint.is_foreign) return std::nullopt;
  return parameter.valid() ? parameter.type() : ElementType::F32;
}

bool have_same_numbers(const io::Array &a, const io::Array &b) {
  return a == b || (a.shape == b.shape && a.to_floats() == b.to_floats());
}

/// What two entries disagree on, or nothing. The second may lack the statistics.
std::string difference_between(const io::SavedParameter &a, const io::SavedParameter &b, bool with_stats) {
  if (a.value.shape != b.value.shape)
    return fmt::format("shapes {} and {}", io::to_string(a.value.shape), io::to_string(b.value.shape));
  if (!have_same_numbers(a.value, b.value)) return "values";
  const auto are_same = [](const auto &x, const auto &y) {
    return x.first == y.first && have_same_numbers(x.second.array, y.second.array);
  };
  return !with_stats || b.stats.empty() || std::ranges::equal(a.stats, b.stats, are_same) ? "" : "statistics";
}

/// A file from elsewhere may be a checkpoint that was edited in Python, or a state_dict. Throws if an entry would be
/// read differently as the latter and fits as such, unless something else in the file shows that it is the former.
void check_not_state_dict(const io::Checkpoint &checkpoint, const Parameters &parameters, bool is_model) {
  if (!checkpoint.is_foreign) return;
  const io::Path *doubtful_stated = nullptr, *doubtful_free = nullptr;
  bool is_free_confirmed = false;
  for (const auto &[names, saved] : checkpoint.parameters) {
    const Parameter &parameter = *parameters.at(names);
    const io::Sizes &sizes = saved.value.shape;
    const bool is_stated = parameter.pytorch_layout() != Parameter::Layout::UNSTATED;
    const Parameter::Layout layout =
        detail::pytorch_layout_of(sizes.size(), parameter.pytorch_layout(), detail::is_named_weight(names.back()));
    // Only a checkpoint has statistics, or escapes the dots within a name.
    const auto has_dot = [](const std::string &name) { return name.find('.') != std::string::npos; };
    if (!saved.stats.empty() || std::ranges::any_of(names, has_dot)) return;
    if (!detail::layout_matters(sizes, layout)) continue;
    if (!parameter.valid() || detail::fits_in_layout(sizes, layout, parameter.shape())) {
      if (is_stated) doubtful_stated = &names;
      if (!is_stated && is_model && checkpoint.is_for_pytorch) doubtful_free = &names;
    } else if (detail::fits_as_it_is(sizes, parameter.shape())) {
      if (is_stated) return;
      is_free_confirmed = true;
    }
  }
  const io::Path *doubtful = doubtful_stated != nullptr || is_free_confirmed ? doubtful_stated : doubtful_free;
  PRIMITIV_REQUIRE(doubtful == nullptr,
                   "its entry \"{}\" may be in PyTorch's layout, which its shape does not rule out; read a state_dict "
                   "with nn::load_pytorch, or give a file in primitiv's layout the metadata "
                   "{{\"primitiv.contents\": \"{}\"}}",
                   io::key_of(*doubtful), is_model ? io::MODEL_PART : io::PARAMETER_PART);
}

void warn_of_differences(const std::string &path, const Parameters &parameters,
                         const std::map<Parameter *, ParameterState> &loaded) {
  for (const auto &[names, parameter] : parameters) {
    const auto found = loaded.find(parameter);
    if (found == loaded.end()) {
      PRIMITIV_LOG(WARN, "Model::load: \"{}\" lacks the parameter \"{}\", which stays as it is", path,
                   io::key_of(names));
    } else if (const Shape shape = found->second.shape; parameter->valid() && parameter->shape() != shape) {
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
  state.has_loaded_stats = !saved.stats.empty();
  for (const auto &[name, statistic] : saved.stats) {
    const auto &[array, is_batched] = statistic;
    const ElementType own = type ? ElementType::F32 : float_type_of(array);
    state.stats[name] =
        ops::resident(is_batched ? io::to_batch(array, own, device) : io::to_tensor(array, own, device));
  }
  return state;
}

io::SavedParameter detail::download_parameter(const std::string &name, const Parameter &parameter, Saved what) {
  PRIMITIV_REQUIRE(parameter.valid(), "{} has no value yet", name);
  ParameterState::check(name, parameter);
  // Unlike a read, this does not throw if the last step is refused: what is left is then all the more worth saving.
  TensorInternals::runtime(parameter.device())->flush();
  const Tensor &trained = ParameterState::trained_value(parameter);
  io::SavedParameter saved = {io::to_array(what == Saved::FOR_RESUMING ? trained : parameter.value()),
                              {},
                              {.lora_alpha = ParameterState::lora_alpha(parameter)}};
  if (what == Saved::VALUE) return saved;
  for (const auto &[key, statistic] : ParameterState::of(parameter).stats) {
    saved.stats[key] = {io::to_array(statistic), statistic.shape().has_batch()};
  }
  if (what == Saved::WITH_STATISTICS && ParameterState::is_averaged(parameter))
    saved.stats[ParameterState::TRAINED_VALUE] = {io::to_array(trained)};
  return saved;
}

std::map<io::Path, io::SavedParameter> detail::download_model(const Model &model, Saved what) {
  std::map<io::Path, io::SavedParameter> saved;
  for (const auto &[names, parameter] : model.get_all_parameters())
    saved[names] = download_parameter(name_of_parameter(names), *parameter, what);
  return saved;
}

void detail::write_usable_checkpoint(const std::string &path, io::Checkpoint checkpoint) {
  io::DivergenceGuard guard(path);
  io::write_checkpoint(path, std::move(checkpoint),
                       [&](const std::string &key, const io::Array &array) { guard.check(key, array); });
}

std::vector<std::pair<Parameter *, io::SavedParameter *>> detail::match_entries(
    const std::string &path, std::map<io::Path, io::SavedParameter> &entries, const Parameters &parameters,
    bool with_stats) {
  std::vector<std::pair<Parameter *, io::SavedParameter *>> matches;
  std::map<const Parameter *, const io::Path *> first_paths;
  for (auto &[names, entry] : entries) {
    PRIMITIV_REQUIRE(parameters.contains(names), "its parameter \"{}\" is not in the model", io::key_of(names));
    Parameter &parameter = *parameters.at(names);
    ParameterState::check_not_averaged(name_of_parameter(names), parameter);
    if (const std::optional<float> alpha = ParameterState::lora_alpha(parameter); alpha && parameter.valid())
      io::check_lora_alpha(path, io::key_of(names), entry.notes, *alpha, parameter.shape()[1]);
    const auto [first_path, is_first] = first_paths.emplace(&parameter, &names);
    if (is_first) {
      matches.emplace_back(&parameter, &entry);
      continue;
    }
    io::SavedParameter &first = entries.at(*first_path->second);
    if (first.stats.empty()) first.stats.swap(entry.stats);
    const std::string difference = difference_between(first, entry, with_stats);
    PRIMITIV_REQUIRE(difference.empty(),
                     "\"{}\" and \"{}\" are one tied parameter in the model, but their {} differ in the file",
                     io::key_of(*first_path->second), io::key_of(names), difference);
  }
  return matches;
}

void Parameter::save(const std::string &path, bool with_stats) const {
  io::naming_file("save", path, [&] {
    io::Checkpoint checkpoint;
    checkpoint.parts = {io::PARAMETER_PART};
    checkpoint.parameters[{io::LONE_PARAMETER}] =
        detail::download_parameter("the parameter", *this, with_stats ? Saved::WITH_STATISTICS : Saved::VALUE);
    detail::write_usable_checkpoint(path, std::move(checkpoint));
  });
}

void Parameter::load(const std::string &path, bool with_stats, Device *device) {
  io::naming_file("load", path, [&] {
    io::Checkpoint checkpoint = io::read_checkpoint(path, io::PARAMETER_PART);
    PRIMITIV_REQUIRE(checkpoint.parameters.size() == 1, "it must hold one parameter, got {}",
                     checkpoint.parameters.size());
    const Parameters itself = {{checkpoint.parameters.begin()->first, this}};
    io::SavedParameter &entry = *detail::match_entries(path, checkpoint.parameters, itself, with_stats)[0].second;
    check_not_state_dict(checkpoint, itself, false);
    detail::upload_parameter(std::move(entry), with_stats, device, imposed_type(checkpoint, *this)).move_into(*this);
  });
}

void Model::save(const std::string &path, bool with_stats) const {
  io::naming_file("save", path, [&] {
    io::Checkpoint checkpoint;
    checkpoint.parts = {io::MODEL_PART};
    checkpoint.parameters = detail::download_model(*this, with_stats ? Saved::WITH_STATISTICS : Saved::VALUE);
    detail::write_usable_checkpoint(path, std::move(checkpoint));
  });
}

void Model::load(const std::string &path, bool with_stats, Device *device) {
  const Parameters parameters = get_all_parameters();
  std::map<Parameter *, ParameterState> loaded;
  io::naming_file("load", path, [&] {
    io::Checkpoint checkpoint = io::read_checkpoint(path, io::MODEL_PART);
    const auto matches = detail::match_entries(path, checkpoint.parameters, parameters, with_stats);
    check_not_state_dict(checkpoint, parameters, true);
    for (const auto &[parameter, entry] : matches) {
      loaded[parameter] =
          detail::upload_parameter(std::move(*entry), with_stats, device, imposed_type(checkpoint, *parameter));
    }
    for (const auto &[names, parameter] : parameters) {
      if (!loaded.contains(parameter) || !ParameterState::has_fixed_shape(*parameter) || !parameter->valid()) continue;
      const Shape shape = loaded.at(parameter).shape;
      PRIMITIV_REQUIRE(parameter->shape() == shape, "its parameter \"{}\" must have the layer's shape {}, got {}",
                       io::key_of(names), parameter->shape().to_string(), shape.to_string());
    }
  });
  warn_of_differences(path, parameters, loaded);
  for (auto &[parameter, state] : loaded) std::move(state).move_into(*parameter);
}

}  // namespace primitiv
