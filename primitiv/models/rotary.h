// Rotary positions (Su et al., 2021), with the ways in which published models scale them to longer texts.
#pragma once

#include "primitiv/models/json.h"
#include "primitiv/models/pass.h"

namespace primitiv::models {

/// How fast each pair of a head's elements turns.
struct RotaryFrequencies {
  /// `parameters` are transformers' rope_parameters, and `config` has the settings around them. Throws on a rope_type
  /// other than default, linear, llama3 and yarn.
  RotaryFrequencies(const Json &parameters, double usual_base, const Json &config, u32 head_width, u32 context);

  std::vector<float> radians;  ///< For each pair, its angle at position 1.
  float amplitude = 1;         ///< A factor on the result.
};

/// The cosines and sines of one pass, which all its layers share.
template <NodeOrTensor Var>
class Rotation {
 public:
  Rotation(const RotaryFrequencies &frequencies, const Pass<Var> &pass) {
    const u32 pairs = frequencies.radians.size(), columns = pass.positions.size();
    // The first half of a head turns the other way, which gives its sine the sign that it needs.
    std::vector<float> rates;
    for (const float sign : {-1.f, 1.f}) {
      for (const float radians : frequencies.radians) rates.push_back(sign * radians);
    }
    const Var positions = pass.input({1, 1, 1, columns}, {pass.positions.begin(), pass.positions.end()});
    const Var angles = F::broadcast(pass.input({pairs, 2}, rates), 3, columns) * positions;
    cosines_ = frequencies.amplitude * F::cos(angles);
    sines_ = frequencies.amplitude * F::sin(angles);
  }

  /// Turns each head of `x` {width, columns}.
  Var operator()(const Var &x) const {
    const Shape shape = x.shape(), table = cosines_.shape();
    const Var halves = F::reshape(x, table.resize_dim(2, shape[0] / (2 * table[0])));
    return F::reshape(F::cast(halves * cosines_ + F::flip(halves, 1) * sines_, x.type()), shape);
  }

 private:
  Var cosines_, sines_;
};

}  // namespace primitiv::models
