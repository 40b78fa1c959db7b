// What the examples find out about a model before they save it.
#pragma once

#include <primitiv/primitiv.h>

// Throws if an element is NaN or infinite. `what` names the values.
inline void require_finite(const primitiv::Tensor &values, const std::string &what) {
  namespace F = primitiv::functions;
  const std::vector<float> is_finite = F::min(F::flatten(F::less(F::abs(values), INFINITY)), 0).to_vector();
  if (std::ranges::count(is_finite, 0) > 0)
    throw std::runtime_error("training diverged or the weights are damaged: there is NaN or infinity in " + what);
}

inline void require_finite(const primitiv::Model &model) {
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    std::string name;
    for (const std::string &part : path) name += (name.empty() ? "" : ".") + part;
    require_finite(parameter->value(), name);
  }
}
