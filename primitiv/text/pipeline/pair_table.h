// A hash table from pairs of numbers to numbers, in one array. Tokenizing spends most of its time in such look-ups.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace primitiv::text {

class PairTable {
 public:
  static constexpr std::uint32_t MISSING = ~std::uint32_t{0};

  std::uint32_t find(std::uint32_t first, std::uint32_t second) const { return slots_[slot_of(first, second)].value; }

  /// The value must not be MISSING.
  void set(std::uint32_t first, std::uint32_t second, std::uint32_t value) {
    Slot &slot = slots_[slot_of(first, second)];
    if (slot.value == MISSING) ++size_;
    slot = {first, second, value};
    if (2 * size_ > slots_.size()) grow();
  }

 private:
  struct Slot {
    std::uint32_t first = 0, second = 0, value = MISSING;
  };

  /// Fibonacci hashing with linear probing. It ends at the pair or at a free slot.
  std::size_t slot_of(std::uint32_t first, std::uint32_t second) const {
    std::size_t i = (std::uint64_t{first} << 32 | second) * 0x9e3779b97f4a7c15 >> (64 - bits_);
    while (slots_[i].value != MISSING && (slots_[i].first != first || slots_[i].second != second))
      i = (i + 1) & (slots_.size() - 1);
    return i;
  }

  void grow() {
    ++bits_;
    for (const Slot &slot : std::exchange(slots_, std::vector<Slot>(std::size_t{1} << bits_))) {
      if (slot.value != MISSING) slots_[slot_of(slot.first, slot.second)] = slot;
    }
  }

  unsigned bits_ = 1;
  std::size_t size_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(2);
};

}  // namespace primitiv::text
