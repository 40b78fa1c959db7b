// Reads the attributes of an operation, which are all the members of its struct. Batching compares them, and dumps and
// errors print them. An operation only lists their names, as ATTRIBUTES, and a list that misses one does not compile.
#pragma once

#include <bit>
#include <ranges>
#include <string>
#include <tuple>

#include "primitiv/base/small_vector.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::autodiff {

/// The ids that an operation looks up, one for each sample. They are data, and no obstacle to batching.
struct SampleIds {
  explicit SampleIds(std::span<const ops::u32> given) : ids(given.begin(), given.end()) {}

  /// The index codes for a call. In a batch, `of_batch` has the ids of all members.
  Tensor codes(Device &device, std::span<const ops::u32> of_batch) const {
    return ops::sample_indices(device, of_batch.empty() ? ids : of_batch);
  }

  detail::RecycledVector<ops::u32> ids;
};

template <typename Operation>
auto attributes_of(const Operation &operation) {
  if constexpr (std::is_empty_v<Operation>) {
    return std::tuple();
  } else if constexpr (constexpr std::size_t COUNT = Operation::ATTRIBUTES.size(); COUNT == 1) {
    const auto &[a] = operation;
    return std::tie(a);
  } else if constexpr (COUNT == 2) {
    const auto &[a, b] = operation;
    return std::tie(a, b);
  } else if constexpr (COUNT == 3) {
    const auto &[a, b, c] = operation;
    return std::tie(a, b, c);
  } else if constexpr (COUNT == 4) {
    const auto &[a, b, c, d] = operation;
    return std::tie(a, b, c, d);
  } else if constexpr (COUNT == 5) {
    const auto &[a, b, c, d, e] = operation;
    return std::tie(a, b, c, d, e);
  } else if constexpr (COUNT == 6) {
    const auto &[a, b, c, d, e, f] = operation;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (COUNT == 7) {
    const auto &[a, b, c, d, e, f, g] = operation;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (COUNT == 8) {
    const auto &[a, b, c, d, e, f, g, h] = operation;
    return std::tie(a, b, c, d, e, f, g, h);
  } else if constexpr (COUNT == 9) {
    const auto &[a, b, c, d, e, f, g, h, i] = operation;
    return std::tie(a, b, c, d, e, f, g, h, i);
  } else {
    const auto &[a, b, c, d, e, f, g, h, i, j] = operation;
    return std::tie(a, b, c, d, e, f, g, h, i, j);
  }
}

using AttributeKey = detail::SmallVector<std::uint64_t, 24>;

void append_attribute(AttributeKey &key, const Shape &shape);
void append_attribute(AttributeKey &key, const plan::Window &window);
void append_attribute(AttributeKey &key, const Tensor &x);
inline void append_attribute(AttributeKey & /*key*/, const SampleIds & /*ids*/) {}
inline void append_attribute(AttributeKey &key, float x) { key.push_back(std::bit_cast<ops::u32>(x)); }
inline void append_attribute(AttributeKey &key, Device *device) {
  key.push_back(reinterpret_cast<std::uintptr_t>(device));
}

/// For whole numbers, enumerators, and lists of attributes.
template <typename T>
void append_attribute(AttributeKey &key, const T &value) {
  if constexpr (std::ranges::range<T>) {
    key.push_back(std::ranges::size(value));
    for (const auto &element : value) append_attribute(key, element);
  } else {
    key.push_back(static_cast<std::uint64_t>(value));
  }
}

/// Appends words that are equal for two operations of one type only if they compute the same function.
template <typename Operation>
void append_attributes(AttributeKey &key, const Operation &operation) {
  std::apply([&](const auto &...value) { (append_attribute(key, value), ...); }, attributes_of(operation));
}

std::string attribute_text(const Shape &shape);
std::string attribute_text(const plan::Window &window);
std::string attribute_text(const Tensor &x);
std::string attribute_text(const SampleIds &ids);
std::string attribute_text(float x);
std::string attribute_text(bool x);
std::string attribute_text(ops::Op op);
std::string attribute_text(ops::Type type);
std::string attribute_text(Device *device);

template <typename T>
std::string attribute_text(const T &value) {
  if constexpr (std::ranges::range<T>) {
    constexpr std::size_t MOST_SHOWN = 8;
    std::string text;
    for (std::size_t i = 0; i < std::min(std::ranges::size(value), MOST_SHOWN); ++i) {
      text += (i > 0 ? ", " : "") + attribute_text(value[i]);
    }
    return '[' + text + (std::ranges::size(value) > MOST_SHOWN ? ", ...]" : "]");
  } else {
    return std::to_string(static_cast<std::int64_t>(value));
  }
}

/// As in "dim=0, eps=1e-05". An attribute whose name is empty follows from the operation's own name, and is left out.
std::string join_attributes(std::span<const char *const> names, std::span<const std::string> texts);

template <typename Operation>
std::string describe_attributes(const Operation &operation) {
  if constexpr (std::is_empty_v<Operation>) {
    return {};
  } else {
    const auto texts_of = [](const auto &...value) { return std::array{attribute_text(value)...}; };
    return join_attributes(Operation::ATTRIBUTES, std::apply(texts_of, attributes_of(operation)));
  }
}

}  // namespace primitiv::autodiff
