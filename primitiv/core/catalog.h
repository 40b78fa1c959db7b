// What many nodes of a graph have in common, held once. That keeps a large graph within the processor's caches.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "primitiv/core/function.h"
#include "primitiv/core/parameter.h"

namespace primitiv::detail {

struct Form {
  Shape shape;
  Device *device;
  bool may_be_batched = false;  ///< It is one sample, on a device that wants batches.

  bool operator==(const Form &other) const { return shape == other.shape && device == other.device; }
};

/// The function of a parameter's nodes.
class ParameterSource final : public Function {
 public:
  explicit ParameterSource(Parameter &source) : parameter(source) { name = "parameter"; }
  void forward(Forward & /*call*/, std::span<Tensor> /*results*/) const override {}
  void backward(Backward & /*call*/) const override {}
  const Tensor *inner_value(std::uint32_t /*result*/) const override { return &std::as_const(*parameter).value(); }

  Handle<Parameter> parameter;
};

/// All that it gives stays in place until `clear`.
class Catalog {
 public:
  using Words = std::vector<std::uint64_t, Recycling<std::uint64_t>>;

  const Form &form(const Shape &shape, Device &device);
  Function &source(Parameter &parameter);
  Function &keep(std::unique_ptr<Function> function) { return *functions_.emplace_back(std::move(function)); }
  /// The first function that came with this description.
  Function &share(std::unique_ptr<Function> function, const Words &description);
  /// Returns the runtimes of the forms' devices that are still there.
  std::vector<std::shared_ptr<Runtime>> clear();

 private:
  struct Hash {
    std::size_t operator()(const Form &form) const;
    std::size_t operator()(const Words &words) const;
  };
  template <typename Key, typename Item, typename KeyHash = std::hash<Key>>
  using Map = std::unordered_map<Key, Item, KeyHash, std::equal_to<>, Recycling<std::pair<const Key, Item>>>;

  std::unordered_set<Form, Hash, std::equal_to<>, Recycling<Form>> forms_;
  std::vector<std::pair<Device *, std::weak_ptr<Runtime>>> devices_;
  std::vector<std::unique_ptr<Function>> functions_;
  Map<Parameter *, ParameterSource *> sources_;
  Map<Words, Function *, Hash> shared_;
};

}  // namespace primitiv::detail
