#include "bench/training.h"

#include <numeric>

#include "bench/report.h"
#include "bench/timing.h"

namespace bench {
namespace {

using namespace primitiv;

constexpr u32 SHORTEST = 5, LONGEST = 60;

bool is_cpu(const Device &device) { return device.type() == DeviceType::NAIVE || device.type() == DeviceType::EIGEN; }

template <typename Base>
const Definition<Base> &definition_of(const std::vector<Definition<Base>> &definitions, const std::string &name) {
  const Definition<Base> *definition = find(definitions, name);
  if (definition == nullptr) PRIMITIV_THROW_ERROR("unknown workload: " << name);
  return *definition;
}

/// On the default device, and small enough for Naive.
template <typename Base>
std::unique_ptr<Base> make_for_check(const Definition<Base> &definition, const Sizes &asked) {
  return definition.make(definition.sizes.with(asked).with(definition.checked));
}

/// The start of a row, which all workloads share.
Row row_of(const std::string &name, const Device &device, const Sizes &sizes, double us) {
  Row row{{"workload", name},
          {"device", device.description()},
          {"precision", name_of(device.precision())},
          {"us", rounded(us)}};
  for (const auto &[key, size] : {std::pair{"width", sizes.width}, {"batch", sizes.batch}, {"length", sizes.length}}) {
    if (size > 0) row[key] = size;
  }
  row["peak_mb"] = std::lround(static_cast<double>(device.statistics().peak_bytes) / 1e6);
  return row;
}

/// All gradients of the first step, on the default device.
std::vector<float> gradients(const std::string &name, Sizes sizes, Precision precision) {
  const std::unique_ptr<Workload> workload = make_for_check(definition_of(workloads(), name), sizes);
  // Untrained batch normalisations of two samples magnify any rounding until no two devices' gradients are alike.
  const bool is_exact = precision < Precision::TF32;
  if (name == "resnet50" || name == "mobilenet" || ((name == "resnet" || name == "pointnet") && !is_exact))
    workload->set_training(false);
  Graph graph;
  Graph::set_default(graph);
  workload->loss().backward();
  graph.clear();
  std::vector<float> all;
  for (const auto &[path, parameter] : workload->get_trainable_parameters()) {
    const std::vector<float> gradient = parameter->gradient().to_vector();
    all.insert(all.end(), gradient.begin(), gradient.end());
  }
  return all;
}

/// Rounding alone can move a ReLU's input across zero, which changes a whole term of a gradient, so this is far above
/// the precision's own error. The single layers have an exact check.
double most_error(const TrainingOptions &options) {
  return PRECISIONS.at(options.precision) >= Precision::TF32 ? 0.05 : 0.01;
}

}  // namespace

double error_against_naive(const std::string &name, const TrainingOptions &options,
                           const std::function<std::vector<float>()> &compute, double most) {
  const auto on = [&](const std::string &spec) {
    const std::unique_ptr<Device> device = open(spec, options.precision);
    return compute();
  };
  const std::vector<float> expected = on("naive"), actual = on(options.device);
  double difference = 0, norm = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  const double error = std::sqrt(difference / norm);
  if (!(error < most)) {
    PRIMITIV_THROW_ERROR(name << ": the results differ from Naive's by " << error);
  }
  return error;
}

void run_training(const std::string &name, const TrainingOptions &options) {
  if (options.vary_length && name != "lstm") PRIMITIV_THROW_ERROR("only lstm can vary its length, got " << name);
  if (options.recompute && name != "gpt2") PRIMITIV_THROW_ERROR("only gpt2 can recompute, got " << name);
  const auto first_gradients = [&] { return gradients(name, options.sizes, PRECISIONS.at(options.precision)); };
  const double error = options.check ? error_against_naive(name, options, first_gradients, most_error(options)) : 0;

  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<Device> device = open(options.device, options.precision);
  Sizes sizes = options.sizes;
  if (options.vary_length) sizes.length = LONGEST;
  const Definition<Workload> &definition = definition_of(workloads(), name);
  const std::unique_ptr<Workload> workload = definition.make_with(sizes, is_cpu(*device));
  workload->recomputes = options.recompute;
  const std::unique_ptr<Optimizer> optimizer = workload->make_optimizer();
  optimizer->add(*workload);
  Graph graph;
  Graph::set_default(graph);

  std::uint64_t steps = 0;
  const auto step = [&] {
    const Node loss = workload->loss();
    optimizer->reset_gradients();
    loss.backward();
    optimizer->update();
    if (options.read) loss.to_float();
    graph.clear();
    ++steps;
  };
  const auto all_lengths = [&] {
    for (u32 i = 0; i <= LONGEST - SHORTEST; ++i) {
      workload->sizes.length = SHORTEST + i * 23 % (LONGEST - SHORTEST + 1);
      step();
    }
  };
  const std::function<void()> timed = options.vary_length ? std::function<void()>(all_lengths) : step;
  timed();
  device->wait();
  const std::chrono::duration<double, std::milli> first = std::chrono::steady_clock::now() - start;

  // A GPU meets new kernels for as long as graphs come in new forms.
  const bool warms_up = !is_cpu(*device) && options.window > 0;
  for (u32 i = 0; warms_up && i < definition.warming_steps; ++i) step();
  device->wait();

  const Device::Statistics before = device->statistics();
  steps = 0;
  const double us = median_microseconds(
                        timed, [&] { device->wait(); }, options.window) /
                    (options.vary_length ? LONGEST - SHORTEST + 1 : 1);
  const Device::Statistics after = device->statistics();

  Row row = row_of(name, *device, workload->sizes, us);
  row["mode"] = options.vary_length ? "varying-length" : "plain";
  row["read"] = options.read;
  if (options.vary_length) row["length"] = (SHORTEST + LONGEST) / 2.0;
  row["launches"] = rounded(static_cast<double>(after.launches - before.launches) / static_cast<double>(steps));
  row["compiled_first"] = before.kernels_compiled;
  row["compiled_later"] = after.kernels_compiled - before.kernels_compiled;
  // A check warms the kernel cache, so the first step is reported only without one.
  options.check ? row["error"] = error : row["first_step_ms"] = rounded(first.count());
  print(row);
}

void run_generation(const std::string &name, const TrainingOptions &options) {
  const Definition<Generator> &definition = definition_of(generators(), name);
  const auto first_tokens = [](const Generator &model) {
    Ids tokens(std::max(model.sizes.batch, 1U));
    std::iota(tokens.begin(), tokens.end(), 0);
    return tokens;
  };
  const auto second_logits = [&] {
    const std::unique_ptr<Generator> model = make_for_check(definition, options.sizes);
    Ids tokens = first_tokens(*model);
    model->next_logits(tokens, 0);
    for (u32 &token : tokens) ++token;
    return model->next_logits(tokens, 1).to_vector();
  };
  const double error = options.check ? error_against_naive(name, options, second_logits, most_error(options)) : 0;

  const std::unique_ptr<Device> device = open(options.device, options.precision);
  const std::unique_ptr<Generator> model = definition.make_with(options.sizes, is_cpu(*device));
  device->wait();
  const std::uint64_t plans_before = device->statistics().plan_misses;
  const auto generate = [&] {
    Ids tokens = first_tokens(*model);
    for (u32 i = 0; i < model->sizes.length; ++i) tokens = model->next_logits(tokens, i).argmax(0);
  };
  const auto drain = [&] { device->wait(); };
  const double us = median_microseconds(generate, drain, options.window) / model->sizes.length;
  Row row = row_of(name, *device, model->sizes, us);
  row["plans"] = device->statistics().plan_misses - plans_before;
  if (options.check) row["error"] = error;
  print(row);
}

}  // namespace bench
