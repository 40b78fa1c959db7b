// Holds once what many operations of a graph have in common: shapes, and functions with equal attributes. That keeps a
// large graph within the processor's caches.
#pragma once

#include "primitiv/graph/function.h"
#include "primitiv/model/parameter.h"

namespace primitiv::detail {

class Runtime;

/// A shape on a device.
struct Placement {
  Shape shape;
  Device *device;
  bool may_be_batched = false;  ///< It is one sample, on a device that wants batches.

  bool is(const Shape &other, const Device &on) const { return shape == other && device == &on; }
};

/// The function of a parameter's nodes.
class ParameterSource final : public Function {
 public:
  explicit ParameterSource(Parameter &source) : parameter(source) { name = "parameter"; }
  void forward(Forward & /*call*/, std::span<Tensor> /*results*/) const override {}
  void backward(Backward & /*call*/) const override {}
  const Tensor &external_value(std::uint32_t /*result*/) const override { return std::as_const(*parameter).value(); }

  Handle<Parameter> parameter;
  const Placement *placement = nullptr;  ///< Of its latest snapshot.
};

/// All that it gives stays in place until `clear`.
class InternTable {
 public:
  using Words = std::span<const std::uint64_t>;

  const Placement &placement(const Shape &shape, Device &device);
  ParameterSource &source(Parameter &parameter);
  Function &keep(NewFunction function) { return function.move_into(arena_); }
  /// The first function that came with this description.
  Function &share(NewFunction function, Words description);
  /// Returns the runtimes of the placements' devices that are still there.
  RecycledVector<std::shared_ptr<Runtime>> clear();

 private:
  /// A hash table with open addressing, of items that lie in the arena.
  template <typename Item>
  class Index {
   public:
    template <typename Matches, typename Make>
    Item &find_or_add(std::uint64_t hash, const Matches &matches, const Make &make);
    void clear();

   private:
    struct Bucket {
      std::uint64_t hash = 0;
      Item *item = nullptr;
    };

    std::size_t start_of(std::uint64_t hash) const;
    void grow();

    std::vector<Bucket> buckets_;  ///< A power of 2, and at most half of them are used.
    std::size_t used_ = 0;
  };
  struct Shared {
    Words description;
    Function &function;
  };

  Arena arena_;
  Index<Placement> placements_;
  Index<ParameterSource> sources_;
  Index<Shared> shared_;
  RecycledVector<std::pair<Device *, std::weak_ptr<Runtime>>> devices_;
};

}  // namespace primitiv::detail
