// Rotary positions (Su et al., 2021), which turn pairs from the two halves of each head.
#pragma once

#include <cmath>

#include "language_model.h"

template <typename Var>
class Rotary {
 public:
  Rotary(unsigned head_width, float base, unsigned first_position, unsigned length) {
    const unsigned half = head_width / 2;
    std::vector<float> cosines, sines;
    for (unsigned position = first_position; position < first_position + length; ++position) {
      for (unsigned i = 0; i < head_width; ++i) {
        const float angle = position * (1 / std::pow(base, static_cast<float>(i % half) / half));
        cosines.push_back(std::cos(angle));
        sines.push_back(i < half ? -std::sin(angle) : std::sin(angle));
      }
    }
    cosines_ = F::input<Var>({half, 2, 1, length}, cosines);
    sines_ = F::input<Var>({half, 2, 1, length}, sines);
  }

  // {heads * head_width, length}, kept.
  Var operator()(const Var &x) const {
    const unsigned half = cosines_.shape()[0], heads = x.shape()[0] / (2 * half);
    const Var pairs = F::reshape(x, {half, 2, heads, x.shape()[1]});
    return F::reshape(pairs * F::broadcast(cosines_, 2, heads) + F::flip(pairs, 1) * F::broadcast(sines_, 2, heads),
                      x.shape());
  }

 private:
  Var cosines_, sines_;
};
