// The private members of tensors and devices, and the recording of one instruction. For the library's own use.
#pragma once

#include "primitiv/base/require.h"
#include "primitiv/runtime/runtime.h"
#include "primitiv/tensor/device.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::detail {

struct TensorInternals {
  static const std::shared_ptr<Runtime> &runtime(const Device &device) { return device.runtime_; }
  static const plan::ValuePtr &value(const Tensor &x) { return x.value_; }
  static plan::u32 offset(const Tensor &x) { return x.offset_; }
  /// See Typing.
  static bool is_weak(const Tensor &x) { return x.is_weak_; }
  static void set_weak(Tensor &x, bool is_weak) { x.is_weak_ = is_weak; }
  /// 0 on each axis of size 1, which is what broadcasts it.
  static const ops::Strides &strides(const Tensor &x) { return x.strides_; }

  static const Shape &shape(const Tensor &x) { return x.checked().shape_; }
  /// Whether it was made by `whole`. Other tensors may happen to be so too.
  static bool is_known_whole(const Tensor &x) { return x.is_whole_; }

  /// Whether the two show the same elements of the same value.
  static bool is_same_view(const Tensor &a, const Tensor &b) {
    return a.value_ == b.value_ && a.offset_ == b.offset_ && a.strides_ == b.strides_ && a.shape_ == b.shape_;
  }

  static Tensor make(Device &device, plan::ValuePtr value, const Shape &shape, const ops::Strides &strides,
                     plan::u32 offset = 0) {
    Tensor x(std::move(value), device, shape, offset);
    for (plan::u32 dim = 0; dim < shape.depth(); ++dim) x.strides_[dim] = shape[dim] > 1 ? strides[dim] : 0;
    x.strides_[ops::BATCH] = shape.has_batch() ? strides[ops::BATCH] : 0;
    return x;
  }

  /// All of `value`, in storage order.
  static Tensor whole(Device &device, plan::ValuePtr value, const Shape &shape) {
    Tensor x(std::move(value), device, shape, 0);
    for (plan::u32 dim = 0, stride = 1; dim < shape.depth(); stride *= shape[dim++])
      x.strides_[dim] = shape[dim] > 1 ? stride : 0;
    x.strides_[ops::BATCH] = shape.has_batch() ? shape.volume() : 0;
    x.is_whole_ = true;
    return x;
  }

  static plan::View view(const Shape &shape, const ops::Strides &strides, plan::u32 offset) {
    plan::View view;
    view.offset = offset;
    for (plan::u32 dim = 0; dim < shape.depth(); ++dim) view.append(shape[dim], strides[dim]);
    view.append(shape.batch(), strides[ops::BATCH]);
    return view;
  }

  /// The addresses of `x`'s elements in storage order, broadcast to `over`.
  static plan::View view(const Tensor &x, const Shape &over) { return view(over, x.strides_, x.offset_); }
  static plan::View view(const Tensor &x) { return view(x, shape(x)); }

  /// Whether `x` has elements in memory, or will, unlike a constant or a position.
  static bool has_storage(const Tensor &x) {
    const Value::State state = x.value_->state;
    return state != Value::State::CONSTANT && state != Value::State::POSITION;
  }

  /// Room on the host for the elements of `x`, which a CPU device's idle memory may stand in the way of.
  template <typename Element>
  static std::vector<Element> room_for(const Tensor &x) {
    const std::size_t count = x.shape().size();
    for (bool retried = false;; retried = true) {
      try {
        return std::vector<Element>(count);
      } catch (const std::bad_alloc &) {
        PRIMITIV_REQUIRE(!retried, "{}: out of memory: the host cannot allocate {} bytes", ops::Origin::current(),
                         count * sizeof(Element));
        runtime(x.device())->backend().release_idle();
      }
    }
  }
};

/// Records one instruction whose result is a dense tensor.
class Recording : public Runtime::Recorder {
 public:
  Recording(Device &device, plan::Instruction::Kind kind, const Shape &shape)
      : Recorder(*TensorInternals::runtime(device), kind, shape.size(), ops::Origin::current()),
        device_(device),
        shape_(shape) {}

  void read(const Tensor &x, const plan::View &view) { Recorder::read(value_of(x), view); }
  /// Broadcast to the result's shape.
  void read(const Tensor &x) {
    const bool is_plain = TensorInternals::is_known_whole(x) && TensorInternals::shape(x).size() == instruction.size;
    is_plain ? read_whole(value_of(x)) : read(x, TensorInternals::view(x, shape_));
  }
  void read(float constant) { Recorder::read(constant, instruction.size); }

  Tensor result() { return TensorInternals::whole(device_, finish(), shape_); }

 private:
  const plan::ValuePtr &value_of(const Tensor &x) const {
    PRIMITIV_REQUIRE(&x.device() == &device_, "{}: the tensors must be on one device; use copy", instruction.origin);
    return TensorInternals::value(x);
  }

  Device &device_;
  const Shape &shape_;
};

}  // namespace primitiv::detail
