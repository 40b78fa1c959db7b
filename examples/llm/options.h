// The command line of llm.
#pragma once

#include "../common/fine_tuning_options.h"

struct Settings : RunSettings {
  std::string adapter, logits, system, variables, text, held_out;
  std::optional<std::string> prompt;
  std::optional<unsigned> tokens;
  std::optional<float> temperature;
  std::optional<primitiv::ElementType> saved_type;
  primitiv::models::ExampleOptions reading;
  primitiv::models::AdapterOptions adapting;
  float held_out_share = 0;
  unsigned evaluate_every = 0;
  bool prints_ids = false, lora = false, saves_adapter_only = false, in_order = false, has_dropout = false;
};

inline void add_generation_options(CLI::App &generate, CLI::App &chat, Settings &s) {
  generate.add_option("--prompt", s.prompt, "The beginning of the text")->required();
  generate.add_option("--tokens", s.tokens, "The most tokens to add; the model may end its text sooner")
      ->default_str("64");
  generate.add_flag("--ids", s.prints_ids, "Print the tokens' ids instead of their text");
  generate.add_option("--logits", s.logits, "Write the prompt's logits to a .npy file, as [vocabulary, tokens]")
      ->type_name("FILE");
  chat.add_option("--prompt", s.prompt, "One message to answer; else each line of the input is one");
  chat.add_option("--system", s.system, "The system message; else the template's own");
  chat.add_option("--tokens", s.tokens, "The most tokens of an answer")->default_str("the model's, or 1024");
  chat.add_option("--variables", s.variables, "For the template, such as '{\"enable_thinking\": false}'")
      ->type_name("JSON");
  for (CLI::App *command : {&generate, &chat}) {
    command->add_option("--temperature", s.temperature, "Draw each token; 0 takes the likeliest")
        ->check(CLI::Range(0.f, 100.f))
        ->default_str(command == &chat ? "the model's" : "0");
    command->add_option("--adapter", s.adapter, "A folder with a LoRA of PEFT")->check(CLI::ExistingDirectory);
    add_device_options(*command, s, "fp32");
  }
}

inline void add_finetune_options(CLI::App &finetune, Settings &s) {
  using primitiv::ElementType, primitiv::models::TextFormat;
  finetune.add_option("--text,--data", s.text, "A UTF-8 text, or JSONL with messages, prompt and completion, or text")
      ->required()
      ->type_name("FILE");
  add_choice(finetune, "--format", s.reading.format,
             std::map<std::string, TextFormat>{{"text", TextFormat::PLAIN}, {"jsonl", TextFormat::JSONL}},
             "The kind of that file; else its name and first line tell");
  finetune.add_option("--context", s.reading.context, "Tokens in a window or an example, if the model allows")
      ->check(POSITIVE)
      ->default_str("128, or 2048 for JSONL");
  CLI::Option *held_out =
      finetune.add_option("--held-out", s.held_out, "Data to measure the loss on")->type_name("FILE");
  finetune.add_option("--held-out-share", s.held_out_share, "Or the share of the data to set aside for that")
      ->check(CLI::Range(0.f, 0.9f))
      ->excludes(held_out);
  finetune.add_option("--evaluate-every", s.evaluate_every, "Steps between held-out losses; else a fifth of all")
      ->check(POSITIVE);
  add_training_options(finetune, s)->required();
  finetune.get_option("--batch")->default_str("4, or 8 for JSONL");
  finetune.get_option("--steps")->default_str("100, or about that but whole epochs for JSONL");
  finetune.get_option("--rate")->default_str("5e-5, or 5e-4 with --lora");
  finetune.get_option("--schedule")->default_str("constant");
  finetune.add_flag("--dropout", s.has_dropout, "Apply the dropout of the model's configuration");
  finetune.add_flag("--in-order", s.in_order, "Take the examples from first to last, and not shuffled");
  add_choice(finetune, "--dtype", s.saved_type,
             std::map<std::string, ElementType>{
                 {"float32", ElementType::F32}, {"bfloat16", ElementType::BF16}, {"float16", ElementType::F16}},
             "The type of the saved weights; else the one that they were stored in");

  CLI::Option *lora = finetune.add_flag("--lora", s.lora, "Train an adapter; save it merged, and alone in DIR/adapter");
  finetune.add_option("--rank", s.adapting.rank, "The adapter's rank")
      ->check(CLI::Range(1U, 1024U))
      ->capture_default_str()
      ->needs(lora);
  finetune.add_option("--alpha", s.adapting.alpha, "Its alpha; else twice the rank")
      ->check(CLI::PositiveNumber)
      ->needs(lora);
  finetune.add_option("--targets", s.adapting.targets, "Its layers, as in q_proj,v_proj, or all-linear")
      ->delimiter(',')
      ->needs(lora);
  finetune.add_flag("--adapter-only", s.saves_adapter_only, "Save no merged model")->needs(lora);
}

inline void add_options(CLI::App &app, Settings &s) {
  app.failure_message(usage_failure);
  app.require_subcommand(1);
  app.footer(
      "A model's folder: hf download HuggingFaceTB/SmolLM2-135M-Instruct --local-dir smollm2 "
      "--include '*.json' --include '*.jinja' --include '*.safetensors'");
  CLI::App *generate = app.add_subcommand("generate", "Continue a prompt, and print it all");
  CLI::App *chat = app.add_subcommand("chat", "Answer a message, or converse, by the model's chat template");
  CLI::App *finetune =
      app.add_subcommand("finetune", "Train on a text or on conversations, and write a model's folder");
  CLI::App *tokenize = app.add_subcommand("tokenize", "Print the ids of a text's tokens");
  for (CLI::App *command : {generate, chat, finetune, tokenize}) {
    command->add_option("--model", s.model, "A folder with config.json, tokenizer.json and safetensors")
        ->required()
        ->check(CLI::ExistingDirectory);
  }
  tokenize->add_option("--text", s.text, "A UTF-8 file")->required()->type_name("FILE");
  add_generation_options(*generate, *chat, s);
  add_finetune_options(*finetune, s);
}
