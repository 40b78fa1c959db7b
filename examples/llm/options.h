// The command line of llm.
#pragma once

#include <CLI/CLI.hpp>

#include "../common/terminal.h"

struct Settings {
  std::string model, device = "auto", prompt, logits, text, save;
  unsigned tokens = 64, steps = 100, batch = 4, context = 128, rank = 8, seed = 1;
  float temperature = 0, rate = 0;
  bool prints_ids = false, lora = false, in_order = false, overwrites = false;
};

inline void add_options(CLI::App &app, Settings &s) {
  const CLI::Range positive(1U, 1000000000U, "POSITIVE");
  app.failure_message(usage_failure);
  app.require_subcommand(1);
  app.footer(
      "A model's folder: hf download HuggingFaceTB/SmolLM2-135M-Instruct --local-dir smollm2 "
      "--include '*.json' --include '*.safetensors'");
  app.option_defaults()->always_capture_default();
  CLI::App *generate = app.add_subcommand("generate", "Continue a prompt, and print it all");
  CLI::App *finetune = app.add_subcommand("finetune", "Train on a text, and write a folder that transformers loads");
  CLI::App *tokenize = app.add_subcommand("tokenize", "Print the ids of a text's tokens");
  for (CLI::App *command : {generate, finetune, tokenize}) {
    command->add_option("--model", s.model, "A folder with config.json, tokenizer.json and safetensors")
        ->required()
        ->check(CLI::ExistingDirectory);
  }
  for (CLI::App *command : {finetune, tokenize})
    command->add_option("--text", s.text, "A UTF-8 file")->required()->type_name("FILE");

  generate->add_option("--prompt", s.prompt, "The beginning of the text")->required();
  generate->add_option("--tokens", s.tokens, "The most tokens to add; the model may end its text sooner");
  generate->add_option("--temperature", s.temperature, "Draw each token; 0 takes the likeliest")
      ->check(CLI::Range(0.f, 100.f));
  generate->add_flag("--ids", s.prints_ids, "Print the tokens' ids instead of their text");
  generate->add_option("--logits", s.logits, "Write the prompt's logits to a .npy file, as [vocabulary, tokens]")
      ->type_name("FILE");

  finetune->add_option("--save", s.save, "A new or empty folder to write, also after Ctrl-C")
      ->required()
      ->type_name("DIR");
  finetune->add_flag("--overwrite", s.overwrites, "Replace that folder and all that it holds");
  finetune->add_option("--steps", s.steps, "Updates of the weights")->check(positive);
  finetune->add_option("--batch", s.batch, "Windows in a step")->check(CLI::Range(1U, 65536U));
  finetune->add_option("--context", s.context, "Tokens in a window, if the model and the text allow")->check(positive);
  finetune->add_option("--rate", s.rate, "The learning rate")
      ->check(CLI::PositiveNumber)
      ->default_str("5e-5, or 5e-4 with --lora");
  CLI::Option *lora =
      finetune->add_flag("--lora", s.lora, "Train an adapter; save it merged, and alone in DIR/adapter");
  finetune->add_option("--rank", s.rank, "The adapter's rank")->check(CLI::Range(1U, 1024U))->needs(lora);
  finetune->add_flag("--in-order", s.in_order, "Take the windows from first to last, and not shuffled");

  for (CLI::App *command : {generate, finetune}) {
    command->add_option("--seed", s.seed, "For all that is random");
    command->add_option("--device", s.device, "auto, eigen, opencl, cuda or another device")->type_name("SPEC");
  }
}
