// Checks gradients against finite differences.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "primitiv/graph/graph.h"
#include "primitiv/model/model.h"

namespace primitiv {

struct GradientCheckOptions {
  double tolerance = 2e-3;     ///< Relative. Rounding in float32 is allowed for besides.
  std::uint32_t samples = 64;  ///< Of a larger parameter, only this many elements are checked.
  bool second_order = false;   ///< If the gradients agree, check their own, as `functions::grad` gives them.
};

/// The comparison that came closest to failing, or failed worst. It streams as a sentence.
struct GradientReport {
  bool ok() const { return checked > 0 && error <= 1 && unchecked.empty(); }

  std::size_t parameter = 0;  ///< Its position in the list.
  Shape shape;
  std::uint32_t element = 0;  ///< In storage order; unless `in_double`, the number of a random direction.
  double analytic = 0, numeric = 0;
  double error = 0;         ///< The difference, as a multiple of what was allowed.
  std::size_t checked = 0;  ///< Comparisons made,
  std::size_t kinks = 0;    ///< and left out because the loss has no derivative there.
  bool in_double = true;    ///< False if the loss reads values on the host, and so had to be rerun in float.
  /// The positions of the parameters on which kinks or rounding allowed no verdict.
  std::vector<std::size_t> unchecked = {};
  std::string name = {};      ///< Of the parameter: its path in a model, or "input" and its position. Else empty.
  bool second_order = false;  ///< Whether this is about second derivatives.
  /// Whether it is the gradient of training, with fused kernels, batches and rounding, that disagrees with the plain
  /// one. `numeric` is then the plain one.
  bool in_training = false;
};

std::ostream &operator<<(std::ostream &out, const GradientReport &report);

/// Compares the gradient of the sum of `loss()` for each parameter that is not frozen with finite differences. `loss`
/// runs with a default graph of its own. Dropout masks and `stop_gradient` values are held fixed, and all parameters
/// and the random sequence are left as they were. Throws if a parameter is null or invalid, or none can be trained.
GradientReport check_gradients(const std::function<Node()> &loss, const std::vector<Parameter *> &params,
                               const GradientCheckOptions &options = {});

/// The same for a model's parameters.
GradientReport check_gradients(const std::function<Node()> &loss, Model &model,
                               const GradientCheckOptions &options = {});
/// The same for inputs, which `loss` gets as Nodes. Throws if there are none, or one is invalid or holds ids.
GradientReport check_gradients(const std::function<Node(const std::vector<Node> &)> &loss,
                               const std::vector<Tensor> &inputs, const GradientCheckOptions &options = {});

}  // namespace primitiv
