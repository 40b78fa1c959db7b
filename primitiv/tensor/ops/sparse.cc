// Sparse tensors and updates of slices are deferred scatters; see runtime/recipe.h.
#include "primitiv/tensor/ops/sparse.h"

#include "primitiv/runtime/recipe.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;

/// A sum of sparse tensors is made dense once it has a slice for one in so many places.
constexpr u32 DENSE_SHARE = 4;
/// After so many additions, the lists of a sum are concatenated. Doing that each time would need a plan for each.
constexpr u32 MOST_ADDITIONS = 64;

struct SparseRecipe final : plan::Recipe {
  void release_inputs() override {
    Recipe::release_inputs();
    parts.values.clear();
  }

  Shape shape;
  SparseParts parts;
  u32 additions = 0;
};

bool is_whole(const Tensor &x) {
  return TensorInternals::has_storage(x) && TensorInternals::view(x).is_identity(TensorInternals::value(x)->size);
}

const SparseRecipe *recipe_of(const Tensor &x) {
  if (!x.valid()) return nullptr;
  const auto *recipe = dynamic_cast<const SparseRecipe *>(TensorInternals::value(x)->recipe.get());
  return recipe != nullptr && recipe->shape == x.shape() && is_whole(x) ? recipe : nullptr;
}

/// `scatter_add`, or with COPY `put`, as a deferred value.
Tensor deferred_scatter(const std::shared_ptr<plan::Recipe> &recipe, Op op, const Tensor &base,
                        const IndexedSlices &slices) {
  const auto &[values, indices, axis] = slices;
  const Shape shape = base.shape(), over = resized(shape, axis, extent(values.shape(), axis));
  Strides strides = dense_strides(shape);
  plan::Instruction &scatter = recipe->instruction;
  scatter.kind = plan::Instruction::Kind::SCATTER;
  scatter.op = op;
  scatter.type = op == Op::COPY ? type_of(base) : Type::F32;
  scatter.size = shape.size();
  scatter.origin = Origin::current();
  scatter.rows = {strides[axis], over[axis], over.size() / strides[axis] / over[axis], 1};
  scatter.indexing = {std::exchange(strides[axis], 0), std::min(shape[axis], plan::INDEX_LIMIT)};
  scatter.targets = {TensorInternals::view(over, strides, 0)};
  for (const Tensor *input : {&base, &values, &indices}) {
    scatter.operands.push_back({.view = TensorInternals::view(*input, input == &base ? shape : over)});
    recipe->inputs.push_back(TensorInternals::value(*input));
  }
  return TensorInternals::whole(base.device(), TensorInternals::runtime(base.device())->defer(recipe), shape);
}

IndexedSlices joined(const SparseParts &parts) {
  return {concat(parts.values, parts.axis), concat(parts.indices, parts.axis), parts.axis};
}

/// `base` with `last` added. `all` has the parts of both.
Tensor sparse_sum(const Tensor &base, const IndexedSlices &last, SparseParts all, u32 additions) {
  const auto recipe = std::make_shared<SparseRecipe>();
  recipe->shape = base.shape();
  recipe->parts = std::move(all);
  recipe->additions = additions;
  return deferred_scatter(recipe, Op::ADD, base, last);
}

}  // namespace

std::uint64_t SparseParts::count() const {
  std::uint64_t total = 0;
  for (const Tensor &index : indices) total += index.shape()[axis];
  return total;
}

Tensor sparse(const Shape &shape, SparseParts parts) {
  const IndexedSlices slices = joined(parts);
  const Tensor zeros = constant(slices.values.device(), shape, 0);
  // Slices that outnumber the places, as the edges of a graph do, are better added at once and never stored.
  if (parts.count() > shape[parts.axis]) {
    return zero_but_at(scatter_add(zeros, slices.values, slices.indices, parts.axis), slices.indices, parts.axis);
  }
  parts.values = {slices.values};
  return sparse_sum(zeros, slices, std::move(parts), 0);
}

Tensor zero_but_at(const Tensor &x, const Tensor &indices, u32 axis) {
  const auto recipe = std::make_shared<SparseRecipe>();
  recipe->shape = x.shape();
  recipe->parts = {axis, {}, {indices}};
  recipe->instruction.size = x.shape().size();
  recipe->instruction.origin = Origin::current();
  recipe->instruction.operands.push_back({.view = TensorInternals::view(x)});
  recipe->inputs = {TensorInternals::value(x)};
  return TensorInternals::whole(x.device(), TensorInternals::runtime(x.device())->defer(recipe), x.shape());
}

const SparseParts *sparse_parts(const Tensor &x) {
  const SparseRecipe *recipe = recipe_of(x);
  return recipe != nullptr ? &recipe->parts : nullptr;
}

Tensor add_sparse(const Tensor &a, const Tensor &b) {
  const SparseRecipe *earlier = recipe_of(a);
  const SparseParts *later = sparse_parts(b);
  if (later == nullptr || later->values.empty() || a.shape() != b.shape() || &a.device() != &b.device()) {
    return add(a, b);
  }
  const IndexedSlices last = joined(*later);
  if (earlier == nullptr || earlier->parts.axis != last.axis)
    return scatter_add(a, last.values, last.indices, last.axis);

  SparseParts all = earlier->parts;
  all.indices.insert(all.indices.end(), later->indices.begin(), later->indices.end());
  const u32 size = a.shape()[all.axis], additions = (earlier->additions + 1) % MOST_ADDITIONS;
  const bool keeps_slices = !all.values.empty() && all.count() * DENSE_SHARE <= size;
  all.values.push_back(last.values);
  if (additions == 0) all.indices = {all.count() > size ? touched_places(all, size) : concat(all.indices, all.axis)};
  if (additions == 0 && keeps_slices) return sparse(a.shape(), std::move(all));
  Tensor sum = sparse_sum(a, last, std::move(all), additions);
  if (!keeps_slices) TensorInternals::runtime(a.device())->record_deferred(*TensorInternals::value(sum));
  return sum;
}

Tensor update_slices(const Tensor &table, const IndexedSlices &slices) {
  const auto recipe = std::make_shared<plan::Recipe>();
  recipe->is_update = true;
  return deferred_scatter(recipe, Op::COPY, is_whole(table) ? table : copy(table),
                          {cast(slices.values, type_of(table)), slices.indices, slices.axis});
}

}  // namespace primitiv::ops
