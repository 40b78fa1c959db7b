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
  };

  Value(State initial, plan::u32 elements, plan::Type stored_as) : state(initial), type(stored_as), size(elements) {}

  std::atomic<State> state;
  plan::Type type;
  plan::u32 size;
  float constant = 0;
  plan::u32 index = 0, offset = 0;
  /// Of a pending value: its owners that need it only if a backward pass is repeated. A guess that costs time if wrong.
  std::atomic<plan::u32> spent_owners = 0;
  /// If it holds indices, as codes or as numbers: a bound that all of them are known to lie below.
  plan::u32 index_bound = plan::NONE;
  plan::Tape *tape = nullptr;
  std::shared_ptr<plan::Block> block;
  RecycledVector<float> host;
  std::shared_ptr<Value> rounded;  ///< Of a stored weight: its narrow copy, once a product has needed it.
  std::shared_ptr<const std::string> failure;
  /// Of a stored value: the backend's ticket for the work that writes it, and the operation to blame if that is lost.
  std::uint64_t ticket = 0;
  const char *origin = "input";
  /// Of a stored value: the flag of its thread's checks, if those had not been read when it was computed.
  std::shared_ptr<plan::ErrorFlag> error_flag;
};

}  // namespace primitiv::detail

namespace primitiv::plan {

using detail::Value;
using ValuePtr = std::shared_ptr<Value>;

inline ValuePtr make_value(Value::State state, u32 size, Type type = Type::F32) {
  return std::allocate_shared<Value>(detail::Recycling<Value>(), state, size, type);
}

/// A program with all that a run of it needs. The program is held as its key, which is compact and is all that a cache
/// hit reads. The tape holds each of its values once, so a value with no other owner can never be read from outside.
/// Values form no chains, so nothing recurses when they die.
struct Tape {
  struct Entry {
    Entry(ValuePtr held, const Instruction &instruction)
        : value(std::move(held)), origin(instruction.origin), kind(instruction.kind) {}

    ValuePtr value;  ///< Null once nothing can read it, if a later instruction has taken it over.
    const char *origin;
    Instruction::Kind kind;
    bool keeps_rounded = false;  ///< It is a weight that outlasts this tape.
    bool is_named = false;       ///< A replacement or another entry has its number, so it keeps its value.
    u32 rounded = NONE;          ///< The latest instruction that rounds it.

    bool is_given() const { return kind == Instruction::Kind::INPUT || kind == Instruction::Kind::HOST; }
    bool is_readable() const { return value.use_count() > 1 && value->state == Value::State::PENDING; }
    bool is_unused() const { return value.use_count() == 1 && value->state == Value::State::PENDING; }
    bool is_spent() const { return value.use_count() == 1 + value->spent_owners.load(); }
  };
  /// Long-lived state that goes from one instruction's value to another's, unless its step is refused.
  struct Replacement {
    u32 before, after;
  };
  struct StepEnd {
    std::size_t replacements;  ///< How many there were by then.
    std::shared_ptr<std::atomic<u32>> count;
  };

  std::vector<Entry> entries;
  Key key;
  std::vector<u32> arguments;
  std::vector<float> host_data;
  detail::RecycledHashMap<const Value *, u32> given;  ///< The instructions that stand for stored and host values.
  std::size_t uploaded_floats = 0;
  /// The first so many instructions may have to run again, for spent values that a run left uncomputed.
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

  /// The instruction that stands for a stored or a host value. The numbers of the latter join the tape's.
  Instruction bring_in(const Value &value) {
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
