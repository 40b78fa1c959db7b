// The command line of classify.
#pragma once

#include "../common/fine_tuning_options.h"

struct Settings : RunSettings {
  std::string images, texts, held_out, logits;
  std::vector<std::string> inputs;
  primitiv::models::TextColumns columns;
  primitiv::models::Augmentation augmentation;
  unsigned size = 0, context = 0;
  bool keeps_sides = false, trains_on_all = false;
};

inline void add_data_options(CLI::App &command, Settings &s, const std::string &help_on_images) {
  command.add_option("--model", s.model, "A folder of transformers or timm, with config.json and safetensors")
      ->required()
      ->check(CLI::ExistingDirectory);
  CLI::Option *images = command.add_option("--images", s.images, help_on_images)->type_name("DIR");
  command.add_option("--texts", s.texts, "A CSV, TSV or JSONL file")->type_name("FILE")->excludes(images);
  command.add_option("--text-column", s.columns.text, "Its column of texts; else text, or a name like it");
  command.add_option("--label-column", s.columns.label, "Its column of labels; else label, or a name like it");
  command.add_option("--encoding", s.columns.csv.encoding, "Of a CSV file")->capture_default_str();
  command.add_option("--separator", s.columns.csv.separator, "Between its cells; else it is detected");
  command.add_option("--header-line", s.columns.csv.header_line, "The line of its columns' names; else it is detected");
  command.add_flag_callback(
      "--no-header", [&s] { s.columns.csv.has_header = false; }, "Its columns are named 0, 1 and so on");
  command.add_option("--context", s.context, "The most tokens of a text; else the model's limit")->check(POSITIVE);
  command.add_option("--size", s.size, "The side of the images in pixels; else the model's own")
      ->check(CLI::Range(16, 4096));
  command.add_flag("--skip-damaged", s.augmentation.skip_damaged, "Leave out and list the images that cannot be read");
}

inline void add_options(CLI::App &app, Settings &s) {
  app.failure_message(usage_failure);
  app.require_subcommand(1);
  app.footer(
      "A model's folder: hf download timm/resnet18.a1_in1k --local-dir resnet18 --include '*.json' "
      "--include '*.safetensors'");
  CLI::App *finetune = app.add_subcommand("finetune", "Train on labelled images or texts. The word may be left out");
  CLI::App *predict = app.add_subcommand("predict", "Print the likeliest class of each image or text, as CSV");
  CLI::App *evaluate = app.add_subcommand("evaluate", "Print the accuracy on labelled images or texts, for each class");
  app.set_help_flag();
  app.set_help_all_flag("-h,--help", "Print this help message and exit");

  add_data_options(*finetune, s, "A folder with a subfolder for each class, or with two such folders, train and val");
  CLI::Option *held_out =
      finetune->add_option("--held-out", s.held_out, "Data to test on; else val, or every fifth sample of each class")
          ->type_name("PATH");
  finetune->add_flag("--no-held-out", s.trains_on_all, "Set no samples aside")->excludes(held_out);
  add_training_options(*finetune, s);
  finetune->get_option("--epochs")->default_str("3, or more for few samples");
  finetune->get_option("--batch")->default_str("32, or less for few samples");
  finetune->get_option("--rate")->default_str("by the architecture");
  finetune->get_option("--schedule")->default_str("cosine");
  finetune
      ->add_option("--least-area", s.augmentation.least_area, "The least share of an image that a random crop keeps")
      ->check(CLI::Range(0.01f, 1.f))
      ->capture_default_str();
  finetune->add_flag("--no-flip", s.keeps_sides, "Do not mirror images at random, as for writing");

  add_data_options(*predict, s, "A folder with images at any depth, or one image");
  predict->add_option("inputs", s.inputs, "Images, folders of them, or the texts themselves");
  predict->add_option("--logits", s.logits, "Write the logits to a .npy file, as [samples, classes]")
      ->type_name("FILE");
  add_device_options(*predict, s, "fp32");

  add_data_options(*evaluate, s, "A folder with a subfolder for each class; of train and val, the latter is taken");
  add_device_options(*evaluate, s, "fp32");
}

// The arguments as CLI11 takes them, last first, with the command finetune unless they name one.
inline std::vector<std::string> arguments_of(int argc, char **argv) {
  std::vector<std::string> arguments(std::reverse_iterator(argv + argc), std::reverse_iterator(argv + 1));
  if (argc > 1 && argv[1][0] == '-' && arguments.back() != "-h" && arguments.back() != "--help")
    arguments.emplace_back("finetune");
  return arguments;
}
