// primitiv-dump-plans FOLDER [TEXT]: runs a few steps of each benchmark on devices that compute nothing, and writes
// their plans, kernel sources and launches to FOLDER. With TEXT, it runs only those whose name, such as
// h100-cuda/gpt2-bf16, contains it. dump.h lists the files, and .ci/compare-plans compares them between two commits.
#include <cstdlib>
#include <iostream>

#include "bench/layers.h"
#include "bench/memory.h"
#include "bench/plans/dry_run_device.h"
#include "bench/report.h"
#include "bench/training.h"

namespace bench {
namespace {

struct Benchmark {
  std::string name;
  std::function<void(const TrainingOptions &)> run;
};

Benchmark training(const std::string &workload) {
  return {workload, [=](const TrainingOptions &options) { run_training(workload, options); }};
}

Benchmark training_with(const std::string &workload, const std::string &suffix, bool TrainingOptions::*flag) {
  return {workload + suffix, [=](const TrainingOptions &given) {
            TrainingOptions options = given;
            options.*flag = true;
            run_training(workload, options);
          }};
}

std::vector<Benchmark> benchmarks_for(const std::string &device, const std::string &precision) {
  std::vector<Benchmark> all{{"attention", run_attention}, {"memory", run_memory}};
  for (const char *list : {"linear", "conv", "depthwise", "seeded"}) {
    all.push_back({list, [=](const TrainingOptions &options) { run_layers(list, options); }});
  }
  for (const Definition<Generator> &definition : generators()) {
    all.push_back({definition.name, [&](const TrainingOptions &options) { run_generation(definition.name, options); }});
  }
  for (const Definition<Workload> &definition : workloads()) {
    all.push_back(training(definition.name));
    all.push_back(training_with(definition.name, "+read", &TrainingOptions::read));
  }
  all.push_back(training_with("gpt2", "+recompute", &TrainingOptions::recompute));
  // This one makes a plan for each of 56 lengths, which takes too long to repeat for every device.
  if (device == "h100-cuda" && precision == "fp32") {
    all.push_back(training_with("lstm", "+vary-length", &TrainingOptions::vary_length));
  }
  return all;
}

void dump_benchmark(const Benchmark &benchmark, const TrainingOptions &options, const std::filesystem::path &folder,
                    const std::string &name) {
  Dump dump;
  device_factory = [&](const std::string &spec) { return make_dry_run_device(spec, dump); };
  benchmark.run(options);
  device_factory = nullptr;
  dump.write(folder, name);
}

void dump_all(const std::filesystem::path &folder, const std::string &wanted) {
  if (std::filesystem::exists(folder) && !std::filesystem::is_empty(folder)) {
    throw std::invalid_argument("the folder must be new or empty, got " + folder.string());
  }
  bool found = false;
  for (const std::string device : {"h100-cuda", "h100-opencl", "portable", "eigen"}) {
    for (const std::string precision : {"fp32", "tf32", "bf16"}) {
      // Without tensor cores, TF32 is FP32.
      if (precision == "tf32" && !device.starts_with("h100")) continue;
      const TrainingOptions options{.device = device, .precision = precision, .sizes = {}, .check = false, .window = 0};
      for (const Benchmark &benchmark : benchmarks_for(device, precision)) {
        const std::string name = std::string(device).append("/").append(benchmark.name).append("-").append(precision);
        if (name.find(wanted) == std::string::npos) continue;
        dump_benchmark(benchmark, options, folder, name);
        found = true;
      }
    }
  }
  if (!found) throw std::invalid_argument("no workload's name contains '" + wanted + "'");
}

}  // namespace
}  // namespace bench

int main(int argc, char **argv) try {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::cerr << "usage: primitiv-dump-plans FOLDER [TEXT]\n";
    return 2;
  }
  // Without the first two, the library has no folder for its caches of kernels and tuning results.
  for (const char *name : {"HOME", "XDG_CACHE_HOME", "PRIMITIV_TUNE", "PRIMITIV_CHECK", "PRIMITIV_PROFILE"}) {
    unsetenv(name);
  }
  // The benchmarks print their times, which mean nothing here.
  std::cout.setstate(std::ios::failbit);
  bench::dump_all(argv[1], argc == 3 ? argv[2] : "");
} catch (const std::exception &error) {
  std::cerr << "primitiv-dump-plans: " << error.what() << '\n';
  return 1;
}
