#include "primitiv/nn/pytorch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/core/ops.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/core/typing.h"
#include "primitiv/io/safetensors.h"

namespace primitiv::nn {
namespace {

using Layout = Parameter::Layout;
using Names = std::vector<std::string>;

struct Target {
  Parameter *parameter;
  bool is_named_weight;
};

std::map<std::string, Target> targets_in(const Model &model) {
  std::map<std::string, Target> targets;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::string key = fmt::to_string(fmt::join(path, "."));
    PRIMITIV_REQUIRE(parameter->valid(), "load_pytorch: each parameter needs its shape first, but {} is invalid", key);
    const Target target{parameter, path.back().find("weight") != std::string::npos};
    PRIMITIV_REQUIRE(targets.emplace(key, target).first->second.parameter == parameter,
                     "load_pytorch: two parameters have the path {}", key);
  }
  return targets;
}

Layout layout_of(const io::Array &entry, const Target &target) {
  const Layout stated = target.parameter->pytorch_layout();
  const Layout possible = entry.shape.size() == 2   ? Layout::MATRIX
                          : entry.shape.size() == 4 ? Layout::KERNEL
                                                    : Layout::REVERSED;
  return stated == possible || (stated == Layout::UNSTATED && target.is_named_weight) ? possible : Layout::REVERSED;
}

bool fits(const io::Array &entry, Layout layout, const Shape &shape) {
  // Row-major data is column-major data with its axes reversed.
  std::vector<std::size_t> dims(entry.shape.rbegin(), entry.shape.rend());
  if (layout == Layout::MATRIX) std::swap(dims[0], dims[1]);
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  return std::ranges::equal(dims, shape.dims());
}

Tensor convert(const io::Array &entry, Layout layout, const Parameter &parameter) {
  const Shape shape = parameter.shape(), stored_shape = layout == Layout::MATRIX ? Shape({shape[1], shape[0]}) : shape;
  const Tensor stored =
      detail::upload_elements(entry, stored_shape, ops::type_of(parameter.value()), parameter.device());
  if (layout == Layout::MATRIX) return ops::swap_axes(stored, 0, 1);
  return layout == Layout::KERNEL ? ops::flip(ops::flip(stored, 0), 1) : stored;
}

/// Notes the entries that would fit in a wrong layout too.
class Doubts {
 public:
  void note(const std::string &key, const io::Array &entry, Layout layout, const Parameter &parameter) {
    if (layout == Layout::REVERSED || !fits(entry, Layout::REVERSED, parameter.shape())) return;
    if (!fits(entry, layout, parameter.shape())) return transposed_.push_back(key);
    if (parameter.shape().lower_volume(2) == 1) return;
    if (parameter.pytorch_layout() == Layout::UNSTATED) guessed_.push_back(key);
    if (layout == Layout::MATRIX) square_.push_back(key);
  }

  std::string advice() const {
    if (transposed_.empty()) return "";
    return fmt::format(
        "; {} would fit transposed, so call set_pytorch_layout(Parameter::Layout::REVERSED) on each parameter that is "
        "stored so, the square ones too",
        transposed_[0]);
  }

  void warn() const {
    if (!guessed_.empty()) {
      PRIMITIV_LOG(WARN,
                   "load_pytorch: the layout of {} was guessed from the word \"weight\", and the shape cannot confirm "
                   "it; state it with Parameter::set_pytorch_layout",
                   fmt::to_string(fmt::join(guessed_, ", ")));
    }
    if (!transposed_.empty() && !square_.empty()) {
      PRIMITIV_LOG(WARN, "load_pytorch: the square {} may have been loaded transposed{}",
                   fmt::to_string(fmt::join(square_, ", ")), advice());
    }
  }

 private:
  Names guessed_, square_, transposed_;
};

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
  const auto target_of = [&](const std::string &key) -> const Target * {
    const std::string name = options.rename ? options.rename(key) : key;
    if (name.empty()) return nullptr;
    PRIMITIV_REQUIRE(keys_by_name.emplace(name, key).second, "load_pytorch: both {} and {} are renamed to {}",
                     keys_by_name.at(name), key, name);
    const auto found = targets.find(name);
    if (found != targets.end()) return &found->second;
    if (!name.ends_with("num_batches_tracked")) report.unexpected.push_back(key);
    return nullptr;
  };
  const io::Safetensors file = io::read_known_arrays(path);
  for (const auto &[key, dtype] : file.unknown) {
    PRIMITIV_REQUIRE(target_of(key) == nullptr, "load_pytorch: {} in {} has the unsupported dtype {}", key, path,
                     dtype);
  }
  Doubts doubts;
  for (const auto &[key, entry] : file.arrays) {
    const Target *target = target_of(key);
    if (target == nullptr) continue;
    Parameter &parameter = *target->parameter;
    named.insert(&parameter);
    const Layout layout = layout_of(entry, *target);
    doubts.note(key, entry, layout, parameter);
    if (fits(entry, layout, parameter.shape())) {
      loaded[&parameter] = detail::ParameterState::fresh(convert(entry, layout, parameter));
    } else {
      report.misshapen.push_back(
          fmt::format("{} ([{}] does not fit {})", key, fmt::join(entry.shape, ","), parameter.shape().to_string()));
    }
  }
  for (const auto &[name, target] : targets) {
    if (!named.contains(target.parameter)) report.missing.push_back(name);
  }
  if (options.strict && !report.ok())
    PRIMITIV_THROW_ERROR("load_pytorch: " << path << " does not match the model; " << report << doubts.advice());
  doubts.warn();
  for (auto &[parameter, state] : loaded) std::move(state).move_into(*parameter);
  return report;
}

}  // namespace primitiv::nn
