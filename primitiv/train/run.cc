// A run's checkpoint is a model's and an optimizer's with one more section, which docs/files.md defines.
#include "primitiv/train/run.h"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstring>

#include "primitiv/base/log.h"
#include "primitiv/core/access.h"
#include "primitiv/core/checkpoint.h"

namespace primitiv::nn {

namespace {

using io::ElementType;
using Counts = std::vector<std::int64_t>;
using Entries = std::map<io::Path, io::Array>;

constexpr const char *RANDOM = "random", *DATA = "data", *SCHEDULE = "schedule", *SETTINGS = "settings",
                     *HISTORY = "history", *OPTIMIZER = "optimizer";

/// The elements of the entry DATA. The position counts samples, so that it holds for another batch size.
enum DataField { SAMPLES, BATCH_SIZE, SEED, EPOCH, SAMPLES_DONE, DATA_FIELDS };
constexpr std::int64_t NO_SEED = -1;

template <typename Number>
std::vector<Number> numbers_at(const Entries &entries, const io::Path &path) {
  constexpr ElementType TYPE = std::is_integral_v<Number> ? ElementType::I64 : ElementType::F64;
  const auto found = entries.find(path);
  if (found == entries.end() || found->second.bytes.empty()) return {};
  PRIMITIV_REQUIRE(found->second.type == TYPE, "its entry \"{}\" must be {}", io::key_of(path), io::info(TYPE).name);
  const io::Bytes &bytes = found->second.bytes;
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

std::map<std::string, std::vector<double>> lists_under(const Entries &entries, const char *group) {
  std::map<std::string, std::vector<double>> lists;
  for (const auto &[path, array] : entries) {
    if (path.size() == 2 && path[0] == group) lists[path[1]] = numbers_at<double>(entries, path);
  }
  return lists;
}

detail::Runtime &runtime_of(const Model &model) {
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    if (parameter->valid()) return *detail::Access::runtime(parameter->device());
  }
  return *detail::Access::runtime(Device::get_default());
}

float factor_at(const optimizers::Schedule &schedule, std::uint32_t epoch) { return schedule ? schedule(epoch) : 1; }

/// What a checkpoint must have in common with the run that loads it: for each thing, such as a parameter, a text on it.
using Facts = std::map<std::string, std::string>;
constexpr const char *OPTIMIZER_CLASS = "the optimizer's class";

std::string dims_text(io::Sizes dims) {
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  return "of shape " + io::to_string(dims);
}

template <typename UintConfigs, typename FloatConfigs>
std::string optimizer_text(const UintConfigs &uints, const FloatConfigs &floats) {
  std::set<std::string> names;
  for (const auto &[name, number] : uints) names.insert(name);
  for (const auto &[name, number] : floats) names.insert(name);
  std::erase_if(names, [](const std::string &name) { return name.starts_with("Optimizer."); });
  return fmt::format("one with {{{}}}", fmt::join(names, ", "));
}

/// Its class without the scope, since settings do not tell Adam from AdamW, nor two classes that have none.
std::string class_of(const Optimizer &optimizer) {
  const char *mangled = typeid(optimizer).name();
  const std::unique_ptr<char, void (*)(void *)> readable(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                         std::free);
  const std::string name = readable != nullptr ? readable.get() : mangled;
  const std::size_t scope_end = name.rfind("::", name.find('<'));
  return scope_end == std::string::npos ? name : name.substr(scope_end + 2);
}

std::string parameter_name(const io::Path &path) { return fmt::format("the parameter \"{}\"", io::key_of(path)); }

Facts facts_of(const io::Checkpoint &saved) {
  Facts facts = {{"the optimizer", optimizer_text(saved.uint_configs, saved.float_configs)}};
  for (const auto &[path, parameter] : saved.parameters) facts[parameter_name(path)] = dims_text(parameter.value.shape);
  for (const auto &[name, list] : lists_under(saved.run, SETTINGS)) {
    facts["the setting " + name] = fmt::format("{}", fmt::join(list, ", "));
  }
  if (const Counts data = numbers_at<std::int64_t>(saved.run, {DATA}); !data.empty()) {
    facts["the number of samples"] = std::to_string(data[SAMPLES]);
  }
  if (const auto found = saved.run.find({OPTIMIZER}); found != saved.run.end()) {
    facts[OPTIMIZER_CLASS] = {found->second.bytes.begin(), found->second.bytes.end()};
  }
  return facts;
}

void require_same(const Facts &saved, const Facts &here) {
  const auto text = [](const Facts &facts, const std::string &thing) {
    return facts.contains(thing) ? facts.at(thing) : "absent";
  };
  Facts all = saved;
  all.insert(here.begin(), here.end());
  std::vector<std::string> differences;
  for (const auto &[thing, any] : all) {
    if (text(saved, thing) == text(here, thing)) continue;
    differences.push_back(fmt::format("{} is {} there and {} here", thing, text(saved, thing), text(here, thing)));
  }
  constexpr std::size_t MOST_NAMED = 4;
  const std::size_t named = std::min(differences.size(), MOST_NAMED);
  PRIMITIV_REQUIRE(differences.empty(), "it is of another run: {}{}",
                   fmt::format("{}", fmt::join(differences.data(), differences.data() + named, "; ")),
                   named < differences.size() ? fmt::format("; and {} more", differences.size() - named) : "");
}

bool is_u32(std::int64_t number) { return number >= 0 && number >> 32 == 0; }

void check_entries(const Counts &random, const Counts &data) {
  PRIMITIV_REQUIRE(!random.empty() && random.size() % 2 == 0, "its random state is damaged");
  PRIMITIV_REQUIRE(
      data.empty() || (data.size() == DATA_FIELDS && data[EPOCH] >= 0 && data[SAMPLES_DONE] >= 0 &&
                       data[SAMPLES_DONE] < data[SAMPLES] && (data[SEED] == NO_SEED || is_u32(data[SEED]))),
      "its position in the data is damaged");
}

}  // namespace

void Run::save(const std::string &path) {
  // A rank whose share was empty has drawn less than the others, so each has a state of its own.
  const plan::Modes modes = runtime_of(model_).modes();
  Counts random;
  for (const Team::Words &words : team_.meet(Team::Call::SAVE, {modes.seed, modes.draws})) {
    random.insert(random.end(), words.begin(), words.end());
  }
  if (team_.rank() == 0) {
    io::naming_file("save", path, [&] {
      auto parameters = detail::download_model(model_, true);  // First, since it may find the last step refused.
      std::unordered_map<std::string, std::uint32_t> uints;
      std::unordered_map<std::string, float> floats;
      optimizer_.get_configs(uints, floats);
      Entries run;
      const std::string kind = class_of(optimizer_);
      run[{OPTIMIZER}] = {ElementType::U8, {kind.size()}, {kind.begin(), kind.end()}};
      run[{RANDOM}] = io::array_of(ElementType::I64, {team_.size(), 2}, random);
      run[{SCHEDULE}] =
          io::array_of<double>(ElementType::F64, {}, {factor_at(optimizer_.get_schedule(), optimizer_.get_epoch())});
      if (const Batches *b = batches_) {
        const auto position = static_cast<std::int64_t>(b->position());
        run[{DATA}] = io::array_of(ElementType::I64, {DATA_FIELDS},
                                   Counts{b->samples_, b->batch_size_, b->seed_ ? *b->seed_ : NO_SEED,
                                          position / b->per_epoch(), position % b->per_epoch() * b->batch_size_});
      }
      for (const auto &[name, x] : settings) run[{SETTINGS, name}] = io::array_of<double>(ElementType::F64, {}, {x});
      for (const auto &[name, list] : history)
        run[{HISTORY, name}] = io::array_of(ElementType::F64, {list.size()}, list);
      io::write_checkpoint(path, {{io::MODEL_PART, io::OPTIMIZER_PART, io::RUN_PART},
                                  std::move(parameters),
                                  {uints.begin(), uints.end()},
                                  {floats.begin(), floats.end()},
                                  std::move(run)});
    });
  }
  team_.meet(Team::Call::SAVE);
}

void Run::load(const std::string &path) {
  io::naming_file("load", path, [&] {
    io::Checkpoint saved = io::read_checkpoint(path, io::RUN_PART);
    const Counts random = numbers_at<std::int64_t>(saved.run, {RANDOM}),
                 data = numbers_at<std::int64_t>(saved.run, {DATA});
    check_entries(random, data);
    const std::vector<double> factor = numbers_at<double>(saved.run, {SCHEDULE});
    auto saved_history = lists_under(saved.run, HISTORY);

    std::unordered_map<std::string, std::uint32_t> uints;
    std::unordered_map<std::string, float> floats;
    optimizer_.get_configs(uints, floats);
    const auto parameters = model_.get_all_parameters();
    const Facts there = facts_of(saved);
    Facts here = {{"the optimizer", optimizer_text(uints, floats)}};
    for (const auto &[names, parameter] : parameters) {
      const std::string name = parameter_name(names);
      if (parameter->valid()) {
        const std::vector<std::uint32_t> dims = parameter->shape().dims();
        here[name] = dims_text({dims.begin(), dims.end()});
      } else {
        here[name] = there.contains(name) ? there.at(name) : "present";
      }
    }
    for (const auto &[name, number] : settings) here["the setting " + name] = fmt::format("{}", number);
    if (batches_ != nullptr) here["the number of samples"] = std::to_string(batches_->samples_);
    if (there.contains(OPTIMIZER_CLASS)) here[OPTIMIZER_CLASS] = class_of(optimizer_);
    require_same(there, here);

    const std::uint32_t epoch = saved.uint_configs["Optimizer.epoch"];
    for (const Team::Words &words : team_.meet(Team::Call::LOAD, {epoch})) {
      PRIMITIV_REQUIRE(words[0] == epoch, "the ranks see different files, saved after {} and {} updates", epoch,
                       words[0]);
    }
    std::vector<std::pair<Parameter *, detail::ParameterState>> states;
    states.reserve(parameters.size());
    for (const auto &[names, parameter] : parameters) {
      states.emplace_back(parameter, detail::upload_parameter(std::move(saved.parameters.at(names)), true,
                                                              parameter->valid() ? &parameter->device() : nullptr));
    }
    const float decay_here = optimizer_.get_weight_decay(), factor_here = factor_at(optimizer_.get_schedule(), epoch);
    optimizer_.set_configs({saved.uint_configs.begin(), saved.uint_configs.end()},
                           {saved.float_configs.begin(), saved.float_configs.end()});

    for (auto &[parameter, state] : states) std::move(state).move_into(*parameter);
    history = std::move(saved_history);
    const std::size_t row = team_.rank() < random.size() / 2 ? team_.rank() : 0;
    runtime_of(model_).change_modes([&](plan::Modes &modes) {
      modes.seed = random[2 * row];
      modes.draws = random[2 * row + 1];
    });
    if (Batches *b = batches_) {
      *b = Batches(b->samples_, b->batch_size_,
                   data[SEED] == NO_SEED ? std::nullopt : std::optional<std::uint32_t>(data[SEED]));
      b->set_position(static_cast<std::uint64_t>(data[EPOCH]) * b->per_epoch() + data[SAMPLES_DONE] / b->batch_size_);
    }

    if (team_.rank() != 0) return;
    if (batches_ != nullptr && data[BATCH_SIZE] != batches_->batch_size_) {
      PRIMITIV_LOG(WARN, "Run::load: the batch size was {} and is now {}", data[BATCH_SIZE], batches_->batch_size_);
    }
    const float decay = optimizer_.get_weight_decay();
    if (!there.contains(OPTIMIZER_CLASS) && floats.contains("Adam.alpha") && decay > 0 && decay != decay_here) {
      PRIMITIV_LOG(
          WARN,
          "Run::load: the file does not say whether its weight decay of {:g} is Adam's or AdamW's; it goes on as {}'s",
          decay, class_of(optimizer_));
    }
    if (!factor.empty() && std::abs(factor[0] - factor_here) > 1e-6 * factor[0]) {
      PRIMITIV_LOG(WARN, "Run::load: the schedule has changed: its factor was {:g} and is now {:g}", factor[0],
                   factor_here);
    }
  });
}

}  // namespace primitiv::nn
