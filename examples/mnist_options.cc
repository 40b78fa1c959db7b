#include "mnist_options.h"

#include <unistd.h>

#include <CLI/CLI.hpp>

#include "common/files.h"
#include "common/terminal.h"
#include "precisions.h"

namespace {

void check_outputs(const Settings &s) {
  FileOptions inputs = files_in({"--data", find_data(s).folder});
  std::erase_if(
      inputs, [](const FileOption &file) { return file.path.filename().string().find("-ubyte") == std::string::npos; });
  inputs.push_back({"--load", s.load});
  require_separate_files(inputs, {{"--checkpoint", s.checkpoint}, {"--save", s.save}, {"--report", s.report}});
}

}  // namespace

Settings read_settings(int argc, char **argv, const char *purpose) {
  Settings s;
  CLI::App app(purpose);
  app.failure_message(usage_failure);
  app.option_defaults()->always_capture_default();
  app.add_option("--data", s.data, "The folder of the four IDX files")->type_name("DIR");
  app.add_option("--device", s.device, "auto, naive, eigen, opencl, opencl:P:D, cuda, cuda:N, clblast or opengl")
      ->type_name("SPEC");
  app.add_option("--model", s.model, "The network")->check(CLI::IsMember({"mlp", "cnn"}));
  app.add_option("--epochs", s.epochs, "Passes over the training images; 0 only tests");
  app.add_option("--seed", s.seed, "For the first weights, the dropout and the order of the images");
  app.add_option("--load", s.load, "Start from the weights in this file")->type_name("FILE");
  app.add_option("--save", s.save, "Write the weights to this file, after each epoch")->type_name("FILE");
  app.add_option("--checkpoint", s.checkpoint, "Keep the whole run in this file, and continue from it")
      ->type_name("FILE");
  app.add_option("--report", s.report, "Write curves and mistakes to this page")->type_name("FILE.html");
  app.add_option("--log", s.log, "Log the loss and the accuracy in this folder, as CSV and for TensorBoard")
      ->type_name("DIR");
  app.add_flag("--deterministic", s.deterministic, "Make a GPU give the same bits on every run");
  std::string precision = "fp32";
  app.add_option("--precision", precision, "Of products; bf16 is mixed precision")->check(CLI::IsMember(PRECISIONS));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    std::exit(app.exit(error));
  }
  s.precision = PRECISIONS.at(precision);
  s.gives_seed = app.count("--seed") > 0;
  check_outputs(s);
  return s;
}

DataSet find_data(const Settings &s) {
  if (!s.data.empty()) return {"the files", s.data};
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  const std::string digits = (cache && *cache ? cache : std::string(home ? home : "") + "/.cache") + "/primitiv/mnist";
  if (access(digits.c_str(), R_OK) == 0) return {"MNIST", digits};
  return {"Fashion-MNIST (the MNIST digits are not in the cache)", "/usr/share/datasets/fashion-mnist"};
}
