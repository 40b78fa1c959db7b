#include "bench/training.h"

#include "bench/gpt2.h"
#include "bench/report.h"
#include "bench/timing.h"

namespace bench {
namespace {

using namespace primitiv;

constexpr u32 SHORTEST = 5, LONGEST = 60, WARMING_STEPS = 300;

/// Naive would take minutes on the whole batch of a large workload.
Sizes checked_sizes(const std::string &name, Sizes sizes) {
  if (name != "mlp" && name != "cnn") sizes.batch = name == "tree" || name == "tagger" ? 8 : 2;
  if (name == "gpt2") sizes.length = 8;
  if (name == "resnet50" || name == "mobilenet") sizes.length = 64;
  return sizes;
}

/// All gradients of the first step, on the default device.
std::vector<float> gradients(const std::string &name, Sizes sizes, Precision precision) {
  const std::unique_ptr<Workload> workload = make_workload(name, sizes, false);
  // Untrained batch normalisations of two samples magnify any rounding until no two devices' gradients are alike.
  const bool is_exact = precision < Precision::TF32;
  if (name == "resnet50" || name == "mobilenet" || (name == "resnet" && !is_exact)) workload->set_training(false);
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
  const auto first_gradients = [&] {
    return gradients(name, checked_sizes(name, options.sizes), PRECISIONS.at(options.precision));
  };
  const double error = options.check ? error_against_naive(name, options, first_gradients, most_error(options)) : 0;

  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<Device> device = open(options.device, options.precision);
  Sizes sizes = options.sizes;
  if (options.vary_length) sizes.length = LONGEST;
  const bool on_cpu = device->type() == DeviceType::NAIVE || device->type() == DeviceType::EIGEN;
  const std::unique_ptr<Workload> workload = make_workload(name, sizes, on_cpu);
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
  const bool warms_up = !on_cpu && options.window > 0 && (name == "tree" || name == "tagger");
  for (u32 i = 0; warms_up && i < WARMING_STEPS; ++i) step();
  device->wait();

  const Device::Statistics before = device->statistics();
  steps = 0;
  const double us = median_microseconds(
                        timed, [&] { device->wait(); }, options.window) /
                    (options.vary_length ? LONGEST - SHORTEST + 1 : 1);
  const Device::Statistics after = device->statistics();

  Row row{{"workload", name},
          {"device", device->description()},
          {"precision", name_of(device->precision())},
          {"mode", options.vary_length ? "varying-length" : "plain"},
          {"read", options.read},
          {"us", rounded(us)},
          {"width", workload->sizes.width},
          {"batch", workload->sizes.batch}};
  if (workload->sizes.length > 0)
    row["length"] = options.vary_length ? (SHORTEST + LONGEST) / 2.0 : workload->sizes.length;
  row["launches"] = rounded(static_cast<double>(after.launches - before.launches) / static_cast<double>(steps));
  row["peak_mb"] = std::lround(static_cast<double>(after.peak_bytes) / 1e6);
  row["compiled_first"] = before.kernels_compiled;
  row["compiled_later"] = after.kernels_compiled - before.kernels_compiled;
  // A check warms the kernel cache, so the first step is reported only without one.
  options.check ? row["error"] = error : row["first_step_ms"] = rounded(first.count());
  print(row);
}

void run_decoding(const TrainingOptions &options) {
  const u32 width = options.sizes.width > 0 ? options.sizes.width : Gpt2::WIDTH;
  const u32 tokens = options.sizes.length > 0 ? options.sizes.length : 128;
  const auto make_model = [&] {
    auto model = std::make_unique<Gpt2>(width, std::max(tokens, 2U));
    if (options.precision == "bf16") model->cast(ElementType::BF16);
    return model;
  };
  const auto second_logits = [&] {
    const std::unique_ptr<Gpt2> model = make_model();
    Gpt2::Cache cache;
    model->next_logits(0, cache);
    return model->next_logits(1, cache).to_vector();
  };
  const double error = options.check ? error_against_naive("decode", options, second_logits, most_error(options)) : 0;

  const std::unique_ptr<Device> device = open(options.device, options.precision);
  const std::unique_ptr<Gpt2> model = make_model();
  device->wait();
  const std::uint64_t plans_before = device->statistics().plan_misses;
  const auto generate = [&] {
    Gpt2::Cache cache;
    for (u32 i = 0, token = 0; i < tokens; ++i) token = model->next_logits(token, cache).argmax(0)[0];
  };
  const double us = median_microseconds(
                        generate, [&] { device->wait(); }, options.window) /
                    tokens;
  Row row{{"workload", "decode"},
          {"device", device->description()},
          {"precision", name_of(device->precision())},
          {"us", rounded(us)},
          {"width", width},
          {"length", tokens},
          {"plans", device->statistics().plan_misses - plans_before}};
  if (options.check) row["error"] = error;
  print(row);
}

}  // namespace bench
