#include "bench/training.h"

#include <iostream>
#include <nlohmann/json.hpp>

#include "bench/timing.h"

namespace bench {
namespace {

using namespace primitiv;

constexpr u32 SHORTEST = 5, LONGEST = 60;
/// Naive would take minutes on the whole batch of a large workload.
constexpr u32 CHECKED_BATCH = 2;

std::unique_ptr<Device> open(const std::string &spec, const std::string &precision) {
  std::unique_ptr<Device> device = make_device(spec);
  device->set_seed(1);
  device->set_precision(precision == "tf32"     ? Precision::TF32
                        : precision == "tf32x3" ? Precision::TF32X3
                                                : Precision::FP32);
  Device::set_default(*device);
  return device;
}

/// All gradients of the first step.
std::vector<float> gradients(const std::string &name, const std::string &spec, const std::string &precision,
                             Sizes sizes) {
  const std::unique_ptr<Device> device = open(spec, precision);
  const std::unique_ptr<Workload> workload = make_workload(name, sizes, false);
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

/// The norm of the difference from Naive's gradients, relative to theirs. Rounding alone can move a ReLU's input across
/// zero, which changes a whole term, so the bound is far above float32's error.
double error_against_naive(const std::string &name, const TrainingOptions &options) {
  Sizes sizes = options.sizes;
  if (name != "mlp" && name != "cnn") sizes.batch = CHECKED_BATCH;
  const std::vector<float> expected = gradients(name, "naive", "fp32", sizes);
  const std::vector<float> actual = gradients(name, options.device, options.precision, sizes);
  double difference = 0, norm = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  const double error = std::sqrt(difference / norm);
  if (!(error < (options.precision == "tf32" ? 0.2 : 0.01))) {
    PRIMITIV_THROW_ERROR(name << ": the gradients differ from Naive's by " << error);
  }
  return error;
}

double rounded(double x) { return std::round(x * 10) / 10; }

}  // namespace

void run_training(const std::string &name, const TrainingOptions &options) {
  if (options.vary_length && name != "lstm") PRIMITIV_THROW_ERROR("only lstm can vary its length, got " << name);
  const double error = options.check ? error_against_naive(name, options) : 0;

  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<Device> device = open(options.device, options.precision);
  Sizes sizes = options.sizes;
  if (options.vary_length) sizes.length = LONGEST;
  const bool on_cpu = device->type() == DeviceType::NAIVE || device->type() == DeviceType::EIGEN;
  const std::unique_ptr<Workload> workload = make_workload(name, sizes, on_cpu);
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

  const Device::Statistics before = device->statistics();
  steps = 0;
  const double us =
      median_microseconds(timed, [&] { device->wait(); }) / (options.vary_length ? LONGEST - SHORTEST + 1 : 1);
  const Device::Statistics after = device->statistics();

  const char *precisions[] = {"fp32", "tf32x3", "tf32"};
  nlohmann::ordered_json row{{"workload", name},
                             {"device", device->description()},
                             {"precision", precisions[static_cast<int>(device->precision())]},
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
  std::cout << row.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << std::endl;
}

}  // namespace bench
