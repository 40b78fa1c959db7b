// Sums the slices of a sparse tensor that have equal indices. Each slice is given a slot, which it shares with just
// those, and is added there. The host finds the slots by hashing, and a device by sorting.
#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "primitiv/base/recycle.h"
#include "primitiv/tensor/ops/checks.h"
#include "primitiv/tensor/ops/sparse.h"

namespace primitiv::ops {
namespace {

constexpr float NO_INDEX = std::numeric_limits<float>::infinity();
/// The search for slots counts in floats.
constexpr u32 MOST_SORTED = 1 << 24;

/// Hashing more indices than this for one training step would leave a GPU waiting for the host.
constexpr u32 MOST_HASHED = 1 << 14;

/// Index codes: the slot of each slice, and the index of each slot.
struct Slots {
  Tensor of_slices, indices;
};

/// An index's slot is the place of its first slice.
Slots slots_on_host(const SparseParts &parts, u32 size) {
  const auto count = static_cast<u32>(parts.count()), bits = static_cast<u32>(std::bit_width(count)) + 2;
  constexpr u32 EMPTY = ~u32{0}, GOLDEN_RATIO = 0x9e3779b9;
  detail::RecycledVector<u32> table(std::size_t{1} << bits, EMPTY);
  detail::RecycledVector<float> of_slices(count, NO_INDEX), indices(count, NO_INDEX);
  u32 next = 0;
  for (const Tensor &piece : parts.indices) {
    const std::span<const float> codes = *elements_on_host(piece);
    for (const float code : codes) {
      const u32 slice = next++, index = plan::decode_index(code);
      if (index >= size) continue;
      u32 cell = index * GOLDEN_RATIO >> (32 - bits);
      while (table[cell] != EMPTY && indices[table[cell]] != code) cell = (cell + 1) & (table.size() - 1);
      if (table[cell] == EMPTY) indices[table[cell] = slice] = code;
      of_slices[slice] = plan::encode_index(table[cell]);
    }
  }
  Device &device = parts.indices[0].device();
  const Shape shape = resized({}, parts.axis, count);
  return {upload(device, shape, of_slices.data()), upload(device, shape, indices.data())};
}

/// For each column by itself. An index's slot is the number of smaller indices, which a binary search finds.
Slots slots_by_sorting(const Tensor &columns) {
  const u32 count = columns.shape()[0];
  const Tensor sorted = gather(columns, order(columns, 0, count, false), 0);
  const auto sorted_at = [&](const Tensor &place) { return gather(sorted, map(Op::TO_INDEX, place), 0); };
  Tensor smaller = constant(columns.device(), {}, 0);
  for (u32 step = std::bit_floor(count - 1); step > 0; step /= 2) {
    const Tensor probe =
        sorted_at(map(Op::MIN, add(smaller, static_cast<float>(step - 1)), static_cast<float>(count - 1)));
    smaller = select(map(Op::LESS, probe, columns), add(smaller, static_cast<float>(step)), smaller);
  }
  // The place before the first reads as 0, which is no code.
  const Tensor previous = sorted_at(sub(map(Op::FROM_INDEX, positions(columns.device(), {count}, 0)), 1.f));
  return {select(map(Op::LESS, columns, NO_INDEX), map(Op::TO_INDEX, smaller), NO_INDEX),
          select(map(Op::EQUAL, sorted, previous), NO_INDEX, sorted)};
}

/// Sorts the indices of the `members` of `xs`, which have one device and equally many slices, all at once.
void sort_together(std::span<const Tensor> xs, std::span<const std::size_t> members, std::span<Slots> slots) {
  std::vector<Tensor> turned, columns;
  for (const std::size_t i : members) {
    const SparseParts &parts = *sparse_parts(xs[i]);
    const Tensor all = concat(parts.indices, parts.axis);
    const Tensor valid = select(is_below(all, xs[i].shape()[parts.axis]), all, NO_INDEX);
    const Shape shape = turned.emplace_back(swap_axes(valid, 0, parts.axis)).shape();
    columns.push_back(reshape(turned.back(), {shape[0], shape.size() / shape[0]}));
  }
  const Slots found = slots_by_sorting(concat(columns, 1));
  for (u32 member = 0, first = 0; member < members.size(); first += columns[member++].shape()[1]) {
    const std::size_t i = members[member];
    const auto own = [&](const Tensor &all) {
      const Tensor part = slice(all, 1, first, first + columns[member].shape()[1]);
      return swap_axes(reshape(part, turned[member].shape()), 0, sparse_parts(xs[i])->axis);
    };
    slots[i] = {own(found.of_slices), own(found.indices)};
  }
}

IndexedSlices summed(const Tensor &x, const Slots &slots) {
  const SparseParts &parts = *sparse_parts(x);
  if (!slots.indices.valid()) return {x, touched_places(parts, x.shape()[parts.axis]), parts.axis};
  if (parts.values.empty()) return {gather(x, slots.indices, parts.axis), slots.indices, parts.axis};
  const Tensor values = concat(parts.values, parts.axis), zeros = constant(x.device(), values.shape(), 0);
  return {scatter_add(zeros, values, slots.of_slices, parts.axis), slots.indices, parts.axis};
}

}  // namespace

bool has_indices_on_host(const SparseParts &parts) {
  return std::ranges::all_of(parts.indices, [&](const Tensor &piece) {
    const std::optional<std::span<const float>> codes = elements_on_host(piece);
    return codes && codes->size() == piece.shape().size() && codes->size() == piece.shape()[parts.axis];
  });
}

Tensor touched_places(const SparseParts &parts, u32 size) {
  const Tensor indices = concat(parts.indices, parts.axis);
  Device &device = indices.device();
  const Shape shape = resized(indices.shape(), parts.axis, size);
  const Tensor uses =
      scatter_add(constant(device, shape, 0), constant(device, indices.shape(), 1), indices, parts.axis);
  return select(uses, positions(device, shape, parts.axis), NO_INDEX);
}

std::vector<IndexedSlices> coalesce(std::span<const Tensor> xs) {
  std::uint64_t total = 0;
  for (const Tensor &x : xs) total += sparse_parts(x)->count();
  std::vector<Slots> slots(xs.size());
  std::map<std::pair<u32, const Device *>, std::vector<std::size_t>> to_sort;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const SparseParts &parts = *sparse_parts(xs[i]);
    const u32 size = xs[i].shape()[parts.axis];
    // With as many slices as places, the dense tensor has a slot for each index.
    if (parts.count() >= std::min(size, MOST_SORTED)) continue;
    if (total <= MOST_HASHED && has_indices_on_host(parts)) {
      slots[i] = slots_on_host(parts, size);
    } else {
      to_sort[{static_cast<u32>(parts.count()), &xs[i].device()}].push_back(i);
    }
  }
  for (const auto &[key, members] : to_sort) sort_together(xs, members, slots);
  std::vector<IndexedSlices> all(xs.size());
  std::ranges::transform(xs, slots, all.begin(), summed);
  return all;
}

}  // namespace primitiv::ops
