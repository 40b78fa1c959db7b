#include "primitiv/autodiff/trace.h"

#include <unordered_map>

#include "primitiv/autodiff/convolution.h"
#include "primitiv/autodiff/elementwise.h"
#include "primitiv/autodiff/indexing.h"
#include "primitiv/autodiff/matmul.h"
#include "primitiv/autodiff/rearrange.h"
#include "primitiv/autodiff/reductions.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::autodiff {
namespace {

using detail::context;
using detail::TensorInternals;
using detail::Value;
namespace traced = ops::traced;

/// Leads from a traced primitive to its derivative rule.
struct ApplyRule {
  void operator()(const traced::Map &call) const { Map{call.op}.backward(b); }
  void operator()(const traced::Reduce &call) const { Reduce{call.op, call.first, call.last}.backward(b); }
  void operator()(const traced::Gather &call) const { gather_backward(b, b.gy(), b.x(1), call.axis); }
  void operator()(const traced::Scatter &call) const { scatter_backward(b, call.op, call.axis); }
  void operator()(const traced::Assemble &call) const { assemble_backward(b, call.pieces); }
  void operator()(const traced::Concat &call) const { Concat::of(b.arguments, call.axis).backward(b); }
  void operator()(const traced::MatMul & /*call*/) const { MatMul::backward(b); }
  void operator()(const traced::Convolve &call) const { convolve_backward(b, call.form, call.convolution); }
  void operator()(const traced::RaggedMatMul &call) const { ragged_backward(b, call.cuts_k, b.x(2)); }
  void operator()(const traced::Transfer & /*call*/) const { CopyToDevice::backward(b); }
  void operator()(const traced::HostRead & /*call*/) const {}
  void operator()(const traced::Composite &call) const {
    for (std::size_t i = 0; i < b.arguments.size(); ++i) {
      if (b.wants(i)) b.gx(i).add(call.gradient(i, b.y(), b.gy()));
    }
  }

  Backward &b;
};

/// The gradients of the values that depend on a trace's inputs. Tensors are views, so each gradient is that of a whole
/// flat value, and each view of it adds its own part.
class ValueGradients {
 public:
  void track(const Tensor &x) { sums_.try_emplace(value_of(x), Shape({value_of(x)->size}), x.device()); }
  bool is_tracked(const Tensor &x) const { return x.valid() && sums_.contains(value_of(x)); }

  /// Adds a gradient of the view `x`. The cost follows the view's size, and not the value's.
  void add(const Tensor &x, const Tensor &gradient) {
    if (!gradient.valid() || !is_tracked(x)) return;
    // An axis with a stride of 0 repeats its elements, whose gradients add up.
    Shape distinct = x.shape();
    for (u32 axis = 0; axis <= BATCH; ++axis) {
      if (TensorInternals::strides(x)[axis] == 0) distinct = ops::resized(distinct, axis, 1);
    }
    Tensor g = ops::sum_to(ops::expand(gradient, ops::broadcast_shape(gradient.shape(), x.shape())), distinct);
    Tensor addresses = ops::strided(ops::positions(x.device(), {value_of(x)->size}, 0), distinct,
                                    TensorInternals::strides(x), TensorInternals::offset(x));
    sort_axes_by_stride(g, addresses);

    GradientAccumulator &sum = sums_.at(value_of(x));
    const Shape flat{distinct.size()};
    if (const plan::View view = TensorInternals::view(addresses); view.is_contiguous()) {
      sum.add_slice(ops::reshape(g, flat), 0, view.offset);
    } else {
      sum.add_at(ops::reshape(g, flat), ops::reshape(addresses, flat), 0);
    }
  }

  /// The gradient of the view `y`, which covers its value. Invalid if nothing has been added.
  Tensor take(const Tensor &y) {
    GradientAccumulator &sum = sums_.at(value_of(y));
    if (sum.empty()) return {};
    return ops::strided(sum.take(), y.shape(), TensorInternals::strides(y), TensorInternals::offset(y));
  }

 private:
  static const Value *value_of(const Tensor &x) { return TensorInternals::value(x).get(); }

  /// Swaps the axes of both alike. In the order of their strides, the axes of a transposed view are contiguous.
  static void sort_axes_by_stride(Tensor &g, Tensor &addresses) {
    for (u32 first = 0; first < BATCH; ++first) {
      for (u32 second = first + 1; second <= BATCH; ++second) {
        const ops::Strides &strides = TensorInternals::strides(addresses);
        if (strides[second] == 0 || strides[second] >= strides[first]) continue;
        g = ops::swap_axes(g, first, second);
        addresses = ops::swap_axes(addresses, first, second);
      }
    }
  }

  std::unordered_map<const Value *, GradientAccumulator> sums_;
};

void differentiate(const ops::TracedCall &call, ValueGradients &gradients) {
  const Tensor gy = gradients.take(call.result);
  if (!gy.valid()) return;
  std::vector<const Tensor *> operands;
  std::vector<GradientAccumulator> accumulators;
  std::vector<GradientAccumulator *> gxs;
  accumulators.reserve(call.operands.size());
  for (const Tensor &x : call.operands) {
    operands.push_back(&x);
    gxs.push_back(gradients.is_tracked(x) ? &accumulators.emplace_back(x.shape(), x.device()) : nullptr);
  }
  const Tensor *const result = &call.result;
  Backward backward{operands, {&result, 1}, {&gy, 1}, {}, gxs};
  std::visit(ApplyRule{backward}, call.primitive);
  for (std::size_t i = 0; i < gxs.size(); ++i) {
    if (gxs[i] != nullptr && !gxs[i]->empty()) gradients.add(call.operands[i], gxs[i]->take());
  }
}

}  // namespace

Trace::Trace()
    : setting_(context.trace, context.trace != nullptr ? context.trace : &own_calls_.emplace()),
      first_call_(context.trace->size()) {}

Tensor Trace::input(const Tensor &x) { return inputs_.emplace_back(ops::copy(x)); }

std::vector<Tensor> Trace::gradients(const char *name, std::span<const Tensor> results,
                                     std::span<const Tensor> result_gradients) const {
  ValueGradients gradients;
  for (const Tensor &x : inputs_) gradients.track(x);
  std::vector<const ops::TracedCall *> path;
  for (std::size_t i = first_call_; i < context.trace->size(); ++i) {
    const ops::TracedCall &call = (*context.trace)[i];
    if (std::ranges::none_of(call.operands, [&](const Tensor &x) { return gradients.is_tracked(x); })) continue;
    PRIMITIV_REQUIRE(call.result.valid(), "{}: it cannot be differentiated twice, since it reads a value on the host",
                     name);
    gradients.track(call.result);
    path.push_back(&call);
  }

  for (std::size_t i = 0; i < results.size(); ++i) gradients.add(results[i], result_gradients[i]);
  for (; !path.empty(); path.pop_back()) differentiate(*path.back(), gradients);
  std::vector<Tensor> of_inputs(inputs_.size());
  std::ranges::transform(inputs_, of_inputs.begin(), [&](const Tensor &x) { return gradients.take(x); });
  return of_inputs;
}

}  // namespace primitiv::autodiff
