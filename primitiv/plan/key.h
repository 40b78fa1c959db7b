#pragma once

#include <string_view>

#include "primitiv/plan/program.h"

namespace primitiv::plan {

/// Instructions as words: equal keys mean equal work.
using Key = std::vector<u32>;

/// Appends all that an instruction says but its origin and whether it is kept.
void append_key(Key &key, const Instruction &instruction);
/// The instruction whose words start at `next`, which is moved past them.
Instruction read_key(const u32 *&next);

struct KeyHash {
  std::size_t operator()(const Key &key) const {
    return std::hash<std::string_view>()({reinterpret_cast<const char *>(key.data()), key.size() * sizeof(u32)});
  }
};

}  // namespace primitiv::plan
