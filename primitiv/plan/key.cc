#include "primitiv/plan/key.h"

#include <cstring>

namespace primitiv::plan {
namespace {

template <typename Words>
void append_words(Key &key, const Words &words) {
  static_assert(std::has_unique_object_representations_v<Words>);
  key.resize(key.size() + sizeof words / sizeof(u32));
  std::memcpy(key.data() + key.size() - sizeof words / sizeof(u32), &words, sizeof words);
}

void append_view(Key &key, const View &view, u32 tag) {
  key.push_back(view.rank | tag << 8);
  key.push_back(view.offset);
  for (u32 i = 0; i < view.rank; ++i) {
    key.push_back(view.axes[i].size);
    key.push_back(view.axes[i].stride);
  }
}

}  // namespace

void append_key(Key &key, const Instruction &instruction) {
  using enum Instruction::Kind;
  const auto kind = instruction.kind;
  key.push_back(static_cast<u32>(kind) | static_cast<u32>(instruction.op) << 8 | u32{instruction.deterministic} << 16);
  key.push_back(instruction.size);
  key.push_back(kind == ASSEMBLE ? static_cast<u32>(instruction.operands.size()) : instruction.argument);
  for (const Operand &operand : instruction.operands) {
    key.push_back(operand.id);
    append_view(key, operand.view, static_cast<u32>(operand.source));
  }
  for (const View &target : instruction.targets) append_view(key, target, 0);
  if (kind == REDUCE || kind == SCATTER) append_words(key, instruction.rows);
  if (kind == GATHER || kind == SCATTER) append_words(key, instruction.indexing);
  if (kind == PRODUCT) append_words(key, instruction.product);
}

}  // namespace primitiv::plan
