// The cost of data parallelism: mpirun -n RANKS primitiv-bench-mpi WORKLOAD [DEVICE [ROUNDS]]. Every rank has the
// workload's whole batch. Each round times independent steps, steps with averaged gradients, and the averaging alone.
#include <primitiv/distributed/world.h>

#include <algorithm>
#include <chrono>

#include "bench/workloads.h"

using namespace primitiv;

namespace {

double median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return numbers[numbers.size() / 2];
}

}  // namespace

int main(int argc, char **argv) try {
  const int rounds = argc > 3 ? std::stoi(argv[3]) : 5;
  if (argc < 2 || rounds < 1) PRIMITIV_THROW_ERROR("usage: primitiv-bench-mpi WORKLOAD [DEVICE [ROUNDS]]");
  mpi::World world;
  const auto device = world.make_device(argc > 2 ? argv[2] : "auto");
  device->set_seed(1);
  Device::set_default(*device);
  Graph graph;
  Graph::set_default(graph);
  const auto workload =
      bench::make_workload(argv[1], {}, device->type() != DeviceType::OPENCL && device->type() != DeviceType::CUDA);
  world.broadcast(*workload);
  const auto optimizer = workload->make_optimizer();
  optimizer->add(*workload);

  // The mean over the ranks, of microseconds a step.
  const auto time = [&](bool computes, bool averages, int steps) {
    world.sum(0);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < steps; ++i) {
      if (computes) {
        optimizer->reset_gradients();
        workload->loss().backward();
      }
      if (averages) {
        graph.clear();
        world.average_gradients(*workload, 1);
      }
      if (computes) optimizer->update();
      graph.clear();
    }
    device->wait();
    const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
    return world.sum(taken.count() / steps) / world.size();
  };
  time(true, true, 2);
  const int steps = std::max(1, static_cast<int>(3e5 / time(true, false, 1)));
  std::vector<double> independent, together, exchange, ratios;
  for (int round = 0; round < rounds; ++round) {
    independent.push_back(time(true, false, steps));
    together.push_back(time(true, true, steps));
    exchange.push_back(time(false, true, std::max(steps, 5)));
    ratios.push_back(independent.back() / together.back());
  }

  std::size_t floats = 0;
  for (const auto &[path, parameter] : workload->get_trainable_parameters()) floats += parameter->shape().size();
  if (world.rank() != 0) return 0;
  std::fprintf(stderr, "%s\n", device->description().c_str());
  std::printf(R"({"workload": "%s", "ranks": %u, "gradient_bytes": %zu, "independent_us": %.0f, "together_us": %.0f, )"
              R"("exchange_us": %.0f, "efficiency": %.3f})"
              "\n",
              argv[1], world.size(), floats * sizeof(float), median(independent), median(together), median(exchange),
              median(ratios));
} catch (const std::exception &error) {
  std::fprintf(stderr, "primitiv-bench-mpi: %s\n", error.what());
  return 1;
}
