// Checks whether a loop can be fused into the matrix-vector product that follows it.
#include "primitiv/devices/gpu/codegen/prologue.h"

namespace primitiv::devices::gpu {
namespace {

using plan::ProductStep;

/// Bytes that include all that an access touches.
struct Reach {
  Reach(u32 in_slot, const plan::View &view, plan::Type type, bool is_indexed) : slot(in_slot) {
    const auto goes_back = [](const plan::View::Axis &axis) { return static_cast<plan::i32>(axis.stride) < 0; };
    if (is_indexed || std::any_of(view.axes, view.axes + view.rank, goes_back)) return;
    begin = std::uint64_t{view.offset} * bytes_of(type);
    end = (view.address(view.size() - 1) + std::uint64_t{1}) * bytes_of(type);
  }
  explicit Reach(const plan::Store &store) : Reach(store.slot, store.view, store.type, store.index != plan::NONE) {}

  bool meets_any(std::span<const Reach> others) const {
    return std::ranges::any_of(others,
                               [&](const Reach &x) { return slot == x.slot && begin < x.end && x.begin < end; });
  }

  u32 slot;
  std::uint64_t begin = 0, end = ~std::uint64_t{0};
};

/// What a step's loop reads.
std::vector<Reach> loads_of(const plan::Loop &loop) {
  std::vector<Reach> loads;
  for (const plan::Term &term : loop.terms) {
    const bool is_indexed = term.kind == plan::Term::Kind::GATHER;
    if (term.kind == plan::Term::Kind::LOAD || is_indexed)
      loads.emplace_back(term.slot, term.view, term.type, is_indexed);
  }
  return loads;
}

/// Whether the store writes, in order, just the product's second operand.
bool makes_vector(const plan::Store &store, u32 size, const ProductStep &step) {
  if (step.product.form != plan::Product::Form::MATRIX) return false;
  const plan::Product &p = step.product;
  const bool is_dense = p.b.transposed == 0 && p.b.leading == p.k && p.batch_count() == 1;
  return is_dense && size == std::uint64_t{p.k} * p.n && store.index == plan::NONE && store.type == step.b_type &&
         store.slot == step.b.slot && store.view == plan::View::dense(size, step.b.offset);
}

}  // namespace

bool suits_prologue(const plan::Loop &loop, const ProductSteps &products, const Target &target) {
  if (!loop.rows || loop.rows->inner > 1 || loop.stores.size() != 1) return false;
  const plan::Store &store = loop.stores[0];
  if (loop.size > LONGEST_PROLOGUE || loop.terms[store.term].per_row) return false;

  // Groups are not ordered, so nothing else in the launch may touch what one of them writes.
  const std::vector<Reach> read = loads_of(loop);
  std::vector<Reach> touched = read;
  for (const ProductStep *product : products) {
    if (!makes_vector(store, loop.size, *product)) return false;
    const auto a_size = static_cast<u32>(product->product.a_extent());
    touched.emplace_back(product->a.slot, plan::View::dense(a_size, product->a.offset), product->a_type, false);
    std::ranges::copy(loads_of(product->epilogue), std::back_inserter(touched));
    for (const plan::Store &later : product->epilogue.stores) {
      if (touched.emplace_back(later).meets_any(read)) return false;
    }
  }
  return !Reach(store).meets_any(touched) && loop_source(loop, target).groups == 1;
}

}  // namespace primitiv::devices::gpu
