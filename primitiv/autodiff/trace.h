// Differentiates a computation on tensors, primitive by primitive. A second derivative is that of a backward function,
// so no function needs a rule for it.
#pragma once

#include <functional>
#include <utility>

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::detail {

/// While it lives, this thread's primitives note what they compute. Traces nest, for derivatives of any order.
class Trace {
 public:
  /// Gives an operand's gradient from the result's, or an invalid tensor for none. It may yet have to be summed or
  /// repeated to fit the operand.
  using Rule = std::function<Tensor(std::size_t operand, const Tensor &gy)>;

  /// Hides the inside of a primitive that has a rule of its own.
  class Pause {
   public:
    Pause() : depth_(std::exchange(open_traces_, 0)) {}
    Pause(const Pause &) = delete;
    Pause &operator=(const Pause &) = delete;
    ~Pause() { open_traces_ = depth_; }

   private:
    int depth_;
  };

  Trace();
  Trace(const Trace &) = delete;
  Trace &operator=(const Trace &) = delete;
  ~Trace();

  static bool is_on() { return open_traces_ > 0; }
  /// For a primitive, if a trace is on. `y` is a view of a new value that repeats no element. Returns it.
  static Tensor note(const Tensor &y, std::vector<Tensor> operands, Rule rule);
  /// The same for a primitive of two operands that is composed of others.
  template <typename Compute>
  static Tensor note_whole(const Tensor &a, const Tensor &b, const Compute &compute, Rule rule) {
    const Tensor y = (Pause(), compute());
    return note(y, {a, b}, std::move(rule));
  }
  /// `compute()`, a new value that depends on `x`. A trace does not see how it is computed, and takes the gradient of
  /// `x` from `gradient(y, gy)`.
  template <typename Compute, typename GradientFn>
  static Tensor with_gradient(const Tensor &x, const Compute &compute, const GradientFn &gradient) {
    if (!is_on()) return compute();
    const Tensor y = (Pause(), compute());
    return note(y, {x}, [y, gradient](std::size_t, const Tensor &gy) { return gradient(y, gy); });
  }
  /// The host has read `x`, so what follows may depend on it unseen.
  static void note_reading(const Tensor &x) { note({}, {x}, nullptr); }

  /// A copy of `x` to differentiate by.
  Tensor input(const Tensor &x);
  /// That of each input, given those of the results. Invalid ones stand for zeros. Throws, blaming `name`, if the host
  /// has read a value that depends on an input.
  std::vector<Tensor> gradients(const char *name, std::span<const Tensor> results,
                                std::span<const Tensor> result_gradients) const;

 private:
  static inline thread_local int open_traces_ = 0;

  std::size_t first_note_;
  std::vector<Tensor> inputs_;
};

}  // namespace primitiv::detail
