// The options that llm and classify have in common.
#pragma once

#include <CLI/CLI.hpp>

#include "../precisions.h"
#include "fine_tuning.h"
#include "terminal.h"

inline const CLI::Range POSITIVE(1U, 1000000000U, "POSITIVE");

// An option whose values are the keys of a map.
template <typename Target, typename Value>
CLI::Option *add_choice(CLI::App &command, const std::string &name, Target &target,
                        const std::map<std::string, Value> &choices, const std::string &help) {
  const auto choose = [&target, choices](const std::string &key) { target = choices.at(key); };
  return command.add_option_function<std::string>(name, choose, help)->check(CLI::IsMember(choices));
}

inline void add_device_options(CLI::App &command, RunSettings &s, const std::string &usual_precision) {
  command.add_option("--device", s.device, "auto, eigen, opencl, cuda or another device")
      ->type_name("SPEC")
      ->capture_default_str();
  add_choice(command, "--precision", s.precision, PRECISIONS, "The arithmetic of products")
      ->default_str(usual_precision);
  command.add_option("--seed", s.seed, "For all that is random")->capture_default_str();
  command.add_flag("--deterministic", s.is_deterministic, "Give the same bits in every run on a GPU too");
}

// Returns the option --save.
inline CLI::Option *add_training_options(CLI::App &command, RunSettings &s) {
  using primitiv::models::Decay;
  primitiv::models::TrainingOptions &t = s.training;
  const auto is_named = [](const std::string &name) { return name.empty() ? "it needs the name of a folder" : ""; };
  CLI::Option *save = command.add_option("--save", s.save, "A new or empty folder, or that of a stopped run to resume")
                          ->type_name("DIR")
                          ->check(is_named);
  command.add_flag("--overwrite", s.overwrites, "Replace that folder and all that it holds")->needs(save);
  command.add_option("--checkpoint-every", s.checkpoint_every, "Steps between checkpoints; else 10 minutes")
      ->check(POSITIVE)
      ->needs(save);
  command.add_option("--log", s.log, "A folder for the losses, as CSV and for TensorBoard")->type_name("DIR");
  CLI::Option *steps = command.add_option("--steps", t.steps, "Updates of the weights")->check(POSITIVE);
  command.add_option("--epochs", t.epochs, "Passes over the data")->check(CLI::Range(1, 100000))->excludes(steps);
  command.add_option("--batch", t.batch, "Samples that are computed at once")->check(CLI::Range(1, 65536));
  command.add_option("--accumulate", t.accumulate, "Batches in a step")->check(CLI::Range(1, 65536));
  command.add_option("--rate", t.rate, "The peak learning rate")->check(CLI::Range(1e-30, 1e38, "POSITIVE"));
  add_choice(
      command, "--schedule", t.decay,
      std::map<std::string, Decay>{{"constant", Decay::NONE}, {"linear", Decay::LINEAR}, {"cosine", Decay::COSINE}},
      "How the rate falls after the warm-up");
  command.add_option("--warmup", t.warmup, "Steps in which the rate rises; else a tenth, unless it is constant");
  command.add_option("--weight-decay", t.weight_decay, "AdamW's")->check(CLI::Range(0.f, 10.f))->capture_default_str();
  command.add_flag("--recompute", t.recompute, "Save memory in a model of text by evaluating each layer twice");
  add_device_options(command, s, "bf16 on tensor cores, else fp32");
  return save;
}
