// A model's members. Saving and loading are in checkpoint.cc.
#include "primitiv/model/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "primitiv/base/require.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv {

namespace {

using detail::Handle;
using detail::ParameterState;
using Path = std::vector<std::string>;

std::string quoted(const Path &path) { return fmt::format("{{\"{}\"}}", fmt::join(path, "\", \"")); }

template <typename Member, typename Other>
void add_member(std::map<std::string, Handle<Member>> &members, std::map<Handle<Member>, std::string> &names,
                const std::map<std::string, Other> &others, const std::string &name, Member &member) {
  if (const auto known = names.find(member); known != names.end()) {
    PRIMITIV_REQUIRE(known->second == name, "Model::add: \"{}\" is already a member, named \"{}\"", name,
                     known->second);
    return;
  }
  PRIMITIV_REQUIRE(!members.contains(name) && !others.contains(name), "Model::add: the name \"{}\" is taken", name);
  members.emplace(name, member);
  names.emplace(member, name);
}

}  // namespace

void Model::add(const std::string &name, Parameter &parameter) {
  add_member(named_parameters_, parameter_names_, named_submodels_, name, parameter);
}

void Model::add(const std::string &name, Model &model) {
  // Only a submodel can lie below another model, so building a tree from its leaves takes no search.
  const std::vector<Model *> below = is_submodel_ ? model.reachable_models() : std::vector{&model};
  PRIMITIV_REQUIRE(std::find(below.begin(), below.end(), this) == below.end(),
                   "Model::add: with \"{}\" the model would contain itself", name);
  add_member(named_submodels_, submodel_names_, named_parameters_, name, model);
  model.is_submodel_ = true;
}

const Model *Model::find_holder(const Path &path) const {
  if (path.empty()) return nullptr;
  const Model *model = this;
  for (std::size_t i = 0; i + 1 < path.size(); ++i) {
    const auto found = model->named_submodels_.find(path[i]);
    if (found == model->named_submodels_.end()) return nullptr;
    model = &*found->second;
  }
  return model;
}

Parameter &Model::find_parameter(const Path &path) const {
  const Model *holder = find_holder(path);
  PRIMITIV_REQUIRE(holder != nullptr && holder->named_parameters_.contains(path.back()),
                   "Model::get_parameter: there is no parameter {}", quoted(path));
  return *holder->named_parameters_.at(path.back());
}

Model &Model::find_submodel(const Path &path) const {
  const Model *holder = find_holder(path);
  PRIMITIV_REQUIRE(holder != nullptr && holder->named_submodels_.contains(path.back()),
                   "Model::get_submodel: there is no submodel {}", quoted(path));
  return *holder->named_submodels_.at(path.back());
}

std::vector<Model *> Model::reachable_models() {
  std::vector<Model *> models = {this};
  std::unordered_set<Model *> seen = {this};
  for (std::size_t i = 0; i < models.size(); ++i) {
    for (const auto &[name, submodel] : models[i]->named_submodels_) {
      if (seen.insert(&*submodel).second) models.push_back(&*submodel);
    }
  }
  return models;
}

std::map<Path, Parameter *> Model::get_all_parameters() const {
  const auto extended = [](Path path, const std::string &name) {
    path.push_back(name);
    return path;
  };
  std::map<Path, Parameter *> all;
  std::vector<std::pair<Path, const Model *>> unvisited = {{Path(), this}};
  while (!unvisited.empty()) {
    const auto [path, model] = std::move(unvisited.back());
    unvisited.pop_back();
    for (const auto &[name, parameter] : model->named_parameters_) all.emplace(extended(path, name), &*parameter);
    for (const auto &[name, submodel] : model->named_submodels_)
      unvisited.emplace_back(extended(path, name), &*submodel);
  }
  return all;
}

std::map<Path, Parameter *> Model::get_trainable_parameters() const {
  std::map<Path, Parameter *> all = get_all_parameters();
  std::erase_if(all, [](const auto &entry) { return entry.second->frozen(); });
  return all;
}

void Model::set_frozen(bool frozen) {
  for (Model *model : reachable_models()) {
    for (const auto &[name, parameter] : model->named_parameters_) parameter->set_frozen(frozen);
  }
}

void Model::cast(ElementType type) {
  const plan::Type stored = detail::storage_type("Model::cast", type);
  PRIMITIV_REQUIRE(stored != plan::Type::U8 && stored != plan::Type::U32,
                   "Model::cast: a parameter's type must be F32, BF16 or F16, got {}", name_of(stored));
  const ops::Origin origin("Model::cast");
  std::map<Parameter *, Tensor> values;
  for (const auto &[path, parameter] : get_all_parameters()) {
    if (parameter->type() == type || ParameterState::is_frozen_for_good(*parameter)) continue;
    if (values.contains(parameter)) continue;
    ParameterState::check_not_averaged("Model::cast", *parameter);
    const bool has_master = parameter->has_stats(ParameterState::MASTER_WEIGHT);
    const Tensor value = detail::with_result_type(
        has_master ? ParameterState::unrounded_value(*parameter) : parameter->value(), {stored, true});
    values[parameter] = detail::TensorInternals::has_storage(value) ? ops::resident(value) : value;
  }
  for (auto &[parameter, value] : values) {
    parameter->value() = std::move(value);
    if (type == ElementType::F32) ParameterState::statistics(*parameter).erase(ParameterState::MASTER_WEIGHT);
  }
}

void Model::set_training(bool training) {
  for (Model *model : reachable_models()) model->in_training_mode_ = training;
}

}  // namespace primitiv
