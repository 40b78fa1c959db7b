// Sends tokens to the experts that they have chosen, and brings the results back. An assignment is one choice of one
// token. Both directions are gathers, so neither they nor their gradients need atomic additions.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// Sorts the assignments by expert, stably. Its argument is the chosen experts, {choices, tokens}.
struct SortAssignments {
  /// Its results, which are U32 of {1, assignments}.
  enum Result : std::uint8_t {
    ORDER,   ///< The assignment at each place.
    TOKENS,  ///< The token at each place.
    PLACES,  ///< The place of each assignment.
    RESULTS
  };

  static Traits traits() { return {}; }
  static void forward(Forward &f, std::span<Tensor> results);
};

/// Copies each column of x {width, tokens} to its places. If it `combines`, it is the transpose of that, and adds up
/// the columns at each token's places. Its arguments are x, and TOKENS and PLACES as above.
struct Dispatch {
  bool combines;
  u32 choices;

  static constexpr std::array ATTRIBUTES{"combines", "choices"};
  static Traits traits() { return {.keep = KEEP_X1 | KEEP_X2}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
