#include "primitiv/plan/key.h"

#include <cstring>

namespace primitiv::plan {
namespace {

using Kind = Instruction::Kind;

std::size_t words_in(std::size_t bytes) { return bytes / sizeof(u32); }

/// The word at the start of an instruction.
struct Head {
  Kind kind;
  Op op;
  std::uint8_t type : 7, deterministic : 1;
  std::uint8_t operands;  ///< An ASSEMBLE has any number, and a word for it.
};

/// Calls `visit` on each part of an instruction that is a run of words, once its head has said which parts it has.
template <typename AnyInstruction, typename Visit>
void for_each_part(AnyInstruction &instruction, Visit visit) {
  const auto visit_view = [&](auto &view) {
    visit(view.offset);
    visit(view.rank);
    for (u32 i = 0; i < view.rank; ++i) visit(view.axes[i]);
  };
  visit(instruction.size);
  visit(instruction.argument);
  for (auto &operand : instruction.operands) {
    visit(operand.source);
    visit(operand.id);
    visit_view(operand.view);
  }
  for (auto &target : instruction.targets) visit_view(target);
  if (instruction.kind == Kind::REDUCE || instruction.kind == Kind::SCATTER) visit(instruction.rows);
  if (instruction.kind == Kind::GATHER || instruction.kind == Kind::SCATTER) visit(instruction.indexing);
  if (instruction.kind == Kind::PRODUCT) visit(instruction.product);
  if (instruction.kind == Kind::ATTENTION) visit(instruction.attention);
  if (instruction.kind == Kind::SORT) visit(instruction.sorting);
}

}  // namespace

void append_key(Key &key, const Instruction &instruction) {
  const bool assembles = instruction.kind == Kind::ASSEMBLE;
  const auto operands = static_cast<u32>(instruction.operands.size());
  std::size_t bytes = sizeof(Head) + (assembles ? sizeof operands : 0);
  for_each_part(instruction, [&](const auto &part) { bytes += sizeof part; });
  key.resize(key.size() + words_in(bytes));
  u32 *next = key.data() + key.size() - words_in(bytes);
  const auto write = [&]<typename Part>(const Part &part) {
    static_assert(std::has_unique_object_representations_v<Part> && sizeof(Part) % sizeof(u32) == 0);
    std::memcpy(next, &part, sizeof part);
    next += words_in(sizeof part);
  };
  write(Head{instruction.kind, instruction.op, static_cast<std::uint8_t>(instruction.type), instruction.deterministic,
             static_cast<std::uint8_t>(operands)});
  if (assembles) write(operands);
  for_each_part(instruction, write);
}

Instruction read_key(const u32 *&next) {
  const auto read = [&](auto &part) {
    std::memcpy(&part, next, sizeof part);
    next += words_in(sizeof part);
  };
  Head head{};
  read(head);
  u32 operands = head.operands;
  if (head.kind == Kind::ASSEMBLE) read(operands);
  Instruction instruction;
  instruction.kind = head.kind;
  instruction.op = head.op;
  instruction.type = static_cast<Type>(head.type);
  instruction.deterministic = head.deterministic != 0;
  for (u32 i = 0; i < operands; ++i) instruction.operands.push_back({});
  instruction.targets.resize(head.kind == Kind::ASSEMBLE ? operands : head.kind == Kind::SCATTER);
  for_each_part(instruction, read);
  return instruction;
}

}  // namespace primitiv::plan
