// While a trace is open, each primitive that computes something notes its call as data. autodiff/trace.h differentiates
// such a list. Views need no note, since they share their value with what they view.
#pragma once

#include <functional>
#include <variant>

#include "primitiv/tensor/ops/conv/convolution.h"

namespace primitiv::ops {

/// The primitives with their attributes. The operands are those of the functions of ops.h, in the same order.
namespace traced {

struct Map {
  Op op;
};
struct Reduce {
  Op op;
  u32 first, last;
};
struct Gather {
  u32 axis;
};
struct Scatter {
  Op op;  ///< ADD, or COPY for `put`.
  u32 axis;
};
struct Assemble {
  std::vector<Piece> pieces;
};
struct Concat {
  u32 axis;
};
struct MatMul {};
struct Convolve {
  enum class Form : std::uint8_t { FORWARD, IMAGE_GRADIENT, KERNEL_GRADIENT };

  Form form;
  Convolution convolution;
};
struct RaggedMatMul {
  bool cuts_k;  ///< Whether it is `ragged_outer`.
};
/// A copy to another device.
struct Transfer {};
/// The host has read the operand, so what follows may depend on it unseen. There is no result.
struct HostRead {};
/// Several primitives that are differentiated as a whole, by a rule that autodiff/ supplies.
struct Composite {
  std::function<Tensor(std::size_t operand, const Tensor &y, const Tensor &gy)> gradient;
};

using Primitive = std::variant<Map, Reduce, Gather, Scatter, Assemble, Concat, MatMul, Convolve, RaggedMatMul, Transfer,
                               HostRead, Composite>;

}  // namespace traced

struct TracedCall {
  traced::Primitive primitive;
  std::vector<Tensor> operands;
  Tensor result;  ///< A view of a new value, which repeats no element.
};

inline bool is_tracing() { return detail::context.trace != nullptr; }

/// Notes a call in the open trace, and returns its result.
Tensor note_call(traced::Primitive primitive, std::vector<Tensor> operands, const Tensor &result);

/// The same for a primitive that `compute` composes of others, which the trace does not see.
template <typename Compute>
Tensor note_composed_call(traced::Primitive primitive, std::vector<Tensor> operands, const Compute &compute) {
  Tensor result;
  {
    const detail::ScopedSetting pause(detail::context.trace, nullptr);
    result = compute();
  }
  return note_call(std::move(primitive), std::move(operands), result);
}

}  // namespace primitiv::ops
