// Collects the plans, kernels and launches of one workload, and writes them to files.
#include "bench/plans/dump.h"

#include <fmt/core.h>

#include <fstream>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

namespace fs = std::filesystem;

std::string checksum(const std::string &bytes) { return fmt::format("{:016x}", std::hash<std::string>()(bytes)); }

void write_file(const fs::path &path, const std::string &text) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path.string());
}

}  // namespace

std::size_t Dump::add_plan(const std::string &description) {
  plans_ += fmt::format("plan {}\n{}", plan_count_, description);
  return plan_count_++;
}

Dump::Kernel &Dump::add_kernel(const std::string &source) {
  return kernels_.try_emplace(source, Kernel{source, {}}).first->second;
}

// Kernels are not numbered as they are compiled, because that order depends on the length of their comments.
void Dump::add_launch(Kernel &kernel, std::size_t groups, std::size_t group_size) {
  if (!kernel.number) {
    kernel.number = launched_kernels_.size();
    launched_kernels_.push_back(&kernel);
  }
  launches_of_run_ += fmt::format("  kernel {}: {} groups of {}\n", *kernel.number, groups, group_size);
}

void Dump::add_arguments(std::span<const std::byte> bytes) {
  arguments_of_run_.append(reinterpret_cast<const char *>(bytes.data()), bytes.size());
}

void Dump::end_run(std::size_t plan, std::size_t steps, std::size_t launches) {
  launches_ += fmt::format("run {}: plan {}\n{}", run_count_, plan, std::exchange(launches_of_run_, {}));
  arguments_ += fmt::format("run {}: {}\n", run_count_, checksum(std::exchange(arguments_of_run_, {})));
  ++run_count_;
  step_count_ += steps;
  launch_count_ += launches;
}

void Dump::write(const fs::path &folder, const std::string &name) const {
  std::string kernels;
  for (const Kernel *kernel : launched_kernels_) {
    const std::string file = "kernels/" + checksum(kernel->source) + ".cl";
    if (!fs::exists(folder / file)) write_file(folder / file, kernel->source);
    kernels += file + "\n";
  }
  write_file(folder / name / "plans.txt", plans_);
  write_file(folder / name / "launches.txt", launches_);
  write_file(folder / name / "arguments.txt", arguments_);
  write_file(folder / name / "kernels.txt", kernels);
  write_file(folder / name / "totals.txt",
             fmt::format("steps {}\nlaunches {}\npeak_bytes {}\n", step_count_, launch_count_, peak_bytes_));
}

}  // namespace bench
