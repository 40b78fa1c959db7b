// Attention, and the rotary positions that go with it.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// The arguments are the queries, keys and values, and then the mask, the bias and the packing's bounds if there
/// are any.
struct Attention {
  u32 heads, kv_heads;
  bool causal;
  u32 window;  ///< 0 for none.
  float scale, softcap, dropout;
  bool has_mask, has_bias, is_packed;

  static constexpr std::array ATTRIBUTES{"heads",   "kv_heads", "causal", "window", "scale",
                                         "softcap", "dropout",  "mask",   "bias",   "packed"};
  Traits traits() const {
    return {.keep = KEEP_X | KEEP_Y, .batching = dropout > 0 ? Batching::IN_ORDER : Batching::NEVER};
  }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct Rotary {
  u32 heads, first_position;
  float base;

  static constexpr std::array ATTRIBUTES{"heads", "first_position", "base"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// As Rotary, but a second argument holds the position of each token as an id.
struct RotaryAt {
  u32 heads;
  float base;

  static constexpr std::array ATTRIBUTES{"heads", "base"};
  static Traits traits() { return {.keep = KEEP_X1, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
