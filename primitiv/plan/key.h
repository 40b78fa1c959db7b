// Instructions as words: equal keys mean equal work. An instruction's operands come before it, so they can be written
// one by one, even with other instructions in between. Each function writes all of its words or none.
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
  /// The two most common views have the instruction's size, and need no words.
  enum class Cover : std::uint8_t { WHOLE, REPEATED, WRITTEN_OUT };
  static constexpr std::uint8_t TAG = 0xff;  ///< No kind of instruction.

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
/// For an instruction of `size` elements.
void append_operand(Key &key, Operand::Source source, u32 id, const View &view, u32 size);
/// Appends all that an instruction says but its operands, its origin and whether it is kept. It takes the last
/// `operands` that no other has taken.
void append_instruction(Key &key, const Instruction &instruction, u32 operands);
/// The instruction with its own operands. A failure may leave some of them, which nothing takes.
void append_key(Key &key, const Instruction &instruction);
/// Appends the first `count` instructions of a key to a program.
void read_key(const Key &key, std::size_t count, Program &program);

struct KeyHash {
  std::size_t operator()(const Key &key) const {
    return std::hash<std::string_view>()({reinterpret_cast<const char *>(key.begin()), key.size() * sizeof(u32)});
  }
};

}  // namespace primitiv::plan
