// The `primitiv` command. It exits with 1 if its work fails, and with 2 if it was called wrongly.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "primitiv/base/require.h"
#include "primitiv/cli/commands.h"
#include "primitiv/version.h"

int main(int argc, char **argv) try {
  using namespace primitiv;
  const std::map<std::string, Precision> precisions = {
      {"fp32", Precision::FP32}, {"tf32x3", Precision::TF32X3}, {"tf32", Precision::TF32}, {"bf16", Precision::BF16}};
  std::string spec = "auto", precision = "fp32", page = "report.html", path, target;
  std::vector<std::string> items;
  bool as_json = false;

  CLI::App app("Looks at the devices and the files of the primitiv library.", "primitiv");
  app.set_version_flag("--version", "primitiv " PRIMITIV_VERSION);
  app.require_subcommand(0, 1);

  CLI::App *devices = app.add_subcommand("devices", "List the devices, and mark the one that auto takes");
  devices->callback([&] { cli::list_devices(as_json); });

  CLI::App *check = app.add_subcommand("check", "Compare a device's kernels with the reference");
  check->add_option("CASE", items, "What to run, instead of everything")->check(CLI::IsMember(cli::check_names()));
  check->callback([&] { cli::check(spec, items, as_json); });

  CLI::App *tune = app.add_subcommand("tune", "Find and store the fastest kernels for matrix products");
  tune->add_option("MxNxK", items, "An M x K matrix times a K x N one, and its two gradients; by default, squares");
  tune->add_option("--precision", precision, "Of the products")
      ->check(CLI::IsMember(precisions))
      ->capture_default_str();
  tune->callback([&] { cli::tune(spec, precisions.at(precision), items); });

  CLI::App *inspect = app.add_subcommand("inspect", "List a file's arrays with their shapes, ranges and NaN counts");
  inspect->add_option("FILE", path, "Safetensors, primitiv 0.4, .npy or IDX")->required();
  inspect->callback([&] { cli::inspect(path, as_json); });

  CLI::App *convert = app.add_subcommand("convert", "Turn a file of primitiv 0.4 into safetensors");
  convert->add_option("IN", path, "A saved parameter, model or optimizer")->required();
  convert->add_option("OUT", target, "The file to write")->required();
  convert->callback([&] { cli::convert(path, target); });

  CLI::App *report = app.add_subcommand("report", "Draw the curves of training runs on one HTML page");
  report->add_option("RUN", items, "The folder of a log, or the checkpoint of a run")->required();
  report->add_option("-o,--output", page, "The file to write")->capture_default_str();
  report->callback([&] { cli::report(items, page); });

  for (CLI::App *command : {check, tune}) {
    command->add_option("--device", spec, "A spec, as `primitiv devices` lists them")->capture_default_str();
  }
  for (CLI::App *command : {devices, check, inspect}) command->add_flag("--json", as_json, "Print JSON");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  PRIMITIV_REQUIRE(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "cannot write to standard output");
} catch (const std::exception &error) {
  std::fflush(stdout);
  fmt::print(stderr, "primitiv: {}\n", primitiv::detail::message_of(error));
  return 1;
}
