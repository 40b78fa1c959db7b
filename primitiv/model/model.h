// Named groups of parameters.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "primitiv/model/parameter.h"

namespace primitiv {

/// A named collection of parameters and submodels, to be used directly or as a base class. It owns none of its members,
/// and several models may share one. A path lists the names of the submodels, outermost first, and then the member's
/// name; a dot in a name is no separator. A member may be moved after it is added, so a model that holds its members as
/// fields can be moved too.
class PRIMITIV_API Model : public detail::HandleTarget {
 public:
  Model() = default;
  Model(Model &&) noexcept = default;
  Model &operator=(Model &&) noexcept = default;
  virtual ~Model() = default;

  /// Adds a member, which may still be invalid; doing so again changes nothing. Throws if the name is another member's,
  /// if the member is here under another name, or if a model would contain itself.
  void add(const std::string &name, Parameter &parameter);
  void add(const std::string &name, Model &model);

  /// The parameter with that name or path. Throws if there is none.
  const Parameter &get_parameter(const std::vector<std::string> &path) const { return find_parameter(path); }
  const Parameter &get_parameter(std::initializer_list<std::string> path) const { return find_parameter(path); }
  const Parameter &get_parameter(const std::string &name) const { return find_parameter({name}); }
  Parameter &get_parameter(const std::vector<std::string> &path) { return find_parameter(path); }
  Parameter &get_parameter(std::initializer_list<std::string> path) { return find_parameter(path); }
  Parameter &get_parameter(const std::string &name) { return find_parameter({name}); }
  /// The submodel with that name or path. Throws if there is none.
  const Model &get_submodel(const std::vector<std::string> &path) const { return find_submodel(path); }
  const Model &get_submodel(std::initializer_list<std::string> path) const { return find_submodel(path); }
  const Model &get_submodel(const std::string &name) const { return find_submodel({name}); }
  Model &get_submodel(const std::vector<std::string> &path) { return find_submodel(path); }
  Model &get_submodel(std::initializer_list<std::string> path) { return find_submodel(path); }
  Model &get_submodel(const std::string &name) { return find_submodel({name}); }

  /// Each parameter at any depth, under each of its paths.
  std::map<std::vector<std::string>, Parameter *> get_all_parameters() const;
  /// As `get_all_parameters`, without the frozen ones.
  std::map<std::vector<std::string>, Parameter *> get_trainable_parameters() const;

  /// Freezes or unfreezes each parameter at any depth; see `Parameter::set_frozen`.
  void set_frozen(bool frozen);
  /// Stores each parameter at any depth as F32, BF16 or F16, except running statistics, which stay F32. Throws,
  /// changing nothing, for another type, if a parameter is invalid, or within a `MovingAverage::Scope`.
  void cast(ElementType type);
  /// Puts this model and all below it in training mode, in which they start, or in evaluation mode.
  void set_training(bool training);
  /// Whether the model is in training mode, and not in evaluation mode.
  bool training() const { return in_training_mode_; }

  /// Writes a safetensors file. Throws if a parameter is invalid, was never loaded or holds NaN, if infinities would
  /// replace finite numbers of the file at `path`, or if the write fails. That file then stays whole.
  void save(const std::string &path, bool with_stats = true) const;
  /// Loads each parameter of the file as `Parameter::load` does, and warns of those that the file lacks. Throws,
  /// changing nothing, if the file is damaged, is of another kind, may be in PyTorch's layout, holds a path that is not
  /// here or entries that differ for a tied parameter, or has another shape or alpha for an `nn` layer. It also throws
  /// within a `MovingAverage::Scope`.
  void load(const std::string &path, bool with_stats = true, Device *device = nullptr);
  void load(const std::string &path, bool with_stats, Device &device) { load(path, with_stats, &device); }

 private:
  Parameter &find_parameter(const std::vector<std::string> &path) const;
  Model &find_submodel(const std::vector<std::string> &path) const;
  /// The model that would hold the last name of the path, or null.
  const Model *find_holder(const std::vector<std::string> &path) const;
  /// This model and each below it, once.
  std::vector<Model *> reachable_models();

  std::map<std::string, detail::Handle<Parameter>> named_parameters_;
  std::map<std::string, detail::Handle<Model>> named_submodels_;
  std::map<detail::Handle<Parameter>, std::string> parameter_names_;
  std::map<detail::Handle<Model>, std::string> submodel_names_;
  bool in_training_mode_ = true, is_submodel_ = false;
};

}  // namespace primitiv
