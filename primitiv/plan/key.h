// A program's cache key: its instructions, serialised as 32-bit words. Equal keys mean equal work.
//
// An instruction's operands precede it in the key, so a recorder can append them one by one, even with other
// instructions in between. If a function throws, it has appended nothing, unless its comment says otherwise.
#pragma once

#include <array>
#include <bit>
#include <string_view>

#include "primitiv/plan/program.h"

namespace primitiv::plan {

using Key = detail::SmallVector<u32, 16>;

/// Appends a word for each number, flag or enumerator.
template <typename... Words>
void append_words(Key &key, Words... words) {
  key.append(std::array{static_cast<u32>(words)...});
}

/// The first word of an operand.
struct OperandMark {
  /// The two most common views have the instruction's size and take no further words: WHOLE reads a value in order, and
  /// REPEATED broadcasts one element.
  enum class Cover : std::uint8_t { WHOLE, REPEATED, WRITTEN_OUT };
  static constexpr std::uint8_t TAG = 0xff;  ///< No kind of instruction has this number, so it marks an operand.

  std::uint8_t tag, source;
  Cover cover;
  std::uint8_t unused = 0;
};

inline void append_operand(Key &key, Operand::Source source, u32 id, OperandMark::Cover cover) {
  u32 *next = key.room_for(2);
  next[0] = std::bit_cast<u32>(OperandMark{OperandMark::TAG, static_cast<std::uint8_t>(source), cover});
  next[1] = id;
  key.end_at(next + 2);
}
/// Appends an operand of an instruction that has `size` elements.
void append_operand(Key &key, Operand::Source source, u32 id, const View &view, u32 size);
/// Appends an instruction without its origin and its `kept` flag. Its operands are the last `operands` in the key that
/// no earlier instruction has claimed.
void append_instruction(Key &key, const Instruction &instruction, u32 operands);
/// Appends an instruction together with its operands. If this throws, it may leave operands that nothing claims.
void append_key(Key &key, const Instruction &instruction);
/// Appends the first `count` instructions of a key to a program.
void read_key(const Key &key, std::size_t count, Program &program);

struct KeyHash {
  std::size_t operator()(const Key &key) const {
    return std::hash<std::string_view>()({reinterpret_cast<const char *>(key.begin()), key.size() * sizeof(u32)});
  }
};

}  // namespace primitiv::plan
