// A run's checkpoint is a model's and an optimizer's with one more section, which docs/guide/files.md defines.
#include "primitiv/train/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <exception>

#include "primitiv/base/log.h"
#include "primitiv/model/checkpoint.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/train/statistics_owner.h"

namespace primitiv::nn {

namespace {

using detail::ParameterState;
using io::ElementType;
using Counts = std::vector<std::int64_t>;
using Entries = std::map<io::Path, io::Array>;

constexpr const char *RANDOM = "random", *DATA = "data", *SCHEDULE = "schedule", *SETTINGS = "settings",
                     *HISTORY = "history", *OPTIMIZER = "optimizer", *OUTSIDE = "outside";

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
    if (parameter->valid()) return *detail::TensorInternals::runtime(parameter->device());
  }
  return *detail::TensorInternals::runtime(Device::get_default());
}

float factor_at(const optimizers::Schedule &schedule, std::uint32_t epoch) { return schedule ? schedule(epoch) : 1; }

/// What a checkpoint must have in common with the run that loads it: for each thing, such as a parameter, a text on it.
using Facts = std::map<std::string, std::string>;
constexpr const char *OPTIMIZER_CLASS = "the optimizer's class",
                     *OUTSIDE_COUNT = "the number of the optimizer's parameters outside the model";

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

std::string parameter_name(const io::Path &path) { return fmt::format("the parameter \"{}\"", io::key_of(path)); }

io::Path outside_path(std::size_t position) { return {std::to_string(position)}; }
std::string outside_name(const io::Path &path) {
  return fmt::format("the parameter {} outside the model", io::key_of(path));
}

/// An invalid parameter takes whatever shape the file has.
std::string shape_fact(const Parameter &parameter, const std::string &name, const Facts &saved) {
  if (!parameter.valid()) return saved.contains(name) ? saved.at(name) : "present";
  const std::vector<std::uint32_t> dims = parameter.shape().dims();
  return dims_text({dims.begin(), dims.end()});
}

