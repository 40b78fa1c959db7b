// How a checkpoint's pieces are named in a safetensors file.
// docs/guide/files.md defines the format, which is kept for good.
#include "primitiv/io/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <sstream>

#include "primitiv/io/msgpack.h"

namespace primitiv::io {

namespace {

// All but a parameter's value has a key that starts with a section. Readers skip sections that they do not know.
constexpr std::string_view STATS = "__stats__", BATCHED_STATS = "__batched_stats__";
constexpr std::string_view UINT_CONFIGS = "__uint_configs__", FLOAT_CONFIGS = "__float_configs__", RUN = "__run__";
/// Within this section, keys are as those of a model.
constexpr std::string_view OUTSIDE = "__outside__.";

constexpr std::size_t MAX_PATH_NAMES = 1024;

using Parameters = std::map<Path, SavedParameter>;

bool is_section(std::string_view name) { return name.starts_with("__") && name.ends_with("__"); }

std::string_view first_name(std::string_view key) { return key.substr(0, key.find('.')); }

std::string escaped(const std::string &name) {
  const bool is_text = is_json_text(name);
  std::string result;
  for (const char c : name) {
    const auto byte = static_cast<std::uint8_t>(c);
    if (c == '.' || c == '\\') result += '\\';
    result += is_text || byte < 0x80 ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return result;
}

Path path_of(std::string_view key) {
  Path path(1);
  for (std::size_t i = 0; i < key.size(); ++i) {
    const std::string_view rest = key.substr(i);
    std::uint8_t byte = 0;
    if (rest[0] == '.') {
      path.emplace_back();
      check_path_length(path.size() - 1);
    } else if (rest.size() >= 4 && rest.starts_with("\\x") &&
               std::from_chars(rest.data() + 2, rest.data() + 4, byte, 16).ptr == rest.data() + 4) {
      path.back() += static_cast<char>(byte);
      i += 3;
    } else {
      if (rest[0] == '\\' && rest.size() > 1) ++i;
      path.back() += key[i];
    }
  }
  return path;
}

std::string key_in(std::string_view section, Path path, const std::string &name) {
  path.push_back(name);
  return fmt::format("{}.{}", section, key_of(path));
}

void take_statistic(Parameters &parameters, const std::string &key, Path path, SavedTensor statistic) {
  const std::string name = std::move(path.back());
  path.pop_back();
  const auto owner = parameters.find(path);
  PRIMITIV_REQUIRE(owner != parameters.end(), "the statistic \"{}\" belongs to no parameter in it", key);
  owner->second.stats[name] = std::move(statistic);
}

const Array &one_number(const std::string &key, const Array &array) {
  PRIMITIV_REQUIRE(array.bytes.size() == info(array.type).size,
                   "the setting \"{}\" must be one number, got the shape {}", key, to_string(array.shape));
  return array;
}

/// The parts that a file with no word on its contents can serve as.
std::set<std::string> evident_parts(const Checkpoint &checkpoint) {
  std::set<std::string> parts;
  if (checkpoint.parameters.size() == 1) parts.insert(PARAMETER_PART);
  if (!checkpoint.parameters.empty()) parts.insert(MODEL_PART);
  if (!checkpoint.uint_configs.empty() || !checkpoint.float_configs.empty()) parts.insert(OPTIMIZER_PART);
  if (!checkpoint.run.empty()) parts.insert(RUN_PART);
  return parts;
}

/// The path that follows a key's section.
Path path_in_section(std::string_view key) {
  return path_of(key.substr(std::min(key.size(), first_name(key).size() + 1)));
}

/// Moves out the values and statistics whose keys start with `prefix`.
Parameters take_parameters(Safetensors &file, std::string_view prefix) {
  Parameters parameters;
  for (auto &[key, array] : file.arrays) {
    const std::optional<Path> path = key.starts_with(prefix) ? parameter_path(key.substr(prefix.size())) : std::nullopt;
    if (!path) continue;
    const bool is_new = parameters.emplace(*path, SavedParameter{std::move(array), {}, file.notes[key]}).second;
    PRIMITIV_REQUIRE(is_new, "it has the path \"{}\" twice", key);
  }
  for (auto &[key, array] : file.arrays) {
    if (!key.starts_with(prefix)) continue;
    const std::string_view rest = std::string_view(key).substr(prefix.size()), section = first_name(rest);
    if (section == STATS || section == BATCHED_STATS)
      take_statistic(parameters, key, path_in_section(rest), {std::move(array), section == BATCHED_STATS});
  }
  return parameters;
}

/// The inverse, for both of a checkpoint's sets of parameters.
Safetensors parameter_entries(Checkpoint &checkpoint) {
  Safetensors file;
  const auto add = [&](Parameters &parameters, const std::string &prefix) {
    for (auto &[names, parameter] : parameters) {
      check_path_length(names.size());
      file.arrays[prefix + key_of(names)] = std::move(parameter.value);
      file.notes[prefix + key_of(names)] = parameter.notes;
      for (auto &[name, statistic] : parameter.stats) {
        const std::string_view section = statistic.batched ? BATCHED_STATS : STATS;
        file.arrays[prefix + key_in(section, names, name)] = std::move(statistic.array);
      }
    }
  };
  add(checkpoint.parameters, "");
  add(checkpoint.outside, std::string(OUTSIDE));
  return file;
}

void add_other_entries(Checkpoint &checkpoint, std::map<std::string, Array> &arrays) {
  for (const auto &[name, number] : checkpoint.float_configs) {
    arrays[key_in(FLOAT_CONFIGS, {}, name)] = array_of<float>(ElementType::F32, {}, {number});
  }
  for (const auto &[name, number] : checkpoint.uint_configs) {
    arrays[key_in(UINT_CONFIGS, {}, name)] = array_of<std::int64_t>(ElementType::I64, {}, {number});
  }
  for (auto &[names, array] : checkpoint.run) arrays[fmt::format("{}.{}", RUN, key_of(names))] = std::move(array);
}

Checkpoint from_safetensors(Safetensors &&file) {
  Checkpoint checkpoint;
  checkpoint.parameters = take_parameters(file, "");
  checkpoint.outside = take_parameters(file, OUTSIDE);
  for (auto &[key, array] : file.arrays) {
    const std::string_view section = first_name(key);
    if (!is_section(section)) continue;
    const Path path = path_in_section(key);
    if (section == UINT_CONFIGS) {
      checkpoint.uint_configs[path.back()] = one_number(key, array).to_ids()[0];
    } else if (section == FLOAT_CONFIGS) {
      checkpoint.float_configs[path.back()] = one_number(key, array).to_floats()[0];
    } else if (section == RUN) {
      checkpoint.run[path] = std::move(array);
    }
  }
  checkpoint.is_for_pytorch = file.is_for_pytorch;
  std::istringstream words(file.contents);
  for (std::string word; words >> word;) checkpoint.parts.insert(word);
  checkpoint.is_foreign = checkpoint.parts.empty();
  if (checkpoint.is_foreign) checkpoint.parts = evident_parts(checkpoint);
  return checkpoint;
}

}  // namespace

void check_path_length(std::size_t names) {
  PRIMITIV_REQUIRE(names <= MAX_PATH_NAMES, "a path may have at most {} names, got {}", MAX_PATH_NAMES, names);
}

std::string key_of(const Path &path) {
  std::string key;
  for (const std::string &name : path) {
    if (&name != &path.front()) key += '.';
    key += escaped(name);
  }
  return is_section(first_name(key)) ? '\\' + key : key;
}

std::optional<Path> parameter_path(const std::string &key) {
  return is_section(first_name(key)) ? std::nullopt : std::optional(path_of(key));
}

Checkpoint read_checkpoint(const std::string &path, const std::string &part) {
  InputFile file(path);
  if (!is_msgpack(file) && !is_safetensors(file)) file.refuse("a safetensors file or a file of primitiv 0.4");
  Checkpoint checkpoint = is_msgpack(file) ? parse_msgpack(file) : from_safetensors(parse_safetensors(file));
  PRIMITIV_REQUIRE(
      checkpoint.parts.contains(part), "it is of the wrong kind: it holds {}, and no {}",
      checkpoint.parts.empty() ? "nothing" : fmt::format("a saved {}", fmt::join(checkpoint.parts, " and ")), part);
  return checkpoint;
}

std::map<std::string, Array> arrays_of(Checkpoint checkpoint) {
  Safetensors file = parameter_entries(checkpoint);
  add_other_entries(checkpoint, file.arrays);
  return std::move(file.arrays);
}

void write_checkpoint(const std::string &path, Checkpoint checkpoint,
                      const std::function<void(const std::string &key, const Array &)> &inspect) {
  Safetensors file = parameter_entries(checkpoint);
  if (inspect) {
    for (const auto &[key, array] : file.arrays) inspect(key, array);
  }
  add_other_entries(checkpoint, file.arrays);
  store_safetensors(path, file.arrays, fmt::format("{}", fmt::join(checkpoint.parts, " ")), file.notes);
}

}  // namespace primitiv::io
