// Adds up the terms that a backward pass finds for one gradient.
#pragma once

#include <memory>

#include "primitiv/base/recycle.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::autodiff {

/// The type of a gradient is that of its value, if that is a float.
inline ops::Type gradient_type(ops::Type of_value) {
  return of_value == ops::Type::BF16 || of_value == ops::Type::F16 ? of_value : ops::Type::F32;
}

/// The gradient of one value, collected term by term during a backward pass. Terms of one form are set aside and
/// combined at the end: slices become one concatenation, and the thin products, batch sums and scatters that a
/// recurrent network makes at each time step become one large one each.
class GradientAccumulator : public detail::Recycled {
 public:
  /// For a value of this shape and type.
  GradientAccumulator(const Shape &shape, Device &device, ops::Type type = ops::Type::F32);
  GradientAccumulator(GradientAccumulator &&) noexcept;
  ~GradientAccumulator();

  const Shape &shape() const { return shape_; }
  Device &device() const { return *device_; }
  ops::Type type() const { return type_; }
  bool empty() const { return !sum_.valid() && deferred_ == nullptr; }

  /// Lets `take` give a sparse tensor (tensor/ops/sparse.h) if all terms are added at indices along one dim.
  void allow_sparse() { may_be_sparse_ = true; }
  bool may_be_sparse() const { return may_be_sparse_; }
  /// Whether `take` would give one now.
  bool is_sparse() const;

  /// Adds `g`, summed over the axes on which the value was broadcast, and repeated over those that `g` lacks.
  void add(Tensor &&g);
  void add(const Tensor &g) { add(Tensor(g)); }
  /// Adds `g` to the range of `axis` that starts at `lower`.
  void add_slice(const Tensor &g, ops::u32 axis, ops::u32 lower);
  /// Adds `a` times `b` transposed, summed over the axes on which the value was broadcast. For a value that lies
  /// `transposed` in memory, as a tied embedding does, a large product is stored so too.
  void add_outer(const Tensor &a, const Tensor &b, bool transposed = false);
  /// Adds `g` along `axis` at the index codes, as `ops::scatter_add`.
  void add_at(const Tensor &g, const Tensor &index, ops::u32 axis);
  /// Adds the slices of `g` along `axis` at `ids`, one id each. On other axes `g` has the value's sizes.
  void add_rows(const Tensor &g, std::span<const ops::u32> ids, ops::u32 axis);

  /// The sum of all terms, zero if there were none. Leaves this empty.
  Tensor take();

 private:
  struct Deferred;
  Deferred &deferred();
  void add_deferred();
  void accumulate(Tensor &&g);

  Shape shape_;
  Device *device_;
  ops::Type type_;
  bool may_be_sparse_ = false;
  Tensor sum_;
  std::unique_ptr<Deferred> deferred_;
};

}  // namespace primitiv::autodiff
