#include "primitiv/nn/pytorch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/core/access.h"
#include "primitiv/core/arrays.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/core/typing.h"
#include "primitiv/io/model_folder.h"

namespace primitiv::nn {
namespace {

using Layout = Parameter::Layout;
using Names = std::vector<std::string>;
using detail::ParameterState;

/// Old values that take more than this are let go before the new ones are read.
constexpr std::size_t MOST_KEPT_BYTES = std::size_t{64} << 20;

struct Recipient {
  Parameter *parameter;
  bool is_named_weight;
};

std::map<std::string, Recipient> recipients_in(const char *name, const Model &model) {
  std::map<std::string, Recipient> recipients;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::string key = fmt::to_string(fmt::join(path, "."));
    PRIMITIV_REQUIRE(parameter->valid(), "{}: each parameter needs its shape first, but {} is invalid", name, key);
    const Recipient recipient{parameter, path.back().find("weight") != std::string::npos};
    PRIMITIV_REQUIRE(recipients.emplace(key, recipient).first->second.parameter == parameter,
                     "{}: two parameters have the path {}", name, key);
  }
  return recipients;
}

Layout layout_of(const io::Array &entry, const Recipient &recipient) {
  const Layout stated = recipient.parameter->pytorch_layout();
  if (stated == Layout::KERNEL && entry.shape.size() >= 3) return stated;
  const Layout possible = entry.shape.size() == 2   ? Layout::MATRIX
                          : entry.shape.size() == 4 ? Layout::KERNEL
                                                    : Layout::REVERSED;
  return stated == possible || (stated == Layout::UNSTATED && recipient.is_named_weight) ? possible : Layout::REVERSED;
}

bool fits(const io::Array &entry, Layout layout, const Shape &shape) {
  // Row-major data is column-major data with its axes reversed.
  std::vector<std::size_t> dims(entry.shape.rbegin(), entry.shape.rend());
  if (layout == Layout::MATRIX) std::swap(dims[0], dims[1]);
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  return std::ranges::equal(dims, shape.dims());
}

/// A parameter's value as PyTorch orders its elements, and the reverse.
Tensor rearranged(Tensor x, Layout layout, std::size_t axes) {
  if (layout == Layout::MATRIX) return ops::swap_axes(x, 0, 1);
  for (std::uint32_t dim = 0; layout == Layout::KERNEL && dim + 2 < axes && dim < ops::BATCH; ++dim)
    x = ops::flip(x, dim);
  return x;
}

/// The type and shape of a parameter's entry.
io::Array declaration_of(const Recipient &recipient) {
  Parameter &parameter = *recipient.parameter;
  const Layout stated = parameter.pytorch_layout();
  const std::int8_t known = ParameterState::pytorch_axes(parameter);
  const std::size_t usual = stated == Layout::MATRIX ? 2 : stated == Layout::KERNEL ? 4 : 1;
  const std::vector<std::uint32_t> dims = parameter.shape().dims();
  io::Array entry{parameter.type(), {dims.begin(), dims.end()}, {}};
  entry.shape.resize(std::max(dims.size(), known >= 0 ? static_cast<std::size_t>(known) : usual), 1);
  if (layout_of(entry, recipient) != Layout::MATRIX) std::ranges::reverse(entry.shape);
  return entry;
}

/// An entry that fits a parameter, and has yet to be read.
struct Match {
  Parameter *parameter;
  std::string key;
  Layout layout;
  std::size_t axes;
};

Tensor read_value(io::StateDict &state, const Match &match) {
  const Parameter &parameter = *match.parameter;
  const Shape shape = parameter.shape();
  const ops::Type wanted = ops::type_of(parameter.value());
  io::Array entry = state.take(match.key);
  // The device converts between its own types, which saves a copy on the host.
  const bool is_float =
      entry.type == ElementType::F32 || entry.type == ElementType::BF16 || entry.type == ElementType::F16;
  const Tensor stored =
      detail::upload_elements(entry, match.layout == Layout::MATRIX ? Shape({shape[1], shape[0]}) : shape,
                              is_float ? detail::storage_type("load_pytorch", entry.type) : wanted, parameter.device());
  entry = {};
  return ops::cast(rearranged(stored, match.layout, match.axes), wanted);
}

void release_idle_memory(const Device &device) { detail::Access::runtime(device)->backend().release_idle(); }

void load_matches(io::StateDict &state, std::vector<Match> matches) {
  const ops::Origin origin("load_pytorch");
  std::size_t bytes = 0;
  for (const Match &match : matches) bytes += match.parameter->value().allocated_size();
  const bool is_large = bytes > MOST_KEPT_BYTES;
  if (is_large) {
    for (const Match &match : matches) {
      Parameter &old = *match.parameter;
      ParameterState::blank(old.device(), old.shape(), old.type()).move_into(old);
    }
  }
  // The largest come first, so that their passing copies lie where the rest of the model will.
  std::ranges::stable_sort(matches, std::greater(), [](const Match &match) { return match.parameter->shape().size(); });
  std::vector<ParameterState> loaded;
  loaded.reserve(matches.size());
  for (const Match &match : matches) {
    if (is_large) release_idle_memory(match.parameter->device());
    loaded.push_back(ParameterState::fresh(read_value(state, match)));
  }
  for (std::size_t i = 0; i < matches.size(); ++i) {
    std::move(loaded[i]).move_into(*matches[i].parameter);
    ParameterState::pytorch_axes(*matches[i].parameter) = static_cast<std::int8_t>(matches[i].axes);
  }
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
  const std::map<std::string, Recipient> recipients = recipients_in("load_pytorch", model);
  PyTorchReport report;
  std::vector<Match> matches;
  std::set<const Parameter *> named;
  std::map<std::string, std::string> keys_by_name;
  const auto target_of = [&](const std::string &key) -> const Recipient * {
    const std::string name = options.rename ? options.rename(key) : key;
    if (name.empty()) return nullptr;
    PRIMITIV_REQUIRE(keys_by_name.emplace(name, key).second, "load_pytorch: both {} and {} are renamed to {}",
                     keys_by_name.at(name), key, name);
    const auto found = recipients.find(name);
    if (found != recipients.end()) return &found->second;
    if (!name.ends_with("num_batches_tracked")) report.unexpected.push_back(key);
    return nullptr;
  };
  io::StateDict state(path);
  for (const auto &[key, dtype] : state.declared().unknown) {
    PRIMITIV_REQUIRE(target_of(key) == nullptr, "load_pytorch: {} in {} has the unsupported dtype {}", key, path,
                     dtype);
  }
  Doubts doubts;
  for (const auto &[key, entry] : state.declared().arrays) {
    const Recipient *recipient = target_of(key);
    if (recipient == nullptr) continue;
    Parameter &parameter = *recipient->parameter;
    named.insert(&parameter);
    const Layout layout = layout_of(entry, *recipient);
    doubts.note(key, entry, layout, parameter);
    if (fits(entry, layout, parameter.shape())) {
      matches.push_back({&parameter, key, layout, entry.shape.size()});
    } else {
      report.misshapen.push_back(
          fmt::format("{} ([{}] does not fit {})", key, fmt::join(entry.shape, ","), parameter.shape().to_string()));
    }
  }
  for (const auto &[name, recipient] : recipients) {
    if (!named.contains(recipient.parameter)) report.missing.push_back(name);
  }
  if (options.strict && !report.ok())
    PRIMITIV_THROW_ERROR("load_pytorch: " << path << " does not match the model; " << report << doubts.advice());
  doubts.warn();
  // Of a tied parameter's entries, the last counts.
  std::set<const Parameter *> seen;
  std::ranges::reverse(matches);
  std::erase_if(matches, [&](const Match &match) { return !seen.insert(match.parameter).second; });
  load_matches(state, std::move(matches));
  return report;
}

void save_pytorch(const Model &model, const std::string &path) {
  const std::map<std::string, Recipient> recipients = recipients_in("save_pytorch", model);
  const ops::Origin origin("save_pytorch");
  std::map<std::string, io::Array> entries;
  for (const auto &[key, recipient] : recipients) entries[key] = declaration_of(recipient);
  std::error_code ignored;
  const std::string file = std::filesystem::is_directory(path, ignored) ? path + "/" + io::WEIGHTS_FILE : path;
  io::naming_file("save", file, [&] {
    io::stream_safetensors(file, entries, [&](const std::string &key) {
      const Recipient &recipient = recipients.at(key);
      const io::Array &entry = entries.at(key);
      const Tensor value = rearranged(recipient.parameter->value(), layout_of(entry, recipient), entry.shape.size());
      return io::to_array(value.flatten()).bytes;
    });
  });
}

SkipInitialization::SkipInitialization() { ++ParameterState::skips_initializers; }
SkipInitialization::~SkipInitialization() { --ParameterState::skips_initializers; }

}  // namespace primitiv::nn
