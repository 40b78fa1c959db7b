#include "primitiv/models/model_folder.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>

#include "primitiv/functions/functions.h"
#include "primitiv/io/model_folder.h"
#include "primitiv/nn/pytorch.h"

namespace primitiv::models {
namespace {

namespace F = functions;
namespace fs = std::filesystem;

constexpr std::size_t MOST_FILE_BYTES = std::size_t{256} << 20;

/// What transformers reads beside config.json and the weights.
constexpr const char *COMPANION_FILES[] = {
    "added_tokens.json", "chat_template.jinja",      "chat_template.json",      "generation_config.json",
    "merges.txt",        "preprocessor_config.json", "sentencepiece.bpe.model", "special_tokens_map.json",
    "tokenizer.json",    "tokenizer.model",          "tokenizer_config.json",   "vocab.json",
    "vocab.txt"};

Json read_config(const std::string &folder) {
  PRIMITIV_REQUIRE(file_exists(path_in(folder, "config.json")) || !file_exists(path_in(folder, ADAPTER_CONFIG_FILE)),
                   "\"{}\" holds an adapter and no config.json; load its base model, and then the adapter", folder);
  Json config = Json::read(path_in(folder, "config.json"));
  for (const char *key : {"quantization_config", "transformers_weights", "per_layer_config"}) config[key].require({});
  if (!config["pruned_heads"].keys().empty()) config["pruned_heads"].refuse();
  for (const char *key : {"add_cross_attention", "is_encoder_decoder"}) config[key].require(false);
  return config;
}

const char *torch_name(ElementType type) {
  return type == ElementType::BF16 ? "bfloat16" : type == ElementType::F16 ? "float16" : "float32";
}

bool is_finite(const Tensor &values) {
  return F::min(F::flatten(F::less(F::abs(values), INFINITY)), 0).to_float() != 0;
}

Model with_counters(const Model &model, std::map<std::string, Parameter> &counters) {
  Model all;
  for (const auto &[path, parameter] : model.get_all_parameters()) all.add(dotted(path), *parameter);
  for (auto &[name, counter] : counters) all.add(name, counter);
  return all;
}

}  // namespace

ModelFolder::ModelFolder(const std::string &folder) : path(folder), config(read_config(folder)) {
  for (const char *name : COMPANION_FILES) {
    const std::string file = path_in(folder, name);
    if (file_exists(file))
      files[name] = io::naming_file("read", file, [&] { return io::InputFile(file).read_rest(MOST_FILE_BYTES); });
  }
  stored_ = stored_entries(folder);
}

std::map<std::string, io::Array> ModelFolder::entries(const Rename &rename) const {
  std::map<std::string, io::Array> named;
  for (const auto &[key, entry] : stored_) {
    if (const std::string name = rename(key); !name.empty()) named[name] = entry;
  }
  return named;
}

void ModelFolder::load(Model &model, const Rename &rename) {
  std::map<std::string, Parameter> counters;
  for (const auto &[name, entry] : entries(rename)) {
    if (name.ends_with(".num_batches_tracked")) counters[name].init(Shape(), std::vector<float>(1));
    const bool is_narrow = entry.type == ElementType::BF16 || entry.type == ElementType::F16;
    types_[name] = is_narrow ? entry.type : ElementType::F32;
  }
  Model all = with_counters(model, counters);
  nn::load_pytorch(all, path, {.rename = rename});
  counters_.merge(counters);
}

void ModelFolder::save(const Model &model, const std::string &folder, std::optional<ElementType> type) const {
  const auto type_of = [&](const std::string &name) {
    return type.value_or(types_.contains(name) ? types_.at(name) : ElementType::F32);
  };
  PRIMITIV_REQUIRE(!folder.empty(), "save_pretrained: the folder needs a name");
  std::vector<std::string> foreign(std::begin(COMPANION_FILES), std::end(COMPANION_FILES));
  foreign.insert(foreign.end(), {ADAPTER_CONFIG_FILE, "model.safetensors.index.json"});
  for (const std::string &name : foreign) {
    PRIMITIV_REQUIRE(files.contains(name) || !file_exists(path_in(folder, name)),
                     "save_pretrained: \"{}\" holds the {} of another model; name another folder", folder, name);
  }
  std::map<ElementType, std::size_t> elements;
  for (const auto &[names, parameter] : model.get_all_parameters()) {
    const std::string name = dotted(names);
    PRIMITIV_REQUIRE(is_finite(F::cast(parameter->value(), type_of(name))),
                     "save_pretrained: training diverged or the weights are damaged: {} holds NaN or infinity as {}",
                     name, torch_name(type_of(name)));
    elements[type_of(name)] += parameter->shape().size();
  }
  nn::save_pytorch(with_counters(model, counters_), folder + "/", type_of);
  const auto commonest = std::ranges::max_element(elements, {}, [](const auto &entry) { return entry.second; });
  const Json dtype = torch_name(commonest->first);
  const bool is_for_timm = !config.contains("model_type");
  write_text_file(path_in(folder, "config.json"),
                  (is_for_timm ? config : config.with({{"dtype", dtype}, {"torch_dtype", dtype}})).file_text());
  for (const auto &[name, contents] : files) write_text_file(path_in(folder, name), contents);
}

std::uint32_t ModelFolder::fingerprint() const {
  constexpr std::size_t MOST_BYTES = std::size_t{64} << 20;
  const std::string settings = config.dump();
  std::uint32_t sum = checksum(settings.data(), settings.size());
  // Matrices, since training an adapter changes nothing else, and the smallest first, so that many layers count.
  std::vector<std::pair<std::size_t, std::string>> matrices;
  for (const auto &[key, entry] : stored_) {
    if (entry.shape.size() >= 2) matrices.emplace_back(entry.shape[0] * entry.shape[1], key);
  }
  std::ranges::sort(matrices);
  io::StateDict weights(path);
  for (std::size_t i = 0, bytes = 0; i < matrices.size() && bytes < MOST_BYTES; ++i) {
    const io::Array entry = weights.take(matrices[i].second);
    sum = checksum(entry.bytes.data(), entry.bytes.size(), sum);
    bytes += entry.bytes.size();
  }
  return sum;
}

std::map<std::string, io::Array> stored_entries(const std::string &path) {
  return io::StateDict(path).declared().arrays;
}

std::string path_in(const std::string &folder, const std::string &name) { return fs::path(folder) / name; }

bool file_exists(const std::string &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

void write_text_file(const std::string &path, const std::string &text) {
  const auto produce = [&](const io::Sink &write) {
    write({reinterpret_cast<const std::uint8_t *>(text.data()), text.size()});
  };
  io::naming_file("write", path, [&] { io::write_atomically(path, produce, io::Link::REPLACE); });
}

std::string dotted(const std::vector<std::string> &path) { return fmt::to_string(fmt::join(path, ".")); }

std::uint32_t checksum(const void *bytes, std::size_t size, std::uint32_t earlier) {
  return size == 0 ? earlier : crc32_z(earlier, static_cast<const Bytef *>(bytes), size);
}

Pretrained::Pretrained(const std::string &folder) : source_(std::make_unique<ModelFolder>(folder)) {}
Pretrained::Pretrained(Pretrained &&) noexcept = default;
Pretrained &Pretrained::operator=(Pretrained &&) noexcept = default;
Pretrained::~Pretrained() = default;

const std::string &Pretrained::folder() const { return source_->path; }

void Pretrained::save_pretrained(const std::string &folder, std::optional<ElementType> type) const {
  source_->save(*this, folder, type);
}

}  // namespace primitiv::models
