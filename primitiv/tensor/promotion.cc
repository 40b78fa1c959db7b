#include "primitiv/tensor/promotion.h"

#include "primitiv/io/layout.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

/// In the order of Type.
constexpr ElementType ELEMENT_TYPES[] = {ElementType::F32, ElementType::BF16, ElementType::F16, ElementType::U8,
                                         ElementType::U32};

}  // namespace

Type storage_type(const char *name, ElementType type) {
  const auto *found = std::ranges::find(ELEMENT_TYPES, type);
  PRIMITIV_REQUIRE(found != std::end(ELEMENT_TYPES), "{}: a tensor's type must be F32, BF16, F16, U8 or U32, got {}",
                   name, io::info(type).name);
  return static_cast<Type>(found - ELEMENT_TYPES);
}

ElementType element_type(Type type) { return ELEMENT_TYPES[static_cast<int>(type)]; }

Typing typing_of(const Tensor &x) {
  x.check_valid();
  return {TensorInternals::value(x)->type, TensorInternals::is_weak(x)};
}

Tensor upload_elements(const io::Array &array, const Shape &shape, Type type, Device &device) {
  if (type == Type::U32) return ops::cast(ops::indices(device, shape, array.to_ids()), type);
  if (array.type == element_type(type)) return ops::upload(device, shape, type, array.bytes.data());
  std::vector<float> numbers = array.to_floats();
  // Each element is written no later in the array than it was read.
  if (is_narrow(type)) narrow(type, numbers, numbers.data());
  return ops::upload(device, shape, type, numbers.data());
}

void require_numbers(const char *name, Type type) {
  PRIMITIV_REQUIRE(type != Type::U32, "{}: needs numbers, such as F32, got U32 ids; cast them first", name);
}

void require_one_device(const char *name, std::span<const Tensor *const> arguments) {
  for (const Tensor *x : arguments) {
    PRIMITIV_REQUIRE(&x->device() == &arguments[0]->device(), "{}: the arguments must be on one device; use copy",
                     name);
  }
}

Typing TypeInference::mixed_result(const char *name, const Device &device) const {
  const Promotion promotion = rule_.promotion;
  if (promotion == Promotion::GIVEN) return rule_.given;
  const unsigned all = strong_ | weak_;
  const auto lowest = [](unsigned types) { return static_cast<Type>(std::countr_zero(types)); };
  const bool rearranges = promotion == Promotion::REARRANGED || promotion == Promotion::LOOKUP;
  const bool is_weak = strong_ == 0 && promotion < Promotion::LOOKUP;
  if (rearranges && std::has_single_bit(all)) return {lowest(all), is_weak};
  if ((all & bit(Type::U32)) != 0) {
    PRIMITIV_REQUIRE(all == bit(Type::U32), "{}: U32 ids cannot be mixed with {} numbers; cast one of them", name,
                     name_of(lowest(all)));
    if (promotion != Promotion::COMPARISON) require_numbers(name, Type::U32);
    return {};
  }
  if (promotion == Promotion::PRODUCT && device.precision() == Precision::BF16) return {Type::BF16};
  // Either 16-bit float holds every byte, and only F32 holds both of them.
  const unsigned floats = (strong_ != 0 ? strong_ : weak_) & ~bit(Type::U8);
  return {std::has_single_bit(floats) && promotion != Promotion::STATISTIC ? lowest(floats) : Type::F32, is_weak};
}

Tensor with_result_type(Tensor x, Typing typing) {
  round_to_result_type({&x, 1}, typing);
  return x;
}

void round_to_result_type(std::span<Tensor> results, Typing typing) {
  for (Tensor &y : results) {
    if (y.valid() && TensorInternals::value(y)->type != typing.type) y = ops::cast(y, typing.type);
    TensorInternals::set_weak(y, typing.is_weak);
  }
}

}  // namespace primitiv::detail
