#include "primitiv/nn/pytorch.h"

#include <fmt/format.h>
#include <fmt/ostream.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include "primitiv/base/require.h"
#include "primitiv/io/divergence_guard.h"
#include "primitiv/io/lora_alpha.h"
#include "primitiv/io/model_folder.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/model/pytorch_layout.h"
#include "primitiv/tensor/arrays.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv::nn {
namespace {

namespace fs = std::filesystem;
using Layout = Parameter::Layout;
using Names = std::vector<std::string>;
using detail::ParameterState;

/// Old values that take more than this are released before the new ones are read.
constexpr std::size_t MOST_KEPT_BYTES = std::size_t{64} << 20;

/// In the order of Layout, for a file's notes.
constexpr const char *LAYOUT_NAMES[] = {"", "REVERSED", "MATRIX", "KERNEL"};

struct Target {
  Parameter *parameter;
  bool is_named_weight;
};

bool is_float(ElementType type) {
  return type == ElementType::F32 || type == ElementType::BF16 || type == ElementType::F16;
}

std::map<std::string, Target> targets_in(const char *name, const Model &model) {
  std::map<std::string, Target> targets;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::string key = fmt::to_string(fmt::join(path, "."));
    PRIMITIV_REQUIRE(parameter->valid(), "{}: each parameter needs its shape first, but {} is invalid", name, key);
    const Target target{parameter, detail::is_named_weight(path.back())};
    PRIMITIV_REQUIRE(targets.emplace(key, target).first->second.parameter == parameter,
                     "{}: two parameters have the path {}", name, key);
  }
  return targets;
}

Layout layout_of(const io::Array &entry, const Target &target) {
  return detail::pytorch_layout_of(entry.shape.size(), target.parameter->pytorch_layout(), target.is_named_weight);
}

/// Whether an entry's layout is only guessed from the word "weight", and another layout would fit its shape too.
bool is_guess(const io::Array &entry, const Target &target) {
  const Parameter &parameter = *target.parameter;
  const std::size_t axes = entry.shape.size();
  if (parameter.pytorch_layout() != Layout::UNSTATED || !target.is_named_weight || axes < 2 || axes > 5) return false;
  // A matrix may be transposed, and a kernel flipped along all but its last two dims.
  const std::uint32_t moved = parameter.shape().lower_volume(axes == 2 ? 2 : axes - 2);
  return moved > 1 && detail::fits_in_layout(entry.shape, Layout::REVERSED, parameter.shape()) &&
         detail::fits_in_layout(entry.shape, layout_of(entry, target), parameter.shape());
}

/// The type and shape of a parameter's entry.
io::Array declaration_of(const Target &target) {
  Parameter &parameter = *target.parameter;
  const Layout stated = parameter.pytorch_layout();
  const std::int8_t known = ParameterState::pytorch_axes(parameter);
  const std::size_t usual = stated == Layout::MATRIX ? 2 : stated == Layout::KERNEL ? 4 : 1;
  const std::vector<std::uint32_t> dims = parameter.shape().dims();
  io::Array entry{parameter.type(), {dims.begin(), dims.end()}, {}};
  entry.shape.resize(std::max(dims.size(), known >= 0 ? static_cast<std::size_t>(known) : usual), 1);
  if (layout_of(entry, target) != Layout::MATRIX) std::ranges::reverse(entry.shape);
  return entry;
}

/// An entry for a parameter, which has yet to be read.
struct Match {
  Parameter *parameter;
  std::string key;
  std::optional<Layout> layout;  ///< None in a checkpoint, whose axes are the dims.
  std::size_t axes;
};

bool fits(const Match &match, const io::Array &entry) {
  const Shape shape = match.parameter->shape();
  if (!match.layout) return detail::fits_as_it_is(entry.shape, shape);
  // If the entry has the wrong number of axes for its stated layout, it must not fall back to REVERSED.
  const Layout stated = match.parameter->pytorch_layout();
  const bool is_overruled = (stated == Layout::MATRIX || stated == Layout::KERNEL) && stated != *match.layout;
  if (is_overruled && shape.is_matrix() && shape[0] > 1 && shape[1] > 1) return false;
  return detail::fits_in_layout(entry.shape, *match.layout, shape);
}

Tensor value_of(io::Array entry, const Match &match) {
  const Parameter &parameter = *match.parameter;
  if (!match.layout) return io::to_tensor(entry, parameter.type(), &parameter.device());
  const Shape shape = parameter.shape();
  const ops::Type wanted = ops::type_of(parameter.value());
  // The device converts between its own types, which saves a copy on the host.
  const Tensor stored = detail::upload_elements(
      entry, match.layout == Layout::MATRIX ? Shape({shape[1], shape[0]}) : shape,
      is_float(entry.type) ? detail::storage_type("load_pytorch", entry.type) : wanted, parameter.device());
  entry = {};
  return ops::cast(detail::rearranged(stored, *match.layout, match.axes), wanted);
}

