// The primitives that change how elements are stored, and that move them to and from the host in their own type.
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/layout.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using detail::Value;

/// A value is rounded whole for a view that takes one in so many of its elements, or more.
constexpr std::uint64_t WHOLE_SHARE = 4;

Tensor recorded_as(Op op, const Tensor &x, Type type) {
  detail::Recording recording(x.device(), plan::Instruction::Kind::MAP, TensorInternals::shape(x));
  recording.instruction.op = op;
  recording.instruction.type = type;
  recording.read(x, TensorInternals::view(x));
  Tensor y = recording.result();
  if (op == Op::COPY) TensorInternals::value(y)->index_bound = TensorInternals::value(x)->index_bound;
  if (!is_tracing() || type == Type::U8) return y;
  return note_call(traced::Map{op}, {x}, y);
}

}  // namespace

Type type_of(const Tensor &x) {
  x.check_valid();
  return TensorInternals::value(x)->type;
}

Tensor copy(const Tensor &x) {
  Tensor made = recorded_as(Op::COPY, x, type_of(x));
  TensorInternals::set_weak(made, TensorInternals::is_weak(x));
  return made;
}

Tensor cast(const Tensor &x, Type type) {
  if (type_of(x) == type) return x;
  if ((type == Type::BF16 || type == Type::F16) && !detail::context.rounds_to_16_bits) {
    ++detail::context.bypasses;
    return cast(x, Type::F32);
  }
  const plan::ValuePtr &value = TensorInternals::value(x);
  if (value->state == Value::State::CONSTANT) return constant(x.device(), x.shape(), value->constant, type);
  const bool is_small_part = !TensorInternals::is_weak(x) && WHOLE_SHARE * x.shape().size() < value->size;
  if (!is_narrow(type) || !TensorInternals::has_storage(x) || is_tracing() || is_small_part) {
    const Op op = is_narrow(type) ? plan::rounding_to(type) : Op::COPY;
    const Layout layout = detail::context.follows_layouts ? Layout(x) : Layout();
    return layout.restore(recorded_as(op, layout.apply(x), type));
  }
  // The kernel that computes the value can then store it rounded, and all its views share that.
  return TensorInternals::make(
      x.device(),
      TensorInternals::runtime(x.device())->round(value, type, TensorInternals::is_weak(x), Origin::current()),
      x.shape(), TensorInternals::strides(x), TensorInternals::offset(x));
}

Tensor upload(Device &device, const Shape &shape, Type type, const void *elements) {
  plan::ValuePtr value = TensorInternals::runtime(device)->upload(type, elements, shape.size());
  const Tensor x = TensorInternals::whole(device, std::move(value), shape);
  return type_of(x) == type ? x : recorded_as(Op::COPY, x, type);
}

std::vector<float> download(const Tensor &x) {
  if (is_tracing()) note_call(traced::HostRead{}, {x}, {});
  const Tensor stored = dense(x);
  detail::Runtime &runtime = *TensorInternals::runtime(x.device());
  runtime.compute_to_read(*TensorInternals::value(stored));
  std::vector<float> numbers = TensorInternals::room_for<float>(stored);
  runtime.read(*TensorInternals::value(stored), TensorInternals::offset(stored), numbers);
  runtime.report_failed_checks(*TensorInternals::value(stored));
  return numbers;
}

}  // namespace primitiv::ops
