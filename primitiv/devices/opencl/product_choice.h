// Decides how each product runs: by a stored tuning result or else by estimate, and only once the kernel is verified.
#pragma once

#include "primitiv/devices/opencl/product_launch.h"

namespace primitiv::devices::opencl {

class ProductChooser {
 public:
  enum class Policy {
    ESTIMATE,  ///< Stored results where there are any.
    TUNE,      ///< A product without a stored result is timed under the likely settings and CLBlast.
    CLBLAST,   ///< CLBlast takes all matrix products.
  };

  ProductChooser(Queue &queue, Policy policy);

  /// TUNE if PRIMITIV_TUNE is 1, and ESTIMATE if it is 0, empty or unset. Throws for other values.
  static Policy policy_of_environment();

  /// Throws if nothing computes the product correctly on this device.
  Setting choose(const plan::Step &step);
  /// Empty if there are several steps and they cannot share a launch.
  std::optional<ProductLaunch> prepare(std::span<const plan::Step> steps);

 private:
  std::vector<Setting> candidates(const plan::Step &step, const std::string &problem);
  std::optional<Setting> tune(const plan::Step &step, const std::vector<Setting> &ranked);
  bool is_verified(const plan::Step &step, const Setting &setting);

  Queue &queue_;
  Policy policy_;
  DiskCache tuned_;
  std::unordered_map<std::string, Setting> chosen_;  ///< By problem.
  std::unordered_map<std::string, bool> verdicts_;   ///< By kernel.
  std::string last_failure_;
};

}  // namespace primitiv::devices::opencl