bool give_same_value(io::StateDict &state, const Match &first, const Match &second) {
  io::Array a = state.read(first.key), b = state.read(second.key);
  if (first.layout == second.layout && a == b) return true;
  return value_of(std::move(a), first).to_vector() == value_of(std::move(b), second).to_vector();
}

/// One match for each parameter. Throws if the entries of a tied one differ.
std::vector<Match> without_repeats(io::StateDict &state, const std::string &path, const std::vector<Match> &matches) {
  std::vector<Match> distinct;
  std::map<const Parameter *, const Match *> firsts;
  for (const Match &match : matches) {
    const auto [first, is_first] = firsts.emplace(match.parameter, &match);
    if (is_first) distinct.push_back(match);
    PRIMITIV_REQUIRE(is_first || give_same_value(state, *first->second, match),
                     "load_pytorch: {} and {} are one tied parameter in the model, but their values differ in {}; "
                     "untie them, or skip one with the option rename",
                     first->second->key, match.key, path);
  }
  return distinct;
}

/// Throws unless the parameter may take the entry.
void check_target(const io::StateDict &state, const Match &match) {
  ParameterState::check_not_averaged("load_pytorch", *match.parameter);
  const std::optional<float> alpha = ParameterState::lora_alpha(*match.parameter);
  if (!alpha) return;
  const std::string &file = state.file_of(match.key);
  io::naming_file("load", file, [&] {
    io::check_lora_alpha(file, match.key, state.declared().notes.at(match.key), *alpha, match.parameter->shape()[1]);
  });
}

void release_idle_memory(const Device &device) { detail::TensorInternals::runtime(device)->backend().release_idle(); }

void load_matches(io::StateDict &state, const std::string &path, std::vector<Match> matches) {
  std::size_t bytes = 0;
  for (const Match &match : matches) bytes += match.parameter->value().allocated_size();
  const bool is_large = bytes > MOST_KEPT_BYTES;
  if (is_large) {
    const std::string cause = fmt::format(
        "a parameter has no value, since load_pytorch failed to read \"{}\" after it had released the old one; load "
        "the model again",
        path);
    for (const Match &match : matches) {
      Parameter &old = *match.parameter;
      ParameterState::lost(old.device(), old.shape(), old.type(), cause).move_into(old);
    }
  }
  // The largest are loaded first, so that the smaller ones can reuse the memory of their temporary copies.
  std::ranges::stable_sort(matches, std::greater(), [](const Match &match) { return match.parameter->shape().size(); });
  std::vector<ParameterState> loaded;
  loaded.reserve(matches.size());
  for (const Match &match : matches) {
    if (is_large) release_idle_memory(match.parameter->device());
    loaded.push_back(ParameterState::fresh(value_of(state.take(match.key), match)));
  }
  for (std::size_t i = 0; i < matches.size(); ++i) {
    std::move(loaded[i]).move_into(*matches[i].parameter);
    if (matches[i].layout)
      ParameterState::pytorch_axes(*matches[i].parameter) = static_cast<std::int8_t>(matches[i].axes);
  }
}

/// Notes the entries that would fit in a wrong layout too.
class LayoutAmbiguities {
 public:
  void note(const std::string &key, const io::Array &entry, const io::ArrayNotes &notes, const Target &target) {
    const Layout layout = layout_of(entry, target);
    const Shape shape = target.parameter->shape();
    if (is_guess(entry, target) && notes.layout != LAYOUT_NAMES[static_cast<int>(layout)]) guessed_.push_back(key);
    if (layout != Layout::MATRIX || !detail::fits_in_layout(entry.shape, Layout::REVERSED, shape)) return;
    if (!detail::fits_in_layout(entry.shape, layout, shape)) return transposed_.push_back(key);
    if (shape.size() > 1) square_.push_back(key);
  }

  std::string advice() const {
    if (transposed_.empty()) return "";
    return fmt::format(
        "; {} would fit transposed, so call set_pytorch_layout(Parameter::Layout::REVERSED) on each parameter that is "
        "stored so, the square ones too",
        transposed_[0]);
  }

