#include "primitiv/autodiff/gradient_accumulator.h"

#include <algorithm>
#include <utility>

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/sparse.h"
#include "primitiv/tensor/ops/transposed_samples.h"

namespace primitiv::autodiff {
namespace {

using detail::RecycledMap;
using detail::RecycledVector;
using detail::TensorInternals;
using ops::BATCH;
using ops::extent;
using ops::u32;

/// Terms with more samples or columns than this keep a device busy alone, and would only hold memory while they wait.
constexpr u32 THIN = 256;
constexpr u32 MOST_WAITING_FLOATS = 1 << 20;

}  // namespace

struct GradientAccumulator::Deferred : detail::Recycled {
  struct Scatters {
    RecycledVector<Tensor> values, indices;
  };

  RecycledVector<Tensor> batches, lefts, rights;
  RecycledMap<u32, RecycledMap<std::pair<u32, u32>, Tensor>> slices;  ///< By axis, then by range.
  RecycledMap<u32, Scatters> scatters;                                ///< By axis.
};

GradientAccumulator::GradientAccumulator(const Shape &shape, Device &device, ops::Type type)
    : shape_(shape), device_(&device), type_(gradient_type(type)) {}
GradientAccumulator::GradientAccumulator(GradientAccumulator &&) noexcept = default;
GradientAccumulator::~GradientAccumulator() = default;

GradientAccumulator::Deferred &GradientAccumulator::deferred() {
  if (deferred_ == nullptr) deferred_ = std::make_unique<Deferred>();
  return *deferred_;
}

void GradientAccumulator::accumulate(Tensor &&g) {
  if (sum_.valid()) {
    sum_ = ops::add(sum_, g);
  } else {
    sum_ = std::move(g);
  }
}

void GradientAccumulator::add(Tensor &&g) {
  const Shape &shape = TensorInternals::shape(g);
  if (shape == shape_) {
    accumulate(std::move(g));
  } else if (shape.has_same_dims(shape_) && !shape_.has_batch() && shape.batch() <= THIN &&
             shape.size() <= MOST_WAITING_FLOATS) {
    deferred().batches.push_back(std::move(g));
  } else {
    accumulate(ops::expand(ops::sum_to(g, shape_), shape_));
  }
}

void GradientAccumulator::add_slice(const Tensor &g, u32 axis, u32 lower) {
  const u32 size = extent(g.shape(), axis);
  if (size == extent(shape_, axis)) return add(g);
  const Shape shape = ops::resized(shape_, axis, size);
  Tensor part = g.shape() == shape ? g : ops::expand(ops::sum_to(g, shape), shape);
  Tensor &sum = deferred().slices[axis][{lower, lower + size}];
  sum = sum.valid() ? ops::add(sum, part) : std::move(part);
}

void GradientAccumulator::add_outer(const Tensor &a, const Tensor &b, bool transposed) {
  if (!shape_.is_matrix() || shape_.has_batch()) return add(ops::matmul(a, ops::swap_axes(b, 0, 1)));
  if (Tensor each = ops::outer_products_of_transposed_samples(a, b); each.valid()) return add(std::move(each));
  const Shape columns = ops::broadcast_shape(a.shape().resize_dim(0, 1), b.shape().resize_dim(0, 1));
  const auto flat = [&](const Tensor &x) {
    const Shape own = x.shape(), matrix{own[0], columns.size()};
    return ops::reshape(own.size() == matrix.size() ? x : ops::expand(x, columns.resize_dim(0, own[0])), matrix);
  };
  Tensor left = flat(a), right = flat(b);
  // Factors that wait stay in memory, which is not worth it if they are much larger than their product.
  const bool are_large = std::uint64_t{left.shape().size()} + right.shape().size() > 8ULL * shape_.size();
  if (columns.size() > THIN || are_large) {
    if (transposed) return accumulate(ops::swap_axes(ops::matmul(right, ops::swap_axes(left, 0, 1)), 0, 1));
    return accumulate(ops::matmul(left, ops::swap_axes(right, 0, 1)));
  }
  deferred().lefts.push_back(std::move(left));
  deferred().rights.push_back(std::move(right));
}

void GradientAccumulator::add_at(const Tensor &g, const Tensor &index, u32 axis) {
  const u32 count = extent(g.shape(), axis);
  Deferred::Scatters &scatters = deferred().scatters[axis];
  scatters.values.push_back(g);
  scatters.indices.push_back(ops::expand(index, ops::resized(index.shape(), axis, count)));
}

void GradientAccumulator::add_rows(const Tensor &g, std::span<const u32> ids, u32 axis) {
  add_at(g, ops::indices(*device_, ops::resized({}, axis, static_cast<u32>(ids.size())), ids), axis);
}

void GradientAccumulator::add_deferred() {
  const std::unique_ptr<Deferred> terms = std::move(deferred_);
  if (!terms->batches.empty()) accumulate(ops::sum(ops::concat(terms->batches, BATCH), BATCH));
  if (!terms->lefts.empty()) {
    const Tensor left = ops::concat(terms->lefts, 1);
    accumulate(ops::matmul(left, ops::swap_axes(ops::concat(terms->rights, 1), 0, 1)));
  }
  for (auto &[axis, slices] : terms->slices) {
    // Each round joins ranges that do not overlap, with zeros between them.
    while (!slices.empty()) {
      RecycledVector<Tensor> parts;
      parts.reserve(slices.size());
      u32 end = 0;
      const auto fill_to = [&, along = axis](u32 next) {
        if (next > end) parts.push_back(ops::constant(*device_, ops::resized(shape_, along, next - end), 0));
      };
      for (auto part = slices.begin(); part != slices.end(); part = slices.lower_bound({end, 0})) {
        fill_to(part->first.first);
        parts.push_back(std::move(part->second));
        end = part->first.second;
        slices.erase(part);
      }
      fill_to(extent(shape_, axis));
      accumulate(ops::concat(parts, axis));
    }
  }
  for (const auto &[axis, scatters] : terms->scatters) {
    const Tensor values = ops::concat(scatters.values, axis), indices = ops::concat(scatters.indices, axis);
    sum_ = ops::scatter_add(sum_.valid() ? sum_ : ops::constant(*device_, shape_, 0), values, indices, axis);
  }
}

bool GradientAccumulator::is_sparse() const {
  if (!may_be_sparse_ || sum_.valid() || deferred_ == nullptr) return false;
  const auto &[batches, lefts, rights, slices, scatters] = *deferred_;
  return batches.empty() && lefts.empty() && slices.empty() && scatters.size() == 1 && !scatters.contains(BATCH);
}

Tensor GradientAccumulator::take() {
  if (is_sparse()) {
    const std::unique_ptr<Deferred> terms = std::move(deferred_);
    const auto &[axis, scatters] = *terms->scatters.begin();
    const auto &[values, indices] = scatters;
    return ops::sparse(shape_, {axis, {values.begin(), values.end()}, {indices.begin(), indices.end()}});
  }
  if (deferred_ != nullptr) add_deferred();
  if (!sum_.valid()) return ops::constant(*device_, shape_, 0, type_);
  return is_narrow(type_) ? ops::cast(std::exchange(sum_, {}), type_) : std::move(sum_);
}

}  // namespace primitiv::autodiff
