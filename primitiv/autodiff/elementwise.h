// Operations that work element by element.
#pragma once

#include "primitiv/autodiff/chain_rule.h"
#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// A row of the table in plan/scalar_ops.h, with a tensor for each operand.
struct Map {
  Op op;

  static constexpr std::array ATTRIBUTES{""};
  Traits traits() const {
    const RuleNeeds needs = needs_of(op);
    return {.keep = needs.keep,
            .batching = op == Op::ADD ? Batching::ADDITION : Batching::BY_SAMPLE,
            .is_differentiable = needs.is_differentiable};
  }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// A row with two operands, of which the one on `side` is the tensor and the other a number.
struct MapWithNumber {
  Op op;
  u32 side;
  float number;

  static constexpr std::array ATTRIBUTES{"", "", "number"};
  Traits traits() const;
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// The sum of any number of arguments with one shape.
struct AddAll {
  static Traits traits() { return {.batching = Batching::LIST_SUM}; }
  static Tensor forward(Forward &f);
  static void backward(Backward &b);
};

struct Identity {
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  static Tensor forward(Forward &f) { return f.x(0); }
  static void backward(Backward &b) { b.gx(0).add(b.gy()); }
};

struct StopGradient {
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  static Tensor forward(Forward &f);
};

struct IntegerPower {
  std::int32_t exponent;

  static constexpr std::array ATTRIBUTES{"k"};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct Clamp {
  float lower, upper;

  static constexpr std::array ATTRIBUTES{"lower", "upper"};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Keeps the elements whose position along `dim`, which is 0 or 1, exceeds that along the other of the two by `margin`
/// at most, and zeroes the rest.
struct Triangle {
  u32 dim;
  std::int64_t margin;

  static constexpr std::array ATTRIBUTES{"dim", "margin"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct Cast {
  Type to;

  static constexpr std::array ATTRIBUTES{"type"};
  Traits traits() const {
    return {.batching = Batching::BY_SAMPLE, .is_differentiable = to != Type::U8 && to != Type::U32};
  }
  Tensor forward(Forward &f) const;
  static void backward(Backward &b) { b.gx(0).add(b.gy()); }
};

struct CopyToDevice {
  Device *device;

  static constexpr std::array ATTRIBUTES{"device"};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const;
  static void backward(Backward &b);
};

}  // namespace primitiv::autodiff