  void require_none() const {
    PRIMITIV_REQUIRE(guessed_.empty(),
                     "load_pytorch: the layout of {} is not stated, and the shape fits several; call "
                     "set_pytorch_layout with MATRIX for a linear layer's weight, KERNEL for a convolution's, or "
                     "REVERSED for an embedding or data",
                     fmt::to_string(fmt::join(guessed_, ", ")));
    PRIMITIV_REQUIRE(transposed_.empty() || square_.empty(), "load_pytorch: the square {} may be stored transposed{}",
                     fmt::to_string(fmt::join(square_, ", ")), advice());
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
  const std::map<std::string, Target> targets = targets_in("load_pytorch", model);
  PyTorchReport report;
  std::vector<Match> matches;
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
  io::StateDict state(path);
  for (const auto &[key, dtype] : state.declared().unknown) {
    PRIMITIV_REQUIRE(target_of(key) == nullptr, "load_pytorch: {} in {} has the unsupported dtype {}", key, path,
                     dtype);
  }
  LayoutAmbiguities ambiguities;
  for (const auto &[key, entry] : state.declared().arrays) {
    const Target *target = target_of(key);
    if (target == nullptr) continue;
    Parameter &parameter = *target->parameter;
    named.insert(&parameter);
    Match match{&parameter, key, std::nullopt, entry.shape.size()};
    if (!state.is_in_checkpoint(key)) {
      match.layout = layout_of(entry, *target);
      ambiguities.note(key, entry, state.declared().notes.at(key), *target);
    }
    if (fits(match, entry)) {
      matches.push_back(std::move(match));
    } else {
      report.misshapen.push_back(
          fmt::format("{} ([{}] does not fit {})", key, fmt::join(entry.shape, ","), parameter.shape().to_string()));
    }
  }
  for (const auto &[name, target] : targets) {
    if (!named.contains(target.parameter)) report.missing.push_back(name);
  }
  if (options.strict && !report.ok())
    PRIMITIV_FAIL("load_pytorch: {} does not match the model; {}{}", path, fmt::streamed(report), ambiguities.advice());
  ambiguities.require_none();
  const ops::Origin origin("load_pytorch");
  for (const Match &match : matches) check_target(state, match);
  load_matches(state, path, without_repeats(state, path, matches));
  return report;
}

void save_pytorch(const Model &model, const std::string &path) { save_pytorch(model, path, {}); }

void save_pytorch(const Model &model, const std::string &path,
                  const std::function<ElementType(const std::string &)> &type_of) {
  const std::map<std::string, Target> targets = targets_in("save_pytorch", model);
  const ops::Origin origin("save_pytorch");
  std::map<std::string, io::Array> entries;
  io::Notes notes;
  for (const auto &[key, target] : targets) {
    ParameterState::check("save_pytorch: " + key, *target.parameter);
    io::Array &entry = entries[key] = declaration_of(target);
    if (type_of) entry.type = type_of(key);
    PRIMITIV_REQUIRE(is_float(entry.type), "save_pytorch: the type of {} must be F32, BF16 or F16, got {}", key,
                     fmt::streamed(entry.type));
    notes[key].lora_alpha = ParameterState::lora_alpha(*target.parameter);
    if (is_guess(entry, target)) notes[key].layout = LAYOUT_NAMES[static_cast<int>(layout_of(entry, target))];
  }
  std::error_code ignored;
  const bool is_folder = path.ends_with('/') || fs::is_directory(path, ignored);
  const std::string file = is_folder ? (fs::path(path) / io::WEIGHTS_FILE).string() : path;
  io::DivergenceGuard guard(file);
  const auto fetch = [&](const std::string &key) {
    const Target &target = targets.at(key);
    const io::Array &declared = entries.at(key);
    const Tensor value =
        detail::rearranged(target.parameter->value(), layout_of(declared, target), declared.shape.size());
    io::Array entry = io::to_array(ops::cast(value, detail::storage_type("save_pytorch", declared.type)).flatten());
    entry.shape = declared.shape;
    guard.check(key, entry);
    return std::move(entry.bytes);
  };
  io::naming_file("save", file, [&] {
    const bool has_made_folder = is_folder && !fs::is_directory(path, ignored);
    if (has_made_folder) fs::create_directories(path);
    try {
      // In a model's folder a link leads to a download that other folders share, which is not the one to overwrite.
      io::stream_safetensors(file, entries, notes, is_folder ? io::Link::REPLACE : io::Link::FOLLOW, fetch);
    } catch (...) {
      if (has_made_folder) fs::remove(path, ignored);
      throw;
    }
  });
}

SkipInitialization::SkipInitialization() { ++detail::context.skipped_initializations; }
SkipInitialization::~SkipInitialization() { --detail::context.skipped_initializations; }

}  // namespace primitiv::nn
