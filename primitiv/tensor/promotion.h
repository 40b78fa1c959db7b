// The type that a function gives, from those of its arguments. docs/guide/types.md has the rules.
#pragma once

#include "primitiv/io/array.h"
#include "primitiv/plan/type.h"

namespace primitiv {
class Device;
class Shape;
class Tensor;
}  // namespace primitiv

namespace primitiv::detail {

using plan::Type;

/// The first throws unless a tensor can have the type.
Type storage_type(const char *name, ElementType type);
ElementType element_type(Type type);

struct Typing {
  Type type = Type::F32;
  bool is_weak = false;  ///< A parameter, a constant, or made of them alone: it does not widen an activation.
};
/// Throws if it is invalid.
Typing typing_of(const Tensor &x);

enum class Promotion : std::uint8_t {
  WIDEST,      ///< The narrowest float that holds the activations among its arguments, or without any the others.
  COMPARISON,  ///< Likewise, and F32 for ids among themselves.
  REARRANGED,  ///< Likewise, but bytes and ids stay what they are.
  LOOKUP,      ///< As REARRANGED, and always an activation.
  STATISTIC,   ///< F32.
  PRODUCT,     ///< BF16 in mixed precision, and otherwise the widest.
  GIVEN,       ///< What the rule names, from arguments of any types.
};

struct TypeRule {
  Promotion promotion = Promotion::WIDEST;
  std::uint8_t deciding = ALL;  ///< How many of the first arguments count.
  Typing given = {};

  static constexpr std::uint8_t ALL = 0xff;
  static TypeRule exactly(Typing typing) { return {Promotion::GIVEN, 0, typing}; }
};

/// Collects the arguments' types, in their order.
class TypeInference {
 public:
  explicit TypeInference(const TypeRule &rule) : rule_(rule) {}

  TypeInference &add(Typing argument) {
    if (rule_.deciding == TypeRule::ALL || count_++ < rule_.deciding) {
      (argument.is_weak ? weak_ : strong_) |= bit(argument.type);
    }
    return *this;
  }

  /// Throws if the function cannot take these types.
  Typing result(const char *name, const Device &device) const {
    const bool is_plain = (strong_ | weak_) == bit(Type::F32) && rule_.promotion < Promotion::PRODUCT;
    return is_plain ? Typing{Type::F32, strong_ == 0 && rule_.promotion < Promotion::LOOKUP}
                    : mixed_result(name, device);
  }

 private:
  static constexpr unsigned bit(Type type) { return 1U << static_cast<int>(type); }
  Typing mixed_result(const char *name, const Device &device) const;

  TypeRule rule_;
  unsigned strong_ = 0, weak_ = 0, count_ = 0;
};

/// A tensor of the array's elements, which are in storage order, converted to `type`.
Tensor upload_elements(const io::Array &array, const Shape &shape, Type type, Device &device);

/// Throws if `type` is that of ids.
void require_numbers(const char *name, Type type);
/// Throws unless the tensors are valid and on one device.
void require_one_device(const char *name, std::span<const Tensor *const> arguments);

/// Rounds a function's float32 results to the type that it gives.
Tensor with_result_type(Tensor x, Typing typing);
void round_to_result_type(std::span<Tensor> results, Typing typing);

}  // namespace primitiv::detail
