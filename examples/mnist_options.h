// The command line of mnist and mnist_mpi.
#pragma once

#include <primitiv/primitiv.h>

#include <string>

struct Settings {
  std::string data, device = "auto", model = "mlp", load, save, checkpoint, report, log;
  unsigned epochs = 10, seed = 1;
  bool deterministic = false;
  bool gives_seed = false;  // Unless it is given, a continued run keeps its own.
  primitiv::Precision precision = primitiv::Precision::FP32;
};

// Ends the program after --help, or if an option is wrong. Throws if an output would replace an input or another
// output.
Settings read_settings(int argc, char **argv, const char *purpose);

struct DataSet {
  std::string name, folder;
};

// Without --data: the digits if `./run mnist --download` has fetched them, and otherwise Debian's package.
DataSet find_data(const Settings &s);
