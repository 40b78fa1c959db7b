// A key must tell all that a program says, since it is both the cache's key and the tape's only record.
#include "primitiv/plan/key.h"

#include <gtest/gtest.h>

#include <set>

namespace primitiv::plan {
namespace {

constexpr Operand::Source VALUE = Operand::Source::VALUE;

Instruction of_size(u32 size, Instruction::Kind kind = Instruction::Kind::MAP) {
  Instruction instruction;
  instruction.kind = kind;
  instruction.size = size;
  return instruction;
}

TEST(Keys, KeepApartViewsThatAreNearlyTheCommonOnes) {
  const View views[] = {View::dense(6),
                        View::dense(6, 1),
                        View::dense(3),
                        View::dense(1),
                        View::dense(1, 1),
                        View().append(6, 0),
                        View::dense(1, 1).append(6, 0),
                        View().append(6, 2),
                        View().append(6, ~u32{0}),
                        View::dense(6).append(2, 0)};
  std::set<Key> keys;
  for (const u32 size : {1, 6}) {
    for (const View &view : views) {
      for (const Operand::Source source : {VALUE, Operand::Source::CONSTANT, Operand::Source::POSITION}) {
        Instruction instruction = of_size(size);
        instruction.operands.push_back({source, 7, view});
        Key key;
        append_key(key, instruction);
        EXPECT_TRUE(keys.insert(key).second);
        Program program;
        read_key(key, 1, program);
        const Operand &read = program[0].operands[0];
        EXPECT_TRUE(read.source == source && read.id == 7 && read.view == view);
      }
    }
  }
}

TEST(Keys, GiveEachInstructionItsOwnOperands) {
  Key key;
  append_operand(key, VALUE, 9, View::dense(2), 2);  // Of an instruction that failed.
  append_key(key, of_size(4, Instruction::Kind::INPUT));
  append_operand(key, VALUE, 0, View::dense(4), 4);
  append_key(key, of_size(1, Instruction::Kind::INPUT));
  append_operand(key, VALUE, 1, View().append(4, 0), 4);
  append_instruction(key, of_size(4), 2);

  Program program;
  read_key(key, 3, program);
  EXPECT_TRUE(program[0].operands.empty() && program[1].operands.empty());
  ASSERT_EQ(program[2].operands.size(), 2U);
  EXPECT_TRUE(program[2].operands[0].id == 0 && program[2].operands[0].view == View::dense(4));
  EXPECT_TRUE(program[2].operands[1].id == 1 && program[2].operands[1].view == View().append(4, 0));
}

}  // namespace
}  // namespace primitiv::plan
