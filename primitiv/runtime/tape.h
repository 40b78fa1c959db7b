// Values, and the tape on which one thread records the instructions that will compute them.
#pragma once

#include <algorithm>
#include <atomic>

#include "primitiv/base/recycle.h"
#include "primitiv/base/rounding.h"
#include "primitiv/plan/key.h"
#include "primitiv/runtime/memory_pool.h"

namespace primitiv::plan {
struct ErrorFlag;
struct Recipe;
struct Tape;
}  // namespace primitiv::plan

namespace primitiv::detail {

/// A flat array that never changes. Tensors are views of values.
struct Value {
  enum class State : std::uint8_t {
    CONSTANT,  ///< `constant` everywhere.
    POSITION,  ///< The index code of each address.
    HOST,      ///< A few numbers in `host`, sent along with each run that reads them.
    PENDING,   ///< Instruction `index` of `tape`. Becomes one of the next two, under the device's lock.
    STORED,    ///< `offset` elements into `block`.
    FAILED,    ///< Could not be computed, for the reason in `failure`.
    DEFERRED,  ///< On no tape yet. It becomes pending when its `recipe` is recorded; see recipe.h.
  };

  Value(State initial, plan::u32 elements, plan::Type stored_as) : state(initial), type(stored_as), size(elements) {}

  std::atomic<State> state;
  plan::Type type;
  std::atomic<bool> has_been_scattered = false;  ///< For stored indices: whether a large scatter has used them.
  plan::u32 size;
  float constant = 0;
  plan::u32 index = 0, offset = 0;
  /// For a pending value: how many of its owners are spent, which means that they need the value only if a backward
  /// pass is repeated. It is a hint: a wrong count costs time, but changes no result.
  std::atomic<plan::u32> spent_owners = 0;
  /// If it holds indices, as codes or as numbers: a bound that all of them are known to lie below.
  plan::u32 index_bound = plan::NONE;
  plan::Tape *tape = nullptr;
  std::shared_ptr<plan::Block> block;
  RecycledVector<float> host;
  std::shared_ptr<Value> rounded;  ///< For a stored weight: its narrow copy, once a product has needed one.
  std::shared_ptr<Value> order;    ///< For stored indices: the order that sorts them, once a scatter has needed it.
  std::shared_ptr<const std::string> failure;
  /// For a stored value: the backend's ticket for the work that writes it, and the operation that an error names if
  /// that work is dropped.
  std::uint64_t ticket = 0;
  const char *origin = "input";
  /// For a stored value: the error flag of the thread that computed it, if that flag had not been read by then.
  std::shared_ptr<plan::ErrorFlag> error_flag;
  std::shared_ptr<plan::Recipe> recipe;  ///< If it is deferred, or once was.
};

}  // namespace primitiv::detail

namespace primitiv::plan {

using detail::Value;
using ValuePtr = std::shared_ptr<Value>;

inline ValuePtr make_value(Value::State state, u32 size, Type type = Type::F32) {
  return std::allocate_shared<Value>(detail::Recycling<Value>(), state, size, type);
}

/// A program, with all that a run of it needs. The program is stored as its cache key, which is compact and is all that
/// a cache hit reads. The tape holds one reference to each of its values, so a value with no other owner can never be
/// read from outside. Values do not refer to their inputs, so destroying one never recurses.
struct Tape {
  struct Entry {
    Entry(ValuePtr held, const Instruction &instruction)
        : value(std::move(held)), origin(instruction.origin), kind(instruction.kind) {}

    ValuePtr value;  ///< Null if nothing can read it and a later instruction has reused the object.
    const char *origin;
    Instruction::Kind kind;
    bool keeps_rounded = false;  ///< The value is a weight that outlasts this tape, so its narrow copy is kept.
    bool is_named = false;    ///< A replacement or another entry refers to this entry, so its value must not be reused.
    bool has_recipe = false;  ///< So its value must not be reused either.
    u32 rounded = NONE;       ///< The latest instruction that rounds it.

    bool is_given() const { return kind == Instruction::Kind::INPUT || kind == Instruction::Kind::HOST; }
    bool is_readable() const { return value.use_count() > 1 && value->state == Value::State::PENDING; }
    bool is_unused() const { return value.use_count() == 1 && !has_recipe && value->state == Value::State::PENDING; }
    bool is_spent() const { return value.use_count() == 1 + value->spent_owners.load(); }
  };
  /// An update of long-lived state, such as a parameter, from the value of one instruction to that of another. It is
  /// rolled back if its training step is refused.
  struct Replacement {
    u32 before, after;
  };
  struct StepEnd {
    std::size_t replacements;  ///< How many replacements the tape had when the training step ended.
    std::shared_ptr<std::atomic<u32>> count;
  };

  std::vector<Entry> entries;
  Key key;
  std::vector<u32> arguments;
  std::vector<float> host_data;
  detail::RecycledHashMap<const Value *, u32> given;  ///< The instructions that stand for stored and host values.
  std::size_t uploaded_floats = 0;
  /// How many of the first instructions may have to run again, because a run left spent values among them uncomputed.
  u32 postponed = 0;
  std::vector<Replacement> replacements;
  std::vector<StepEnd> step_ends;
  bool is_due = false;

  /// The instruction's operands are in the key already.
  u32 append(const Instruction &instruction, u32 operands, const ValuePtr &value) {
    if (entries.size() == entries.capacity()) entries.reserve(2 * entries.size() + 1);
    append_instruction(key, instruction, operands);
    entries.emplace_back(value, instruction);
    return static_cast<u32>(entries.size() - 1);
  }

  /// Returns the instruction that stands for a stored value or a host value. A host value's numbers are appended to
  /// `host_data`.
  Instruction import_value(const Value &value) {
    Instruction instruction;
    instruction.size = value.size;
    instruction.type = value.type;
    if (value.state != Value::State::HOST) {
      instruction.kind = Instruction::Kind::INPUT;
      instruction.argument = value.offset % per_vector(value.type);
      return instruction;
    }
    instruction.kind = Instruction::Kind::HOST;
    instruction.argument = static_cast<u32>(host_data.size());
    const std::size_t end = host_data.size() + round_up(value.host.size(), per_vector(Type::F32));
    if (end > host_data.capacity()) host_data.reserve(2 * end);  // So that a failure leaves the data aligned.
    host_data.insert(host_data.end(), value.host.begin(), value.host.end());
    host_data.resize(end);
    uploaded_floats += value.size;
    return instruction;
  }

  std::vector<u32> readable() const {
    std::vector<u32> ids;
    for (u32 id = 0; id < entries.size(); ++id) {
      if (entries[id].is_readable()) ids.push_back(id);
    }
    return ids;
  }

  Program program(std::span<const u32> kept) const {
    Program instructions;
    instructions.reserve(2 * entries.size());  // The planner appends.
    read_key(key, entries.size(), instructions);
    for (u32 id = 0; id < entries.size(); ++id) instructions[id].origin = entries[id].origin;
    for (const u32 id : kept) instructions[id].kept = true;
    return instructions;
  }

  void clear() {
    entries.clear();
    key.clear();
    arguments.clear();
    host_data.clear();
    given.clear();
    uploaded_floats = postponed = 0;
    is_due = false;
  }
};

}  // namespace primitiv::plan
