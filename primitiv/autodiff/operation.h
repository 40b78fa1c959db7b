// What an operation is: a struct whose members are its attributes, with its forward function and its derivative rule.
//
//   struct Softmax {
//     u32 dim;
//
//     static constexpr std::array ATTRIBUTES{"dim"};
//     static Traits traits() { return {.keep = KEEP_Y, .batching = Batching::BY_SAMPLE}; }
//     Tensor forward(Forward &f) const;
//     void backward(Backward &b) const;
//   };
//
// Both functions are written with the primitives of tensor/ops/ops.h, and compute in float32. Their callers round the
// results once. An operation with several results takes a span of them as a second argument of `forward`, and one
// without `backward` passes no gradient.
#pragma once

#include <span>

#include "primitiv/autodiff/attributes.h"
#include "primitiv/autodiff/gradient_accumulator.h"
#include "primitiv/base/recycle.h"

namespace primitiv::autodiff {

using ops::BATCH;
using ops::Op;
using ops::Type;
using ops::u32;

using TensorList = detail::RecycledVector<Tensor>;

/// A call of a forward function.
struct Forward {
  const Tensor &x(std::size_t i) const { return *arguments[i]; }
  Device &device() const { return x(0).device(); }
  /// Keeps an intermediate result for the backward function, as PyTorch's `save_for_backward` does.
  void save(const Tensor &value) {
    has_saved = true;
    if (saved != nullptr) saved->push_back(value);
  }

  const char *name;  ///< For errors.
  std::span<const Tensor *const> arguments;
  Type type = Type::F32;          ///< What the results will be rounded to.
  TensorList *saved = nullptr;    ///< Null if no backward function will run.
  std::span<const u32> ids = {};  ///< See `Traits::id`. A call on Tensors has none.
  bool has_saved = false;
};

/// A call of a backward function, which adds a term to the gradient of each argument that wants one.
struct Backward {
  /// Arguments and results are valid only if `Traits::keep` names them.
  const Tensor &x(std::size_t i) const { return *arguments[i]; }
  const Tensor &y(std::size_t i = 0) const { return *results[i]; }
  /// The gradient of a result. Of several results, one that no gradient has reached has an invalid tensor.
  const Tensor &gy(std::size_t i = 0) const { return result_gradients[i]; }
  /// The function is called only if this holds for at least one argument.
  bool wants(std::size_t i) const { return gradients[i] != nullptr; }
  GradientAccumulator &gx(std::size_t i) const { return *gradients[i]; }

  std::span<const Tensor *const> arguments, results;
  std::span<const Tensor> result_gradients, saved;
  std::span<GradientAccumulator *const> gradients;
  std::span<const ops::Draw> draws = {};  ///< Those of the forward function, if its batching is IN_ORDER.
};

/// The values that a backward function reads. A graph drops all others as soon as no Node names them.
enum Keep : std::uint8_t {
  KEEP_NONE = 0,
  KEEP_Y = 1,
  KEEP_X0 = 2,
  KEEP_X1 = 4,
  KEEP_X2 = 8,
  KEEP_OTHER_X = 16,
  KEEP_X = KEEP_X0 | KEEP_X1 | KEEP_X2 | KEEP_OTHER_X,
};

/// Whether operations with equal attributes on single samples may run as one call on a batch.
enum class Batching : std::uint8_t {
  NEVER,      ///< It runs alone, whenever its arguments are there.
  IN_ORDER,   ///< It draws random numbers or has other effects, so all that was recorded before it runs first.
  BY_SAMPLE,  ///< Its functions take arguments of any batch, and keep the samples apart.
  ADDITION,   ///< Likewise, and it is the sum of its two arguments.
  LIST_SUM,   ///< Likewise of any number of arguments, which have its shape and are F32.
};

/// What a graph must know of an operation.
struct Traits {
  bool reads_argument(u32 i) const { return (keep & (KEEP_X0 << std::min(i, 3U))) != 0; }
  bool reads_results() const { return (keep & KEEP_Y) != 0; }
  bool keeps_samples_apart() const { return batching >= Batching::BY_SAMPLE; }

  std::uint8_t keep = KEEP_NONE;
  Batching batching = Batching::NEVER;
  std::uint8_t shared_arguments = 0;  ///< A bit for each argument that must have no batch when it is batched.
  bool draws_once = false;            ///< It makes one random draw for each call, which can be made ahead of a batch.
  bool is_differentiable = true;
  bool has_trainable_state = false;  ///< Its backward function must run even if it depends on no parameter.
  /// The one id that it looks up, if it has one. Operations with different ids may share a batch, so `forward` must
  /// take the ids from `Forward::ids`, which then has one for each sample.
  bool has_id = false;
  u32 id = 0;
};

/// For an operation along an axis, which keeps samples apart unless that axis is the batch.
inline Batching by_sample_unless(bool mixes_samples) { return mixes_samples ? Batching::NEVER : Batching::BY_SAMPLE; }

/// For an operation that looks up an id for each sample. If that is a single id, it may join a batch.
inline Traits lookup_traits(const SampleIds &given, std::uint8_t keep) {
  if (given.ids.size() != 1) return {.keep = keep};
  return {.keep = keep, .batching = Batching::BY_SAMPLE, .has_id = true, .id = given.ids[0]};
}

template <typename T>
concept Operation = requires(const T &operation) {
  { operation.traits() } -> std::same_as<Traits>;
};

template <typename T>
concept Differentiable = requires(const T &operation, Backward &call) {
  operation.backward(call);
};

template <Operation T>
Traits traits_of(const T &operation) {
  Traits traits = operation.traits();
  traits.is_differentiable = traits.is_differentiable && Differentiable<T>;
  return traits;
}

template <Operation T>
void run_forward(const T &operation, Forward &call, std::span<Tensor> results) {
  if constexpr (requires { operation.forward(call); }) {
    results[0] = operation.forward(call);
  } else {
    operation.forward(call, results);
  }
}

}  // namespace primitiv::autodiff
