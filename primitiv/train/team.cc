// Everything about data parallelism but the transport. Tensors are packed into a few large buckets on the device, and
// each bucket takes one all-reduce.
#include "primitiv/train/team.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <unordered_set>

#include "primitiv/base/log.h"
#include "primitiv/devices/eigen/device.h"
#include "primitiv/devices/make_device.h"
#include "primitiv/io/checkpoint.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/sparse.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv::nn {

namespace {

using detail::ParameterState;
using ops::u32;

/// In the order of Team::Call.
constexpr const char *CALL_NAMES[] = {"broadcast", "average_gradients", "sum or mean",           "Run::save",
                                      "Run::load", "Autosave",          "the end of its program"};

/// 32 MiB: large enough that latency is nothing, and small enough to bound the memory on the host.
constexpr u32 BUCKET_FLOATS = 1 << 23;

/// A tensor that is to become the weighted sum of itself on all ranks.
struct Summand {
  Tensor *tensor;
  float weight;
};
using Bucket = std::vector<Summand>;

std::vector<Bucket> pack(const std::vector<Summand> &summands) {
  std::vector<Bucket> buckets;
  std::size_t floats = 0;
  for (const Summand &summand : summands) {
    const u32 size = summand.tensor->shape().size();
    if (buckets.empty() || floats + size > BUCKET_FLOATS ||
        &summand.tensor->device() != &buckets.back().back().tensor->device()) {
      buckets.emplace_back();
      floats = 0;
    }
    buckets.back().push_back(summand);
    floats += size;
  }
  return buckets;
}

/// A hash of the buckets' sizes, which must be equal on all ranks.
std::uint64_t fingerprint(const std::vector<Bucket> &buckets) {
  constexpr std::uint64_t PRIME = 0x100000001b3;
  std::uint64_t hash = 1;
  for (const Bucket &bucket : buckets) {
    for (const Summand &summand : bucket) hash = (hash ^ summand.tensor->shape().size()) * PRIME;
    hash *= PRIME;
  }
  return hash;
}

Tensor joined(const Bucket &bucket) {
  std::vector<Tensor> pieces;
  for (const auto &[tensor, weight] : bucket) {
    const Shape flat = {tensor->shape().size()};
    // Adding -0 changes no bit of any number, so a summand of weight 1 among others of weight 0 is copied exactly.
    pieces.push_back(weight == 0 ? ops::constant(tensor->device(), flat, -0.0f)
                                 : ops::reshape(ops::mul(weight, *tensor), flat));
  }
  return ops::concat(pieces, 0);
}

template <typename AddUp>
void sum_over_ranks(const std::vector<Bucket> &buckets, const AddUp &all_reduce) {
  // All are recorded before one is read, so that they run in one plan with the backward pass.
  std::vector<Tensor> wholes(buckets.size());
  std::ranges::transform(buckets, wholes.begin(), joined);
  for (std::size_t i = 0; i < buckets.size(); ++i) {
    Device &device = wholes[i].device();
    std::vector<float> values = std::exchange(wholes[i], {}).to_vector();
    all_reduce(values);
    const Tensor sums = ops::upload(device, {static_cast<u32>(values.size())}, values.data());
    u32 start = 0;
    for (const Summand &summand : buckets[i]) {
      const Shape shape = summand.tensor->shape();
      const Tensor sum = ops::reshape(ops::slice(sums, 0, start, start + shape.size()), shape);
      *summand.tensor = detail::with_result_type(sum, detail::typing_of(*summand.tensor));
      start += shape.size();
    }
  }
}

// Gradients are exchanged in their dense form. LazyAdam must still know which rows some rank has looked up, so ranks
// also agree on each gradient's sparsity, which is one of these two or the axis of a sparse gradient's slices.
constexpr std::int8_t NO_GRADIENT = -1, DENSE = -2;

std::int8_t sparsity_of(const Tensor &gradient) {
  if (ops::is_constant(gradient, 0)) return NO_GRADIENT;
  const ops::SparseParts *parts = ops::sparse_parts(gradient);
  const auto is_list = [&](const Tensor &indices) { return indices.shape().size() == indices.shape()[parts->axis]; };
  return parts != nullptr && std::ranges::all_of(parts->indices, is_list) ? static_cast<std::int8_t>(parts->axis)
                                                                          : DENSE;
}

std::int8_t sparsity_of_sum(std::int8_t a, std::int8_t b) {
  if (a == NO_GRADIENT || a == b) return b;
  return b == NO_GRADIENT ? a : DENSE;
}

/// 1 for each place along `axis` at which the gradient has a slice, and else 0.
Tensor used_places(const Tensor &gradient, u32 axis) {
  const u32 size = gradient.shape()[axis];
  const ops::SparseParts *parts = ops::sparse_parts(gradient);
  if (parts == nullptr) return ops::constant(gradient.device(), ops::resized({}, axis, size), 0);
  return ops::is_below(ops::touched_places(*parts, size), size);
}

/// Each parameter once, in the order of their paths.
std::vector<Parameter *> distinct_parameters(const Model &model) {
  std::vector<Parameter *> parameters;
  std::unordered_set<Parameter *> seen;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    if (seen.insert(parameter).second) parameters.push_back(parameter);
  }
  return parameters;
}

