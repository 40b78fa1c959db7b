// Operations that move elements without changing them. Most are views, whose gradient is the inverse view.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

struct Slice {
  u32 axis, lower, upper;

  static constexpr std::array ATTRIBUTES{"dim", "lower", "upper"};
  Traits traits() const { return {.batching = by_sample_unless(axis == BATCH)}; }
  Tensor forward(Forward &f) const { return ops::slice(f.x(0), axis, lower, upper); }
  void backward(Backward &b) const { b.gx(0).add_slice(b.gy(), axis, lower); }
};

/// Has a result for each part of `size` along `axis`.
struct Split {
  u32 axis, size;

  static constexpr std::array ATTRIBUTES{"dim", "size"};
  Traits traits() const { return {.batching = by_sample_unless(axis == BATCH)}; }
  void forward(Forward &f, std::span<Tensor> results) const;
  void backward(Backward &b) const;
};

struct Concat {
  static Concat of(std::span<const Tensor *const> arguments, u32 axis);

  u32 axis;
  detail::RecycledVector<u32> ends;  ///< Of each argument along the axis, in the result.

  static constexpr std::array ATTRIBUTES{"dim", ""};
  Traits traits() const { return {.batching = by_sample_unless(axis == BATCH)}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct Pad {
  u32 dim, before, after;
  float value;

  static constexpr std::array ATTRIBUTES{"dim", "before", "after", "value"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const { return ops::pad(f.x(0), dim, before, after, value); }
  void backward(Backward &b) const { b.gx(0).add(ops::slice(b.gy(), dim, before, before + b.gx(0).shape()[dim])); }
};

/// Gives each sample these dims.
struct Reshape {
  Shape dims;

  static constexpr std::array ATTRIBUTES{"shape"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const { return ops::reshape(f.x(0), dims.resize_batch(f.x(0).shape().batch())); }
  void backward(Backward &b) const {
    b.gx(0).add(ops::reshape(b.gy(), b.gx(0).shape().resize_batch(b.gy().shape().batch())));
  }
};

/// Gives the elements of all samples another shape, which may have another batch.
struct ReshapeWithBatch {
  Shape shape;

  static constexpr std::array ATTRIBUTES{"shape"};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const { return ops::reshape(f.x(0), shape); }
  static void backward(Backward &b) { b.gx(0).add(ops::reshape(b.gy(), b.gx(0).shape())); }
};

struct SwapAxes {
  u32 first, second;

  static constexpr std::array ATTRIBUTES{"first", "second"};
  Traits traits() const { return {.batching = by_sample_unless(second == BATCH)}; }
  Tensor forward(Forward &f) const { return ops::swap_axes(f.x(0), first, second); }
  void backward(Backward &b) const { b.gx(0).add(ops::swap_axes(b.gy(), first, second)); }
};

struct Flip {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const { return ops::flip(f.x(0), dim); }
  void backward(Backward &b) const { b.gx(0).add(ops::flip(b.gy(), dim)); }
};

/// Dim i of the result is dim order[i] of the argument.
struct Permute {
  std::vector<u32> order;

  static constexpr std::array ATTRIBUTES{"perm"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const { return ops::permute(f.x(0), order); }
  void backward(Backward &b) const;
};

struct Broadcast {
  u32 dim, size;

  static constexpr std::array ATTRIBUTES{"dim", "size"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const { return ops::expand(f.x(0), f.x(0).shape().resize_dim(dim, size)); }
  static void backward(Backward &b) { b.gx(0).add(b.gy()); }
};

/// The derivative rule of `ops::assemble`, with an argument for each piece.
void assemble_backward(Backward &b, std::span<const ops::Piece> pieces);

}  // namespace primitiv::autodiff
