// Puts deferred values on a tape, when they are read or when an update can be made in place.
#include "primitiv/runtime/recipe.h"

#include "primitiv/runtime/runtime.h"

namespace primitiv::detail {
namespace {

using namespace plan;
using State = Value::State;

/// Makes an update part of its training step. If that has run, the update joins the tape's first step, or becomes one.
void add_replacement(Tape &tape, const Recipe &update, Tape::Replacement replacement) {
  const bool has_run = update.tape != &tape;
  if (has_run && tape.step_ends.empty()) tape.step_ends.push_back({0, nullptr});
  const std::span<Tape::StepEnd> ends = std::span(tape.step_ends).subspan(has_run ? 0 : update.step);
  const std::size_t place = ends.empty() ? tape.replacements.size() : ends[0].replacements;
  tape.replacements.insert(tape.replacements.begin() + place, replacement);
  for (Tape::StepEnd &end : ends) ++end.replacements;
  tape.entries[replacement.before].keeps_rounded = false;
  tape.entries[replacement.before].is_named = tape.entries[replacement.after].is_named = true;
}

}  // namespace

ValuePtr Runtime::defer(const std::shared_ptr<Recipe> &recipe) {
  ValuePtr value = make_value(State::DEFERRED, recipe->instruction.size, recipe->instruction.type);
  value->recipe = recipe;
  recipe->result = value;
  const std::lock_guard lock(mutex_);
  // Positions that replace never collide, so their order does not matter.
  recipe->instruction.deterministic = modes_.deterministic && recipe->instruction.op != Op::COPY;
  if (!recipe->is_update) return value;
  Tape &tape = own_tape();
  number_of(tape, recipe->inputs[0]);
  recipe->tape = &tape;
  recipe->step = tape.step_ends.size();
  deferred_updates_.push_back(value);
  return value;
}

void Runtime::record_deferred(const Value &value) {
  const std::lock_guard lock(mutex_);
  if (value.state == State::DEFERRED) record_recipe(own_tape(), value);
}

// This may be called between two operands of another instruction, which the key allows.
void Runtime::record_recipe(Tape &tape, const Value &value) {
  Recipe &recipe = *value.recipe;
  const std::vector<ValuePtr> inputs = recipe.inputs;
  // The run of another thread's tape may record this very value.
  for (const ValuePtr &input : inputs) {
    if (input->state == State::PENDING && input->tape != &tape) compute_locked(*input);
  }
  if (value.state != State::DEFERRED) return;

  Instruction instruction = recipe.instruction;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Operand &operand = instruction.operands[i];
    if (inputs[i]->state == State::CONSTANT) {
      operand = {Operand::Source::CONSTANT, static_cast<u32>(tape.arguments.size()),
                 View().append(operand.view.size(), 0)};
      tape.arguments.push_back(std::bit_cast<u32>(inputs[i]->constant));
    } else if (inputs[i]->state == State::POSITION) {
      operand.source = Operand::Source::POSITION;
    } else {
      operand.id = number_of(tape, inputs[i]);
    }
    append_operand(tape.key, operand.source, operand.id, operand.view, instruction.size);
  }
  // Nothing may fail once the instruction is on the tape.
  tape.replacements.reserve(tape.replacements.size() + 1);
  tape.step_ends.reserve(1);
  const ValuePtr result = recipe.result.lock();
  result->index = tape.append(instruction, static_cast<u32>(inputs.size()), result);
  tape.entries.back().has_recipe = true;
  result->tape = &tape;
  result->state = State::PENDING;
  if (recipe.is_update) add_replacement(tape, recipe, {instruction.operands[0].id, result->index});
  recipe.release_inputs();
}

/// The results of the updates that still wait, and have lost none of their inputs.
std::vector<ValuePtr> Runtime::waiting_updates() const {
  const auto is_missing = [&](const ValuePtr &input) {
    return input->state == State::FAILED || dropped_work_of(*input) != nullptr;
  };
  std::vector<ValuePtr> results;
  for (const std::weak_ptr<Value> &entry : deferred_updates_) {
    ValuePtr result = entry.lock();
    if (result == nullptr || result->state != State::DEFERRED) continue;
    if (std::ranges::none_of(result->recipe->inputs, is_missing)) results.push_back(std::move(result));
  }
  return results;
}

void Runtime::record_updates_in_place(Tape &tape) {
  for (const ValuePtr &result : waiting_updates()) {
    const Recipe &update = *result->recipe;
    if (update.tape != nullptr && update.tape != &tape) continue;
    const ValuePtr &old = update.inputs[0];
    const long known_owners = tape.given.contains(old.get()) ? 2 : 1;
    if (old->state == State::STORED && old.use_count() == known_owners) record_recipe(tape, *result);
  }
}

/// Recovery from a failure must see all that the tape's training steps change.
void Runtime::record_updates_of_steps(Tape &tape) {
  for (const ValuePtr &result : waiting_updates()) {
    if (result->recipe->tape == &tape) record_recipe(tape, *result);
  }
}

void Runtime::detach_updates(const Tape &tape) {
  std::erase_if(deferred_updates_, [&](const std::weak_ptr<Value> &entry) {
    const ValuePtr result = entry.lock();
    if (result != nullptr && result->recipe->tape == &tape) result->recipe->tape = nullptr;
    return result == nullptr || result->state != State::DEFERRED;
  });
}

}  // namespace primitiv::detail
