// Checks gradients against finite differences.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "primitiv/graph/graph.h"
#include "primitiv/model/model.h"

namespace primitiv {

/// The settings of `check_gradients`.
struct GradientCheckOptions {
  double tolerance = 2e-3;     ///< The relative error that is allowed, besides float32's rounding.
  std::uint32_t samples = 64;  ///< Of a larger parameter, only this many elements are checked.
  bool second_order = false;   ///< If the gradients agree, check their own, as `functions::grad` gives them.
};

/// The result of `check_gradients`. It describes the comparison that failed worst, or came closest to failing.
struct GradientReport {
  /// Whether every parameter could be checked, and all its gradients agreed.
  bool ok() const { return checked > 0 && error <= 1 && unchecked.empty(); }

  std::size_t parameter = 0;  ///< The position of the parameter in the list.
  Shape shape;                ///< The shape of that parameter.
  /// The index of the element in storage order. Unless `in_double`, it is the number of a random direction.
  std::uint32_t element = 0;
  double analytic = 0;      ///< The gradient from the backward pass.
  double numeric = 0;       ///< The gradient from finite differences.
  double error = 0;         ///< The difference, as a multiple of what was allowed.
  std::size_t checked = 0;  ///< How many comparisons were made.
  std::size_t kinks = 0;    ///< How many were left out because the loss has no derivative there.
  bool in_double = true;    ///< False if the loss reads values on the host, and so had to be rerun in float.
  /// The positions of the parameters that could not be checked, because of kinks or rounding.
  std::vector<std::size_t> unchecked = {};
  /// The parameter's path in a model, or "input" and its position. Otherwise it is empty.
  std::string name = {};
  bool second_order = false;  ///< Whether this is about second derivatives.
  /// Whether it is the gradient of training, with fused kernels, batches and rounding, that disagrees with the plain
  /// one. `numeric` is then the plain one.
  bool in_training = false;
};

/// Prints the report as a sentence.
PRIMITIV_API std::ostream &operator<<(std::ostream &out, const GradientReport &report);

/// Compares the gradient of the sum of `loss()` for each parameter that is not frozen with finite differences. `loss`
/// runs with a default graph of its own. Dropout masks and `stop_gradient` values are held fixed, and all parameters
/// and the random sequence are left as they were. Throws if a parameter is null or invalid, or none can be trained.
PRIMITIV_API GradientReport check_gradients(const std::function<Node()> &loss, const std::vector<Parameter *> &params,
                                            const GradientCheckOptions &options = {});

/// The same for a model's parameters.
PRIMITIV_API GradientReport check_gradients(const std::function<Node()> &loss, Model &model,
                                            const GradientCheckOptions &options = {});
/// The same for inputs, which `loss` gets as Nodes. Throws if there are none, or one is invalid or holds ids.
PRIMITIV_API GradientReport check_gradients(const std::function<Node(const std::vector<Node> &)> &loss,
                                            const std::vector<Tensor> &inputs,
                                            const GradientCheckOptions &options = {});

}  // namespace primitiv
