// Deferred values, whose instruction waits outside any tape. Every value that something still holds is computed when
// its tape runs, which would be a waste for these two kinds:
//
// - A sparse tensor, such as the gradient of an embedding table. It is recorded, and so made dense, only if it is read.
// - An update of a few rows of a table. It is recorded with the first run in which nothing else holds the old table,
//   since it can then take that memory, or earlier if it is read. Until `Graph::clear()`, a graph holds the old table.
#pragma once

#include "primitiv/runtime/tape.h"

namespace primitiv::plan {

struct Recipe {
  Recipe() = default;
  Recipe(const Recipe &) = delete;
  Recipe &operator=(const Recipe &) = delete;
  virtual ~Recipe() = default;

  /// Called once the instruction is on a tape.
  virtual void release_inputs() { inputs.clear(); }

  Instruction instruction;  ///< Of its operands, only the views are set.
  std::vector<ValuePtr> inputs;
  /// Whether the result replaces its first input, a whole value, in the training step that is being recorded. If that
  /// step is refused, the result holds what the input does.
  bool is_update = false;

  // The runtime sets these.
  std::weak_ptr<Value> result;
  const Tape *tape = nullptr;  ///< That of an update's training step, until it has run.
  std::size_t step = 0;        ///< Which of that tape's training steps it is.
};

}  // namespace primitiv::plan