Facts facts_of(const io::Checkpoint &saved) {
  Facts facts = {{"the optimizer", optimizer_text(saved.uint_configs, saved.float_configs)}};
  for (const auto &[path, parameter] : saved.parameters) facts[parameter_name(path)] = dims_text(parameter.value.shape);
  for (const auto &[path, parameter] : saved.outside) facts[outside_name(path)] = dims_text(parameter.value.shape);
  if (const Counts count = numbers_at<std::int64_t>(saved.run, {OUTSIDE}); !count.empty()) {
    facts[OUTSIDE_COUNT] = std::to_string(count[0]);
  }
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

std::vector<Parameter *> Run::outside_parameters() {
  optimizer_.follow_assignments();
  std::unordered_set<const Parameter *> inside;
  for (const auto &[names, parameter] : model_.get_all_parameters()) inside.insert(parameter);
  std::vector<Parameter *> outside;
  for (const detail::Handle<Parameter> &parameter : optimizer_.registration_order_) {
    if (!inside.contains(&*parameter)) outside.push_back(&*parameter);
  }
  return outside;
}

void Run::write(const std::string &path, const Counts &random) {
  io::Checkpoint checkpoint;
  checkpoint.parts = {io::MODEL_PART, io::OPTIMIZER_PART, io::RUN_PART};
  // The parameters come first, since reading them may roll back a last step that ran out of memory.
  checkpoint.parameters = detail::download_model(model_, detail::Saved::FOR_RESUMING);
  const std::vector<Parameter *> outside = outside_parameters();
  for (std::size_t i = 0; i < outside.size(); ++i) {
    // One that has been frozen all along, as the base of an adapter is, has not changed.
    const bool is_untrained = outside[i]->frozen() && optimizer_.unconfigured_.contains(*outside[i]);
    if (is_untrained && !ParameterState::is_frozen_for_good(*outside[i])) continue;
    checkpoint.outside[outside_path(i)] =
        detail::download_parameter(outside_name(outside_path(i)), *outside[i], detail::Saved::FOR_RESUMING);
  }

  std::unordered_map<std::string, std::uint32_t> uints;
  std::unordered_map<std::string, float> floats;
  optimizer_.get_configs(uints, floats);
  checkpoint.uint_configs = {uints.begin(), uints.end()};
  checkpoint.float_configs = {floats.begin(), floats.end()};

  Entries &run = checkpoint.run;
  // Settings do not tell Adam from AdamW, nor two classes that have none.
  const std::string kind = optimizer_.class_name();
  run[{OPTIMIZER}] = {ElementType::U8, {kind.size()}, {kind.begin(), kind.end()}};
  run[{OUTSIDE}] = io::array_of(ElementType::I64, {}, Counts{static_cast<std::int64_t>(outside.size())});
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
  for (const auto &[name, list] : history) run[{HISTORY, name}] = io::array_of(ElementType::F64, {list.size()}, list);
  detail::write_usable_checkpoint(path, std::move(checkpoint));
}

void Run::save(const std::string &path) {
  // A rank whose share was empty has drawn less than the others, so each has a state of its own.
  const plan::Modes modes = runtime_of(model_).modes();
  Counts random;
  for (const Team::Payload &payload : team_.rendezvous(Team::Call::SAVE, {modes.seed, modes.draws})) {
    random.insert(random.end(), payload.begin(), payload.end());
  }
  optimizer_.follow_assignments();
  optimizer_.claim_statistics();
  std::exception_ptr failure;
  try {
    if (team_.rank() == 0) io::naming_file("save", path, [&] { write(path, random); });
  } catch (const Error &) {
    failure = std::current_exception();
  }
  const bool has_failed = team_.rendezvous(Team::Call::SAVE, {failure != nullptr})[0][0] != 0;
  if (failure) std::rethrow_exception(failure);
  PRIMITIV_REQUIRE(!has_failed, "cannot save \"{}\": rank 0 has failed to, and names the cause", path);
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
    for (const auto &[names, parameter] : parameters)
      here[parameter_name(names)] = shape_fact(*parameter, parameter_name(names), there);
    const std::vector<Parameter *> outside = outside_parameters();
    std::map<io::Path, Parameter *> saved_outside;
    for (std::size_t i = 0; i < outside.size(); ++i) {
      const io::Path names = outside_path(i);
      if (!saved.outside.contains(names)) continue;
      saved_outside[names] = outside[i];
      here[outside_name(names)] = shape_fact(*outside[i], outside_name(names), there);
    }
    if (there.contains(OUTSIDE_COUNT)) here[OUTSIDE_COUNT] = std::to_string(outside.size());
    for (const auto &[name, number] : settings) here["the setting " + name] = fmt::format("{}", number);
    if (batches_ != nullptr) here["the number of samples"] = std::to_string(batches_->samples_);
    if (there.contains(OPTIMIZER_CLASS)) here[OPTIMIZER_CLASS] = optimizer_.class_name();
    require_same(there, here);

    const std::uint32_t epoch = saved.uint_configs["Optimizer.epoch"];
    for (const Team::Payload &payload : team_.rendezvous(Team::Call::LOAD, {epoch})) {
      PRIMITIV_REQUIRE(payload[0] == epoch, "the ranks see different files, saved after {} and {} updates", epoch,
                       payload[0]);
    }
    std::vector<std::pair<Parameter *, ParameterState>> states;
    for (auto *part : {&saved.parameters, &saved.outside}) {
      const auto &targets = part == &saved.outside ? saved_outside : parameters;
      for (const auto &[parameter, entry] : detail::match_entries(path, *part, targets, true)) {
        Device *device = parameter->valid() ? &parameter->device() : nullptr;
        states.emplace_back(parameter, detail::upload_parameter(std::move(*entry), true, device));
      }
    }
    // The file has these because they were trained, so later saves must keep them even if they stay frozen.
    for (const auto &[names, parameter] : saved_outside) {
      if (ParameterState::is_frozen_for_good(*parameter) || !optimizer_.unconfigured_.contains(*parameter)) continue;
      if (parameter->valid()) optimizer_.configure_and_note(*parameter);
      optimizer_.unconfigured_.erase(*parameter);
    }
    const float decay_here = optimizer_.get_weight_decay(), factor_here = factor_at(optimizer_.get_schedule(), epoch);
    optimizer_.set_configs({saved.uint_configs.begin(), saved.uint_configs.end()},
                           {saved.float_configs.begin(), saved.float_configs.end()});

    for (auto &[parameter, state] : states) {
      // The statistics of another live optimizer are set aside for it, and those of the file are this one's.
      if (optimizer_.registered_.contains(*parameter)) {
        optimizer_.statistics_owner().claim(*parameter, detail::StatisticsOwner::Inherit::ALL);
        state.claims = ParameterState::claims_on(*parameter);
      }
      std::move(state).move_into(*parameter);
    }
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
    if (!there.contains(OUTSIDE_COUNT) && !std::ranges::all_of(outside, &Parameter::frozen)) {
      PRIMITIV_LOG(WARN,
                   "Run::load: \"{}\" is of a release that did not save what the optimizer trains outside the model, "
                   "so those parameters stay as they are",
                   path);
    }
    if (batches_ != nullptr && data[BATCH_SIZE] != batches_->batch_size_) {
      PRIMITIV_LOG(WARN, "Run::load: the batch size was {} and is now {}", data[BATCH_SIZE], batches_->batch_size_);
    }
    const float decay = optimizer_.get_weight_decay();
    if (!there.contains(OPTIMIZER_CLASS) && floats.contains("Adam.alpha") && decay > 0 && decay != decay_here) {
      PRIMITIV_LOG(
          WARN,
          "Run::load: the file does not say whether its weight decay of {:g} is Adam's or AdamW's; it goes on as {}'s",
          decay, optimizer_.class_name());
    }
    if (!factor.empty() && std::abs(factor[0] - factor_here) > 1e-6 * factor[0]) {
      PRIMITIV_LOG(WARN, "Run::load: the schedule has changed: its factor was {:g} and is now {:g}", factor[0],
                   factor_here);
    }
  });
}

}  // namespace primitiv::nn
