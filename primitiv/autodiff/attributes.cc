#include "primitiv/autodiff/attributes.h"

#include "primitiv/tensor/internals.h"

namespace primitiv::autodiff {

using detail::TensorInternals;

void append_attribute(AttributeKey &key, const Shape &shape) {
  key.push_back(std::uint64_t{shape.batch()} << 32 | shape.depth());
  for (ops::u32 dim = 0; dim < shape.depth(); ++dim) key.push_back(shape[dim]);
}

void append_attribute(AttributeKey &key, const plan::Window &window) {
  key.append(std::bit_cast<std::array<std::uint64_t, sizeof window / sizeof(std::uint64_t)>>(window));
}

void append_attribute(AttributeKey &key, const Tensor &x) {
  key.push_back(reinterpret_cast<std::uintptr_t>(TensorInternals::value(x).get()));
  key.push_back(TensorInternals::offset(x));
  append_attribute(key, TensorInternals::strides(x));
  append_attribute(key, TensorInternals::shape(x));
}

std::string attribute_text(const Shape &shape) { return shape.to_string(); }

std::string attribute_text(const plan::Window &window) {
  return fmt::format("{} taps from {} with stride {} and step {}", window.taps, window.origin, window.stride,
                     window.step);
}

std::string attribute_text(const Tensor &x) { return x.shape().to_string(); }
std::string attribute_text(const SampleIds &ids) { return attribute_text(ids.ids); }
std::string attribute_text(float x) { return fmt::to_string(x); }
std::string attribute_text(bool x) { return fmt::to_string(x); }
std::string attribute_text(ops::Op op) { return plan::info(op).name; }
std::string attribute_text(ops::Type type) { return plan::name_of(type); }
std::string attribute_text(Device *device) { return device->description(); }

std::string join_attributes(std::span<const char *const> names, std::span<const std::string> texts) {
  std::string joined;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (*names[i] != '\0') joined += fmt::format("{}{}={}", joined.empty() ? "" : ", ", names[i], texts[i]);
  }
  return joined;
}

}  // namespace primitiv::autodiff
