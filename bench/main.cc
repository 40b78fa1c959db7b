// primitiv-bench: times training steps and matrix products, and prints a line of JSON for each.
#include <CLI/CLI.hpp>
#include <iostream>

#include "bench/gemm.h"
#include "bench/layers.h"
#include "bench/learning.h"
#include "bench/memory.h"
#include "bench/report.h"
#include "bench/training.h"

int main(int argc, char **argv) try {
  bench::TrainingOptions options;
  std::vector<std::string> workloads{"mlp", "cnn", "lstm", "gpt", "resnet"};
  CLI::App app("Times training steps and matrix products, and prints a line of JSON for each.");
  std::vector<std::string> names{"gemm",   "linear",  "conv", "depthwise", "seeded", "attention", "attention-options",
                                 "memory", "learning"};
  for (const auto &definition : bench::workloads()) names.push_back(definition.name);
  for (const auto &definition : bench::generators()) names.push_back(definition.name);
  app.add_option("workloads", workloads, "What to time")->check(CLI::IsMember(names));
  app.add_option("--device", options.device, "A device spec")->capture_default_str();
  app.add_option("--precision", options.precision, "Of products")->check(CLI::IsMember(PRECISIONS));
  app.add_option("--width", options.sizes.width, "Hidden units, or the first convolution's channels");
  app.add_option("--batch", options.sizes.batch, "Samples in a step");
  app.add_option("--length", options.sizes.length, "Tokens or leaves in a sample, or the side of an image");
  app.add_flag("--vary-length", options.vary_length, "Give lstm another length at every step, from 5 to 60");
  app.add_flag("--recompute", options.recompute, "Compute each block of gpt2 again for its gradient");
  app.add_flag("--read", options.read, "Read the loss after each update");
  app.add_flag("--check,!--no-check", options.check,
               "Skip the comparison with Naive, and report the time to the first step");
  bench::GemmOptions gemm;
  app.add_option("--shapes", gemm.shapes, "For gemm: MxNxK, listed or seeded, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--transposes", gemm.transposes, "For gemm, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"NN", "NT", "TN", "TT"}));
  app.add_option("--against", gemm.against, "For gemm: another engine to time, such as clblast");
  bench::LearningOptions learning;
  app.add_option("--folder", learning.folder, "For learning, which bench/learning.py runs: its weights and batches");
  app.add_option("--run", learning.run, "For learning: a file to resume from and to save");
  app.add_option("--steps", learning.steps, "For learning");
  app.add_flag("--deterministic", learning.deterministic, "For learning");
  app.add_option("--window", options.window, "The seconds in each of five timings; 0 times just two steps")
      ->check(CLI::Range(0.0, 10.0));
  CLI11_PARSE(app, argc, argv);
  gemm.device = options.device;
  gemm.window = options.window;
  gemm.precision = options.precision;
  for (const std::string &name : workloads) {
    if (name == "gemm") {
      bench::run_gemm(gemm);
    } else if (name == "linear" || name == "conv" || name == "depthwise" || name == "seeded") {
      bench::run_layers(name, options);
    } else if (name == "attention") {
      bench::run_attention(options);
    } else if (name == "attention-options") {
      bench::run_attention_options(options);
    } else if (name == "memory") {
      bench::run_memory(options);
    } else if (name == "learning") {
      bench::run_learning(options, learning);
    } else if (bench::find(bench::generators(), name) != nullptr) {
      bench::run_generation(name, options);
    } else {
      bench::run_training(name, options);
    }
  }
} catch (const std::exception &error) {
  std::cerr << "primitiv-bench: " << error.what() << '\n';
  return 1;
}
