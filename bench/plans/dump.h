// The files that describe one workload on one device, which .ci/compare-plans reads:
//
//   DEVICE/WORKLOAD/plans.txt      each plan that was made
//   DEVICE/WORKLOAD/launches.txt   each run of a plan, and the kernel and the size of each of its launches
//   DEVICE/WORKLOAD/arguments.txt  for each run, a checksum of the constants, sizes and addresses that it was given
//   DEVICE/WORKLOAD/kernels.txt    the file of each kernel, in the order of their first launches
//   DEVICE/WORKLOAD/totals.txt     the steps and launches that ran, and the peak of memory in bytes
//   kernels/CHECKSUM.cl            the source of a kernel, stored once for all workloads
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace bench {

class Dump {
 public:
  struct Kernel {
    std::string source;
    std::optional<std::size_t> number;  ///< Given at its first launch.
  };

  /// Returns the number of the plan.
  std::size_t add_plan(const std::string &description);
  /// Returns the kernel with this source, which lives as long as the dump.
  Kernel &add_kernel(const std::string &source);
  /// These two belong to the run that ends next.
  void add_launch(Kernel &kernel, std::size_t groups, std::size_t group_size);
  void add_arguments(std::span<const std::byte> bytes);
  void end_run(std::size_t plan, std::size_t steps, std::size_t launches);
  /// A benchmark may use several devices in turn.
  void add_peak(std::size_t bytes) { peak_bytes_ = std::max(peak_bytes_, bytes); }

  /// `name` is DEVICE/WORKLOAD. Throws if a file cannot be written.
  void write(const std::filesystem::path &folder, const std::string &name) const;

 private:
  std::string plans_, launches_, arguments_;
  std::string launches_of_run_, arguments_of_run_;
  std::unordered_map<std::string, Kernel> kernels_;  ///< By their sources.
  std::vector<const Kernel *> launched_kernels_;
  std::size_t plan_count_ = 0, run_count_ = 0, step_count_ = 0, launch_count_ = 0, peak_bytes_ = 0;
};

}  // namespace bench