/// A line for each fact that ranks must have in common.
std::string describe(const Model &model) {
  std::string text;
  std::map<const Parameter *, std::string> first_keys;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::string key = io::key_of(path);
    PRIMITIV_REQUIRE(parameter->valid(), "broadcast: the parameter \"{}\" has no value yet", key);
    ParameterState::check_not_averaged("broadcast", *parameter);
    if (const auto [first, is_new] = first_keys.emplace(parameter, key); !is_new) {
      text += fmt::format("\"{}\" tied to \"{}\"\n", key, first->second);
      continue;
    }
    text += fmt::format(
        "\"{}\" of shape {}{}{}\n", key, parameter->shape().to_string(),
        parameter->type() != ElementType::F32 ? fmt::format(", {}", name_of(ops::type_of(parameter->value()))) : "",
        parameter->frozen() ? ", frozen" : "");
    for (const auto &[name, statistic] : ParameterState::of(*parameter).stats) {
      text += fmt::format("a statistic \"{}\" of shape {} on \"{}\"\n", name, statistic.shape().to_string(), key);
    }
  }
  return text;
}

std::string first_line(std::string_view text, std::size_t start) {
  const std::string_view line = text.substr(start, text.find('\n', start) - start);
  return line.empty() || line[0] == '\0' ? "nothing more" : std::string(line);
}

void require_fitting(const char *name, const std::vector<std::array<std::uint64_t, 2>> &payload) {
  for (std::size_t rank = 1; rank < payload.size(); ++rank) {
    PRIMITIV_REQUIRE(payload[rank][0] == payload[0][0],
                     "{}: ranks 0 and {} differ in their parameters, in which are frozen, or in which share a device",
                     name, rank);
  }
}

}  // namespace

void Team::all_gather(const void *own, std::size_t bytes, void *all) { std::memcpy(all, own, bytes); }

std::vector<Team::Payload> Team::rendezvous(Call call, Payload payload) {
  struct Arrival {
    Call call;
    Payload payload;
  };
  const Arrival own = {call, payload};
  std::vector<Arrival> arrivals(size());
  all_gather(&own, sizeof own, arrivals.data());
  std::vector<Payload> all;
  for (const Arrival &arrival : arrivals) {
    PRIMITIV_REQUIRE(arrival.call == call, "all ranks must make the same calls, but rank {} is at {} and rank {} at {}",
                     rank(), CALL_NAMES[static_cast<int>(call)], all.size(),
                     CALL_NAMES[static_cast<int>(arrival.call)]);
    all.push_back(arrival.payload);
  }
  return all;
}

std::unique_ptr<Device> Team::make_device(const std::string &spec) const {
  std::unique_ptr<Device> device = primitiv::make_device(spec, place_.local_rank);
  if (auto *cpu = dynamic_cast<devices::Eigen *>(device.get()); cpu && std::getenv("PRIMITIV_THREADS") == nullptr) {
    cpu->set_threads(std::max(1U, cpu->threads() / place_.core_sharers));
    if (place_.idle_cores > 0 && place_.local_rank == 0) {
      PRIMITIV_LOG(WARN,
                   "the ranks are bound to cores: each has {} thread(s), and {} core(s) stay idle; pass --bind-to none "
                   "to mpirun",
                   cpu->threads(), place_.idle_cores);
    }
  }
  return device;
}

std::vector<u32> Team::share(const std::vector<u32> &ids) const {
  const auto start_of = [&](std::size_t part) {
    return ids.data() + part * (ids.size() / size()) + std::min(part, ids.size() % size());
  };
  return {start_of(rank()), start_of(rank() + 1)};
}

