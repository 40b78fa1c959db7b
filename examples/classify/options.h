// The command line of classify.
#pragma once

#include <CLI/CLI.hpp>

#include "../common/terminal.h"

struct Settings {
  std::string model, images, held_out, save, device = "auto";
  unsigned epochs = 3, batch = 32, size = 0, seed = 1;
  float rate = 0.001f, least_area = 0.7f;
  bool keeps_sides = false, skips_damaged = false, overwrites = false;
};

inline void add_options(CLI::App &app, Settings &s) {
  app.failure_message(usage_failure);
  app.footer(
      "A model's folder: hf download timm/resnet18.a1_in1k --local-dir resnet18 --include '*.json' "
      "--include '*.safetensors'");
  app.add_option("--model", s.model, "A folder with timm's config.json and safetensors")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--images", s.images,
                 "A folder with a subfolder of images for each class, or with two such folders, train and val")
      ->required()
      ->type_name("DIR");
  app.add_option("--held-out", s.held_out, "Images to test on; else those in val, or every fifth of each class")
      ->type_name("DIR");
  CLI::Option *save =
      app.add_option("--save", s.save, "A new or empty folder to write for timm, also after Ctrl-C")->type_name("DIR");
  app.add_flag("--overwrite", s.overwrites, "Replace that folder and all that it holds")->needs(save);
  app.add_option("--size", s.size, "The side of the images in pixels; else the model's own")
      ->check(CLI::Range(33, 4096));
  app.option_defaults()->always_capture_default();
  app.add_option("--epochs", s.epochs, "Passes over the images")->check(CLI::Range(1, 100000));
  app.add_option("--batch", s.batch, "Images in a step")->check(CLI::Range(1, 65536));
  app.add_option("--rate", s.rate, "The peak learning rate")->check(CLI::PositiveNumber);
  app.add_option("--least-area", s.least_area, "The least share of an image that a random crop keeps")
      ->check(CLI::Range(0.01f, 1.f));
  app.add_flag("--no-flip", s.keeps_sides, "Do not mirror images at random, as for writing");
  app.add_flag("--skip-damaged", s.skips_damaged, "Leave out and list the files that cannot be read");
  app.add_option("--seed", s.seed, "For the new layer, the order and the crops");
  app.add_option("--device", s.device, "auto, eigen, opencl, cuda or another device")->type_name("SPEC");
}
