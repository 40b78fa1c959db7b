// The subcommands of `primitiv`. Each prints on standard output, and throws an Error if it fails.
#pragma once

#include <string>
#include <vector>

#include "primitiv/base/precision.h"

namespace primitiv::cli {

void list_devices(bool as_json);

std::vector<std::string> check_names();
/// Runs the named cases, or all if there are none.
void check(const std::string &spec, const std::vector<std::string> &names, bool as_json);

/// `sizes` are like "512x200x784"; if there are none, squares are tuned.
void tune(const std::string &spec, Precision precision, const std::vector<std::string> &sizes);

void inspect(const std::string &path, bool as_json);
void convert(const std::string &from, const std::string &to);

/// Each run is the folder of a log, its CSV file, or a checkpoint.
void report(const std::vector<std::string> &runs, const std::string &page);

}  // namespace primitiv::cli