void Team::require_alike(const std::string &description) {
  const std::size_t length = std::ranges::max(rendezvous(Call::BROADCAST, {description.size()}))[0] + 1;
  std::string own = description, all(length * size(), '\0');
  own.resize(length);
  all_gather(own.data(), length, all.data());
  const std::string_view first(all.data(), length);
  for (u32 other = 1; other < size(); ++other) {
    const std::string_view text(all.data() + other * length, length);
    const std::size_t agreed = std::ranges::mismatch(first, text).in1 - first.begin();
    const std::size_t line = first.substr(0, agreed).rfind('\n') + 1;
    PRIMITIV_REQUIRE(agreed == length, "broadcast: the ranks' models differ: where rank 0 has {}, rank {} has {}",
                     first_line(first, line), other, first_line(text, line));
  }
}

void Team::broadcast(Model &model) {
  require_alike(describe(model));
  if (size() == 1) return;
  const ops::Origin origin("broadcast");
  const float weight = rank() == 0 ? 1 : 0;
  std::vector<Summand> summands;
  for (Parameter *parameter : distinct_parameters(model)) {
    summands.push_back({&parameter->value(), weight});
    for (const auto &[name, statistic] : ParameterState::of(*parameter).stats) {
      summands.push_back({&parameter->stats(name), weight});
    }
  }
  const std::vector<Bucket> buckets = pack(summands);
  require_fitting("broadcast", rendezvous(Call::BROADCAST, {fingerprint(buckets)}));
  sum_over_ranks(buckets, [&](std::vector<float> &values) { all_reduce(values.data(), values.size()); });
  for (const Summand &summand : summands) {
    *summand.tensor = ops::resident(*summand.tensor);
    detail::TensorInternals::runtime(summand.tensor->device())->change_modes([&](plan::Modes &modes) {
      modes.substream = rank();
    });
  }
}

void Team::average_gradients(Model &model, std::size_t samples) {
  std::vector<Parameter *> parameters;
  if (size() > 1) parameters = distinct_parameters(model);
  std::erase_if(parameters, [](const Parameter *p) { return p->frozen() && !ParameterState::is_frozen_for_good(*p); });
  std::vector<Summand> summands;
  summands.reserve(parameters.size());
  for (Parameter *p : parameters) summands.push_back({p->frozen() ? &p->value() : &p->gradient(), 0});

  const std::vector<Payload> all = rendezvous(Call::AVERAGE_GRADIENTS, {fingerprint(pack(summands)), samples});
  require_fitting("average_gradients", all);
  double total = 0;
  for (const Payload &payload : all) total += static_cast<double>(payload[1]);
  PRIMITIV_REQUIRE(total > 0, "average_gradients: at least one rank must have a sample");
  if (parameters.empty()) return;

  const std::size_t count = parameters.size();
  std::vector<std::int8_t> sparsities(count, NO_GRADIENT), of_ranks(count * size());
  for (std::size_t i = 0; i < count; ++i) {
    const bool is_frozen = parameters[i]->frozen();
    summands[i].weight = static_cast<float>(is_frozen ? rank() == 0 : static_cast<double>(samples) / total);
    if (is_frozen || samples > 0) sparsities[i] = is_frozen ? DENSE : sparsity_of(*summands[i].tensor);
  }
  all_gather(sparsities.data(), count, of_ranks.data());
  for (std::size_t i = 0; i < of_ranks.size(); ++i)
    sparsities[i % count] = sparsity_of_sum(sparsities[i % count], of_ranks[i]);

  const ops::Origin origin("average_gradients");
  std::vector<Tensor> uses(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (sparsities[i] < 0) continue;
    if (samples == 0) parameters[i]->reset_gradient();
    uses[i] = used_places(parameters[i]->gradient(), sparsities[i]);
    summands.push_back({&uses[i], 1});
  }
  sum_over_ranks(pack(summands), [&](std::vector<float> &values) { all_reduce(values.data(), values.size()); });
  for (std::size_t i = 0; i < count; ++i) {
    if (sparsities[i] == NO_GRADIENT) parameters[i]->reset_gradient();
    if (sparsities[i] < 0) continue;
    const Tensor places = ops::positions(uses[i].device(), uses[i].shape(), sparsities[i]);
    const Tensor indices = ops::select(uses[i], places, std::numeric_limits<float>::infinity());
    parameters[i]->gradient() = ops::zero_but_at(parameters[i]->gradient(), indices, sparsities[i]);
  }
}

double Team::sum(double number) {
  double total = 0;
  for (const Payload &payload : rendezvous(Call::SUM, {std::bit_cast<std::uint64_t>(number)})) {
    total += std::bit_cast<double>(payload[0]);
  }
  return total;
}

double Team::mean(const Meter &meter) {
  const double total = sum(meter.sum()), count = sum(meter.count());
  PRIMITIV_REQUIRE(count > 0, "mean: nothing has been added on any rank");
  return total / count;
}

}  // namespace primitiv::nn
