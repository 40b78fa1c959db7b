// The command line of char_lm. The defaults are nanoGPT's setting for a CPU.
#pragma once

#include <primitiv/primitiv.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "char_lm_text.h"
#include "common/terminal.h"
#include "precisions.h"

struct Settings {
  std::string text, model = "gpt", device = "auto", precision = "fp32", save, checkpoint, log;
  unsigned layers = 4, heads = 4, width = 128, context = 64, batch = 12, steps = 2000, every = 250, sample = 300,
           seed = 1;
  float dropout = 0, rate = 0.001f;
  bool deterministic = false;
  bool gives_rate = false, gives_seed = false;  // Unless they are given, a continued run keeps its own.
};

// Without --save, a model goes to the first of char_lm.safetensors, char_lm-2.safetensors, ... that is not taken.
inline std::string default_file(unsigned number) {
  return "char_lm" + (number > 1 ? "-" + std::to_string(number) : "") + ".safetensors";
}
inline unsigned first_unused_file() {
  unsigned number = 1;
  while (std::filesystem::exists(std::filesystem::symlink_status(default_file(number)))) ++number;
  return number;
}

inline void add_options(CLI::App &app, Settings &s) {
  const CLI::Range positive(1U, 1000000000U, "POSITIVE");
  app.failure_message(usage_failure);
  app.callback([&] {
    s.gives_rate = app.count("--rate") > 0;
    s.gives_seed = app.count("--seed") > 0;
  });
  app.add_option("--text", s.text, "A UTF-8 file of at most " + std::to_string(MOST_TEXT_MEBIBYTES) + " MiB")
      ->required()
      ->type_name("FILE");
  app.option_defaults()->always_capture_default();
  app.add_option("--model", s.model, "The network")->check(CLI::IsMember({"gpt", "lstm"}));
  app.add_option("--device", s.device, "auto, naive, eigen, opencl, opencl:P:D, cuda, cuda:N, clblast or opengl")
      ->type_name("SPEC");
  app.add_option("--precision", s.precision, "The arithmetic of products")->check(CLI::IsMember(PRECISIONS));
  app.add_option("--steps", s.steps, "Updates of the weights")->check(positive);
  app.add_option("--layers", s.layers, "Transformer blocks or LSTM layers")->check(positive);
  app.add_option("--heads", s.heads, "Attention heads; they must divide the width")->check(positive);
  app.add_option("--width", s.width, "Numbers for each character")->check(positive);
  app.add_option("--context", s.context, "Characters in a window")->check(positive);
  app.add_option("--batch", s.batch, "Windows in a step")->check(positive);
  app.add_option("--dropout", s.dropout, "The dropout rate");
  app.add_option("--rate", s.rate, "The peak learning rate")->check(CLI::PositiveNumber);
  app.add_option("--validate-every", s.every, "Steps between validations")->check(positive);
  app.add_option("--sample", s.sample, "Characters to write at the end");
  app.add_option("--seed", s.seed, "For the first weights, the windows, the dropout and the sample");
  app.add_option("--save", s.save,
                 "Where the best model is kept; else char_lm.safetensors, with a number if that exists")
      ->type_name("FILE");
  app.add_option("--checkpoint", s.checkpoint, "Keep the whole run in this file, and continue from it")
      ->type_name("FILE");
  app.add_option("--log", s.log, "Log the losses in this folder, as CSV and for TensorBoard")->type_name("DIR");
  app.add_flag("--deterministic", s.deterministic, "Make a GPU give the same bits on every run");
}
