// Sorts each row by radix, or selects its first few elements with a heap.
#include "primitiv/devices/eigen/sort.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace primitiv::cpu {
namespace {

constexpr std::size_t FLOATS_PER_NUMBER = 2 * sizeof(std::uint64_t) / sizeof(float);
constexpr u32 DIGIT_BITS = 8, SHORTEST_SPLIT = 64;
/// If fewer than one in so many are kept, most are turned away by one comparison.
constexpr u32 FEW_KEPT = 64;

/// A number's rank above its index, so that no two are equal. Zeros of both signs are one number, and NaN is the
/// largest.
std::uint64_t entry_of(float number, u32 index, bool descending) {
  const u32 bits = std::bit_cast<u32>(number), size = bits & 0x7fffffff;
  const u32 rank = size > 0x7f800000 ? ~0U : bits == size ? 0x80000000 + size : 0x80000000 - size;
  return std::uint64_t{descending ? ~rank : rank} << 32 | index;
}

/// Puts the `kept` least first, in order. It splits by the highest bits that differ, so the parts soon fit the cache.
void sort_entries(std::span<std::uint64_t> entries, std::uint64_t *spare, std::size_t kept) {
  if (entries.size() < SHORTEST_SPLIT) return std::sort(entries.begin(), entries.end());
  const auto [least, most] = std::ranges::minmax(entries);
  const u32 shift = std::max<u32>(std::bit_width(most - least), DIGIT_BITS) - DIGIT_BITS;
  const auto digit = [shift, base = least](std::uint64_t entry) { return (entry - base) >> shift; };
  std::array<u32, 1 << DIGIT_BITS> ends{};
  for (const std::uint64_t entry : entries) ++ends[digit(entry)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  for (const std::uint64_t entry : entries) spare[ends[digit(entry)]++] = entry;
  u32 start = 0;
  for (const u32 end : ends) {
    if (start >= kept) return;
    const auto part = entries.subspan(start, end - start);
    std::copy_n(spare + start, part.size(), part.begin());
    if (part.size() > 1) sort_entries(part, spare + start, kept - start);
    start = end;
  }
}

void sort_row(const plan::Sorting &sorting, const float *numbers, std::uint64_t *room, float *result) {
  const bool keeps_few = sorting.kept < sorting.length / FEW_KEPT;
  const std::span entries(room, keeps_few ? sorting.kept : sorting.length);
  for (u32 i = 0; i < entries.size(); ++i) entries[i] = entry_of(numbers[i], i, sorting.descending != 0);
  if (keeps_few) std::ranges::make_heap(entries);
  for (auto i = static_cast<u32>(entries.size()); i < sorting.length; ++i) {
    const std::uint64_t entry = entry_of(numbers[i], i, sorting.descending != 0);
    if (entry > entries.front()) continue;
    std::ranges::pop_heap(entries);
    entries.back() = entry;
    std::ranges::push_heap(entries);
  }
  sort_entries(entries, room + entries.size(), sorting.kept);
  for (u32 i = 0; i < sorting.kept; ++i) result[i] = plan::encode_index(static_cast<u32>(entries[i]));
}

}  // namespace

WorkspaceSize CompiledSort::workspace_size() const {
  return {.shared_floats = FLOATS_PER_NUMBER * step_->sorting.length * step_->sorting.rows + 1};
}

void CompiledSort::run(const Context &context) const {
  constexpr double CYCLES_PER_NUMBER = 50;
  const plan::Sorting &sorting = step_->sorting;
  const float *numbers = context.slots[step_->input.slot] + step_->input.offset;
  float *result = context.slots[step_->result.slot] + step_->result.offset;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(context.shared) % alignof(std::uint64_t) == 0;
  auto *room = reinterpret_cast<std::uint64_t *>(context.shared + (is_aligned ? 0 : 1));
  context.pool.for_each(sorting.rows, CYCLES_PER_NUMBER * sorting.length * sorting.rows, [&](u32, u32 row) {
    const std::size_t first = std::size_t{row} * sorting.length;
    sort_row(sorting, numbers + first, room + 2 * first, result + std::size_t{row} * sorting.kept);
  });
}

}  // namespace primitiv::cpu
