#include "primitiv/nn/pytorch.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "primitiv/base/require.h"
#include "primitiv/core/ops.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/io/array.h"
#include "primitiv/nn/layers.h"

namespace primitiv::nn {
namespace {

using Path = std::vector<std::string>;

struct Target {
  Parameter *parameter;
  bool is_weight;  ///< Of a product or a convolution.
};

std::map<std::string, Target> targets_in(const Model &model) {
  std::map<std::string, Target> targets;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::string key = fmt::to_string(fmt::join(path, "."));
    PRIMITIV_REQUIRE(parameter->valid(), "load_pytorch: each parameter needs its shape first, but {} is invalid", key);
    const Model &holder = path.size() == 1 ? model : model.get_submodel(Path(path.begin(), path.end() - 1));
    const bool is_weight =
        path.back().find("weight") != std::string::npos && dynamic_cast<const Embedding *>(&holder) == nullptr;
    PRIMITIV_REQUIRE(targets.emplace(key, Target{parameter, is_weight}).first->second.parameter == parameter,
                     "load_pytorch: two parameters have the path {}", key);
  }
  return targets;
}

/// The entry as the parameter's value, or an invalid tensor if it does not fit.
Tensor convert(const io::Array &entry, const Target &target) {
  const bool is_matrix = target.is_weight && entry.shape.size() == 2,
             is_kernel = target.is_weight && entry.shape.size() == 4;
  const Shape shape = target.parameter->shape();
  // Row-major data is column-major data with its axes reversed.
  std::vector<std::size_t> dims(entry.shape.rbegin(), entry.shape.rend());
  if (is_matrix) std::swap(dims[0], dims[1]);
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  if (!std::ranges::equal(dims, shape.dims())) return {};

  const Tensor stored = target.parameter->device().new_tensor_by_vector(is_matrix ? Shape({shape[1], shape[0]}) : shape,
                                                                        entry.to_floats());
  if (is_matrix) return ops::swap_axes(stored, 0, 1);
  return is_kernel ? ops::flip(ops::flip(stored, 0), 1) : stored;
}

}  // namespace

std::ostream &operator<<(std::ostream &out, const PyTorchReport &report) {
  std::vector<std::string> parts;
  const auto list = [&](const char *kind, const std::vector<std::string> &names) {
    if (!names.empty()) parts.push_back(fmt::format("{}: {}", kind, fmt::join(names, ", ")));
  };
  list("missing", report.missing);
  list("unexpected", report.unexpected);
  list("misshapen", report.misshapen);
  return out << (report.ok() ? "all entries match" : fmt::to_string(fmt::join(parts, "; ")));
}

PyTorchReport load_pytorch(Model &model, const std::string &path, const PyTorchOptions &options) {
  const std::map<std::string, Target> targets = targets_in(model);
  PyTorchReport report;
  std::map<Parameter *, detail::ParameterState> loaded;
  std::set<const Parameter *> named;
  std::map<std::string, std::string> keys_by_name;
  for (const auto &[key, entry] : io::read_safetensors(path)) {
    const std::string name = options.rename ? options.rename(key) : key;
    if (name.empty()) continue;
    PRIMITIV_REQUIRE(keys_by_name.emplace(name, key).second, "load_pytorch: both {} and {} are renamed to {}",
                     keys_by_name.at(name), key, name);
    const auto found = targets.find(name);
    if (found == targets.end()) {
      if (!name.ends_with("num_batches_tracked")) report.unexpected.push_back(key);
      continue;
    }
    Parameter *parameter = found->second.parameter;
    named.insert(parameter);
    if (const Tensor value = convert(entry, found->second); value.valid()) {
      loaded[parameter] = detail::ParameterState::fresh(value);
    } else {
      report.misshapen.push_back(
          fmt::format("{} ([{}] does not fit {})", key, fmt::join(entry.shape, ","), parameter->shape().to_string()));
    }
  }
  for (const auto &[name, target] : targets) {
    if (!named.contains(target.parameter)) report.missing.push_back(name);
  }
  if (options.strict && !report.ok())
    PRIMITIV_THROW_ERROR("load_pytorch: " << path << " does not match the model; " << report);
  for (auto &[parameter, state] : loaded) std::move(state).move_into(*parameter);
  return report;
}

}  // namespace primitiv::nn
