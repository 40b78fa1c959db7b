// Decides how each product runs: by a stored tuning result or else by estimate, and only once the kernel is verified.
#pragma once

#include <set>

#include "primitiv/devices/gpu/matmul/launch.h"

namespace primitiv::devices::gpu {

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

  /// Returns nothing if several steps, or a step and its prologue, cannot share a launch. Throws if no kernel computes
  /// the product correctly on this device. The choice is final only once its kernels are built; see
  /// `Compiler::with_built_kernels`.
  std::optional<ProductLaunch> prepare(const ProductSteps &steps, const plan::Loop *prologue = nullptr);
  /// The final choice for one step as it stands, even if `prepare` would transpose it.
  Setting choose(const plan::ProductStep &step);
  /// As `Backend::precision_for`.
  Precision precision_for(Precision wanted) const;

 private:
  std::optional<ProductLaunch> prepare_as_given(const ProductSteps &steps, const plan::Loop *prologue);
  Setting first_choice(const plan::ProductStep &step, bool has_prologue);
  std::vector<Setting> candidates(const plan::ProductStep &step, const std::string &problem, bool has_prologue);
  std::optional<Setting> tune(const plan::ProductStep &step, const std::vector<Setting> &ranked);
  std::string verdict_key(const plan::ProductStep &step, const Setting &setting) const;
  std::string fault_of(const plan::ProductStep &step, const ProductLaunch &launch);
  void reject(const plan::ProductStep &step, const Setting &setting, const std::string &fault);

  Queue &queue_;
  Policy policy_;
  DiskCache tuned_;
  std::unordered_map<std::string, Setting> chosen_;  ///< By problem.
  std::unordered_map<std::string, bool> verdicts_;   ///< False for a rejected setting, true for a verified CLBlast.
  std::string last_failure_;
  std::set<Precision> lost_precisions_;
};

}  // namespace primitiv::devices::gpu
