// Writes instructions into a key, and reads them back.
#include "primitiv/plan/key.h"

#include <cstring>

namespace primitiv::plan {
namespace {

using Kind = Instruction::Kind;
using Cover = OperandMark::Cover;

constexpr std::size_t words_in(std::size_t bytes) { return bytes / sizeof(u32); }

/// The first word of an instruction.
struct Head {
  Kind kind;
  Op op;
  std::uint8_t type : 7, deterministic : 1;
  std::uint8_t operands;  ///< The count of an ASSEMBLE may not fit here, so it gets a word of its own.
};

struct WordWriter {
  template <typename Part>
  void operator()(const Part &part) {
    static_assert(std::has_unique_object_representations_v<Part> && sizeof(Part) % sizeof(u32) == 0);
    std::memcpy(next, &part, sizeof part);
    next += words_in(sizeof part);
  }

  u32 *next;
};

struct WordReader {
  template <typename Part>
  void operator()(Part &part) {
    std::memcpy(static_cast<void *>(&part), next, sizeof part);
    next += words_in(sizeof part);
  }

  const u32 *next;
};

template <typename AnyView, typename Visit>
inline void for_each_part_of_view(AnyView &view, Visit &visit) {
  visit(view.offset);
  visit(view.rank);
  for (u32 i = 0; i < view.rank; ++i) visit(view.axes[i]);
}

/// Calls `visit` on each part that an instruction of its kind has, after its head and its size.
template <typename AnyInstruction, typename Visit>
void for_each_part(AnyInstruction &instruction, Visit &visit) {
  if (instruction.kind == Kind::MAP) return;
  visit(instruction.argument);
  for (auto &target : instruction.targets) for_each_part_of_view(target, visit);
  if (instruction.kind == Kind::REDUCE || instruction.kind == Kind::SCATTER) visit(instruction.rows);
  if (instruction.kind == Kind::GATHER || instruction.kind == Kind::SCATTER) visit(instruction.indexing);
  if (instruction.kind == Kind::PRODUCT) visit(instruction.product);
  if (instruction.kind == Kind::ATTENTION) visit(instruction.attention);
  if (instruction.kind == Kind::SORT) visit(instruction.sorting);
}

/// A view that needs no words is left empty.
Cover read_operand(WordReader &read, Operand &operand) {
  OperandMark mark{};
  read(mark);
  read(operand.id);
  operand.source = static_cast<Operand::Source>(mark.source);
  if (mark.cover == Cover::WRITTEN_OUT) for_each_part_of_view(operand.view, read);
  return mark.cover;
}

}  // namespace

void append_operand(Key &key, Operand::Source source, u32 id, const View &view, u32 size) {
  if (view.offset == 0 && view.rank == 0 && size == 1) return append_operand(key, source, id, Cover::WHOLE);
  if (view.offset == 0 && view.rank == 1 && view.axes[0].size == size && view.axes[0].stride <= 1) {
    return append_operand(key, source, id, view.axes[0].stride == 1 ? Cover::WHOLE : Cover::REPEATED);
  }
  WordWriter write{key.room_for(2 + words_in(sizeof view))};
  write(OperandMark{OperandMark::TAG, static_cast<std::uint8_t>(source), Cover::WRITTEN_OUT});
  write(id);
  for_each_part_of_view(view, write);
  key.end_at(write.next);
}

void append_instruction(Key &key, const Instruction &instruction, u32 operands) {
  WordWriter write{key.room_for(words_in(sizeof instruction + instruction.targets.size() * sizeof(View)))};
  write(Head{instruction.kind, instruction.op, static_cast<std::uint8_t>(instruction.type), instruction.deterministic,
             static_cast<std::uint8_t>(operands)});
  write(instruction.size);
  if (instruction.kind == Kind::ASSEMBLE) write(operands);
  for_each_part(instruction, write);
  key.end_at(write.next);
}

void append_key(Key &key, const Instruction &instruction) {
  for (const Operand &operand : instruction.operands) {
    append_operand(key, operand.source, operand.id, operand.view, instruction.size);
  }
  append_instruction(key, instruction, static_cast<u32>(instruction.operands.size()));
}

void read_key(const Key &key, std::size_t count, Program &program) {
  std::vector<std::pair<Operand, Cover>> waiting;
  WordReader read{key.begin()};
  while (count > 0) {
    if (std::bit_cast<OperandMark>(*read.next).tag == OperandMark::TAG) {
      auto &[operand, cover] = waiting.emplace_back();
      cover = read_operand(read, operand);
      continue;
    }
    Instruction &instruction = program.emplace_back();
    Head head{};
    read(head);
    read(instruction.size);
    u32 operands = head.operands;
    if (head.kind == Kind::ASSEMBLE) read(operands);
    instruction.kind = head.kind;
    instruction.op = head.op;
    instruction.type = static_cast<Type>(head.type);
    instruction.deterministic = head.deterministic != 0;
    for (auto &[operand, cover] : std::span(waiting).last(operands)) {
      if (cover != Cover::WRITTEN_OUT) operand.view.append(instruction.size, cover == Cover::WHOLE ? 1 : 0);
      instruction.operands.push_back(operand);
    }
    waiting.resize(waiting.size() - operands);
    instruction.targets.resize(head.kind == Kind::ASSEMBLE ? operands : head.kind == Kind::SCATTER);
    for_each_part(instruction, read);
    --count;
  }
}

}  // namespace primitiv::plan
