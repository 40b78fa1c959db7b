#include "primitiv/tensor/ops/checks.h"

#include <limits>

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

using detail::TensorInternals;
using detail::Value;

void fail_where(const Tensor &is_bad, const Tensor &values, const char *operation, const char *rule, u32 limit) {
  const detail::ScopedSetting has_no_derivative(detail::context.trace, nullptr);
  Device &device = is_bad.device();
  const auto largest = [](const Tensor &x) { return reduce(Op::MAX, x, 0, BATCH); };
  const Tensor bad_value = largest(select(is_bad, values, -std::numeric_limits<float>::infinity()));
  const Tensor fails = largest(is_bad);

  detail::Runtime &runtime = *TensorInternals::runtime(device);
  const auto [number, earlier] = runtime.begin_check({operation, rule, limit});
  const auto scalar = [&](const plan::ValuePtr &value) {
    return value != nullptr ? TensorInternals::whole(device, value, {}) : constant(device, {}, 0);
  };
  const Tensor earlier_failure = scalar(earlier.first_failure);
  const Tensor first_failure = select(earlier_failure, earlier_failure, select(fails, static_cast<float>(number), 0.f));
  const Tensor first_value = select(earlier_failure, scalar(earlier.bad_value), bad_value);
  runtime.end_check({TensorInternals::value(first_failure), TensorInternals::value(first_value)});
}

std::optional<std::span<const float>> elements_on_host(const Tensor &x) {
  const Value &value = *TensorInternals::value(x);
  if (value.state == Value::State::CONSTANT) return std::span(&value.constant, 1);
  if (value.state == Value::State::HOST && TensorInternals::view(x).is_identity(value.size)) return value.host;
  return std::nullopt;
}

Tensor index_codes(const Tensor &indices) {
  return type_of(indices) == Type::U32 ? indices : map(Op::TO_INDEX, indices);
}

Tensor checked_index_codes(const char *operation, const Tensor &indices, u32 limit) {
  Tensor codes = index_codes(indices);
  if (index_bound(indices) <= limit) return codes;
  const Tensor is_bad = map(Op::LESS_EQUAL, plan::encode_index(std::min(limit, plan::INDEX_LIMIT)), codes);
  const Tensor numbers = type_of(indices) == Type::U32 ? map(Op::FROM_INDEX, indices) : indices;
  fail_where(is_bad, numbers, operation, "indices must be at least 0 and below {limit}, got {value}", limit);
  return codes;
}

u32 index_bound(const Tensor &x) {
  if (type_of(x) == Type::U8) return std::numeric_limits<std::uint8_t>::max() + 1;
  const std::optional<std::span<const float>> numbers = elements_on_host(x);
  if (type_of(x) != Type::F32 || !numbers) return TensorInternals::value(x)->index_bound;
  const auto is_index = [](float number) { return number >= 0 && number < static_cast<float>(plan::INDEX_LIMIT); };
  return std::ranges::all_of(*numbers, is_index) ? static_cast<u32>(std::ranges::max(*numbers)) + 1 : plan::NONE;
}

Tensor with_index_bound(Tensor indices, u32 bound) {
  if (Value &value = *TensorInternals::value(indices); value.state == Value::State::PENDING) value.index_bound = bound;
  return indices;
}

}  // namespace primitiv::ops
