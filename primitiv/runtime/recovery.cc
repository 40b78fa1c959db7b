// Recovery from a run that failed, usually for lack of memory. The runtime retries the tape in parts. It rolls back the
// training steps that do not fit, so that parameters keep their values, and computes as many of the other values as it
// can.
#include "primitiv/base/require.h"
#include "primitiv/plan/passes.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::detail {
namespace {

using namespace plan;
using State = Value::State;
using Ids = std::vector<u32>;
using Replacements = std::span<const Tape::Replacement>;

/// How many instructions may be planned in the search for the values that fit.
constexpr std::size_t MAX_REPLANNED = 1 << 18;

std::string failure_message(const char *origin, const std::string &cause) {
  return fmt::format("{}: the result could not be computed: {}", origin, cause);
}

std::shared_ptr<const std::string> fail_values(const Tape &tape, std::span<const u32> ids, const std::string &cause) {
  std::shared_ptr<const std::string> failure;
  for (const u32 id : ids) {
    failure = std::make_shared<const std::string>(failure_message(tape.entries[id].origin, cause));
    tape.entries[id].value->failure = failure;
    tape.entries[id].value->state = State::FAILED;
  }
  return failure;
}

void mark_descendants(const Program &program, std::vector<bool> &marks) {
  for (u32 id = 0; id < program.size(); ++id) {
    for_each_input(program[id], [&](u32 input) { marks[id] = marks[id] || marks[input]; });
  }
}

void mark_ancestors(const Program &program, std::vector<bool> &marks) {
  for (auto id = static_cast<u32>(program.size()); id-- > 0;) {
    if (marks[id]) for_each_input(program[id], [&](u32 input) { marks[input] = true; });
  }
}

}  // namespace

/// Retries a failed tape in parts: each training step in turn, and then all other values.
class Runtime::PartialRetry {
 public:
  PartialRetry(Runtime &runtime, Tape &tape, const RunError &run_error)
      : runtime_(runtime), tape_(tape), program_(tape.program({})), cause_(run_error.cause) {}

  Failure run() {
    const Replacements all = tape_.replacements;
    std::size_t done = 0;
    bool is_refused = false;
    for (const Tape::StepEnd &end : tape_.step_ends) {
      const Replacements step = all.subspan(done, end.replacements - done);
      done = end.replacements;
      const std::vector<bool> own = own_values(step);
      is_refused = is_refused || !try_step(step, own);
      if (is_refused) refuse(step, own, end);
      adopt_results();
    }
    // State that changes before an update, such as running statistics, changes only if everything else succeeds.
    const Replacements open = all.subspan(done);
    const Ids changed = results_of(open);
    Ids others = wanted();
    std::erase_if(others, [&](u32 id) { return std::ranges::binary_search(changed, id); });
    run_in_parts(others);
    if (failure_ != nullptr || !try_together(changed)) {
      roll_back(open);
      if (!open.empty() && failure_ == nullptr) note(std::make_shared<const std::string>(cause_));
    }
    return failure_;
  }

 private:
  Value &value(u32 id) const { return *tape_.entries[id].value; }
  void note(const Failure &failure) {
    if (failure_ == nullptr) failure_ = failure;
  }

  /// The values that still have to be computed, without those that a read has postponed.
  Ids wanted() const {
    Ids ids = tape_.readable();
    std::erase_if(ids, [&](u32 id) { return id < tape_.postponed && tape_.entries[id].is_spent(); });
    return ids;
  }

  static Ids results_of(Replacements replacements) {
    Ids ids;
    for (const Tape::Replacement &replacement : replacements) ids.push_back(replacement.after);
    std::ranges::sort(ids);
    return ids;
  }

  /// Marks the values that belong to one training step, and so fail if it is refused. Those are its activations and
  /// gradients, and whatever was computed from them, such as the loss. The state is left out, and so is all that
  /// depends on the step only through the new state, since a rollback gives the new state a valid value.
  std::vector<bool> own_values(Replacements step) const {
    std::vector<bool> is_state(program_.size()), follows_old_state(program_.size()), feeds_new_state(program_.size());
    for (const auto &[before, after] : step) {
      is_state[before] = is_state[after] = true;
      follows_old_state[before] = true;
      feeds_new_state[after] = true;
    }
    mark_descendants(program_, follows_old_state);
    mark_ancestors(program_, feeds_new_state);

    std::vector<bool> own(program_.size());
    for (u32 id = 0; id < program_.size(); ++id) {
      if (is_state[id]) continue;
      const bool lies_between_states = follows_old_state[id] && feeds_new_state[id];
      bool has_own_input = false;
      for_each_input(program_[id], [&](u32 input) { has_own_input = has_own_input || own[input]; });
      own[id] = lies_between_states || has_own_input;
    }
    return own;
  }

  bool try_together(const Ids &ids) {
    if (std::ranges::any_of(ids, [&](u32 id) { return value(id).state == State::FAILED; })) return false;
    const std::optional<RunError> run_error = ids.empty() ? std::nullopt : runtime_.try_run(tape_, ids, false);
    if (run_error) cause_ = run_error->cause;
    return !run_error;
  }

  /// Retries one training step without the tape's other work. Returns false at once if there is no other work to leave
  /// out and nothing was dropped, since the same run would fail again.
  bool try_step(Replacements step, const std::vector<bool> &own) {
    const Ids results = results_of(step), all = wanted();
    if (results.empty()) return true;
    Ids ids = results;
    std::ranges::copy_if(all, std::back_inserter(ids), [&](u32 id) { return own[id] && id < results.back(); });
    const bool is_other_work = std::ranges::any_of(
        all, [&](u32 id) { return !std::ranges::binary_search(results, id) && !(own[id] && id < results.back()); });
    return (is_other_work || !runtime_.dropped_work_.empty()) && try_together(ids);
  }

  void refuse(Replacements step, const std::vector<bool> &own, const Tape::StepEnd &end) {
    Ids failing = tape_.readable();
    std::erase_if(failing, [&](u32 id) { return !own[id]; });
    const auto refusal = std::make_shared<const std::string>(
        fmt::format("Optimizer::update: the step was refused, and has changed no parameter: {}", cause_));
    fail_values(tape_, failing, cause_);
    roll_back(step);
    if (end.count != nullptr) --*end.count;
    note(refusal);
    for (const auto &[owner, tape] : runtime_.tapes_) {
      if (&tape == &tape_) runtime_.refusals_.emplace(owner, refusal);
    }
  }

  /// Rolls replacements back: each new value becomes the old one, and shares its memory.
  void roll_back(Replacements replacements) {
    const Ids results = results_of(replacements);
    Ids pending;
    for (const auto &[before, after] : replacements) {
      if (value(before).state == State::PENDING && !std::ranges::binary_search(results, before))
        pending.push_back(before);
    }
    std::ranges::sort(pending);
    pending.erase(std::unique(pending.begin(), pending.end()), pending.end());
    run_in_parts(pending);
    for (const auto &[before, after] : replacements) {
      const Value &from = value(before);
      Value &to = value(after);
      to.type = from.type;
      to.block = from.block;
      to.offset = from.offset;
      to.host = from.host;
      to.failure = from.failure;
      to.ticket = from.ticket;
      to.origin = from.origin;
      to.state = from.state.load();
    }
  }

  /// Turns the values that have been computed by now into inputs of the tape, so that later retries start from them.
  void adopt_results() {
    Key key;
    for (u32 id = 0; id < program_.size(); ++id) {
      const State state = tape_.entries[id].value != nullptr ? value(id).state.load() : State::PENDING;
      if (!program_[id].is_given() && (state == State::STORED || state == State::HOST)) {
        program_[id] = tape_.import_value(value(id));
      }
      append_key(key, program_[id]);
    }
    tape_.key = std::move(key);
    for (u32 id = 0; id < program_.size(); ++id) tape_.entries[id].kind = program_[id].kind;
  }

  /// Computes the values by bisection, so that one value that is too large does not make the others fail. The cheapest
  /// values go first, so that on a long tape the search can stop at the first failure.
  void run_in_parts(Ids ids) {
    std::vector<std::uint64_t> costs(program_.size());
    for (u32 id = 0; id < program_.size(); ++id) {
      for_each_input(program_[id], [&](u32 input) { costs[id] = std::max(costs[id], costs[input]); });
      costs[id] += program_[id].size;
    }
    std::ranges::stable_sort(ids, {}, [&](u32 id) { return costs[id]; });
    std::vector<std::span<const u32>> parts{ids};
    for (std::size_t planned = 0; !ids.empty() && !parts.empty(); planned += program_.size()) {
      const std::span<const u32> part = parts.back();
      parts.pop_back();
      const std::optional<RunError> run_error = runtime_.try_run(tape_, part, false);
      if (!run_error) continue;
      if (part.size() > 1 && !run_error->is_final) {
        parts.insert(parts.end(), {part.subspan(part.size() / 2), part.first(part.size() / 2)});
        continue;
      }
      note(fail_values(tape_, part, run_error->cause));
      if (planned < MAX_REPLANNED) continue;
      for (const std::span<const u32> rest : std::exchange(parts, {})) fail_values(tape_, rest, run_error->cause);
    }
  }

  Runtime &runtime_;
  Tape &tape_;
  Program program_;
  std::string cause_;
  Failure failure_;
};

Runtime::Failure Runtime::retry_in_parts(Tape &tape, const RunError &run_error) {
  record_updates_of_steps(tape);
  return run_error.is_final ? fail_values(tape, tape.readable(), run_error.cause)
                            : PartialRetry(*this, tape, run_error).run();
}

void Runtime::report_refusal() {
  const auto refusal = refusals_.extract(std::this_thread::get_id());
  PRIMITIV_REQUIRE(refusal.empty(), "{}", *refusal.mapped());
}

Runtime::Failure Runtime::recover() {
  std::optional<DroppedWork> work = backend_->recover();
  if (!work) return nullptr;
  pool_->release_idle();
  return std::make_shared<const std::string>(dropped_work_.emplace_back(*std::move(work)).cause);
}

const DroppedWork *Runtime::dropped_work_of(const Value &value) const {
  const auto work = std::ranges::lower_bound(dropped_work_, value.ticket, {}, &DroppedWork::last);
  return work != dropped_work_.end() && work->first <= value.ticket ? &*work : nullptr;
}

void Runtime::require_computed(const Value &value) const {
  PRIMITIV_REQUIRE(value.state != State::FAILED, "{}", *value.failure);
  if (const DroppedWork *work = dropped_work_of(value)) PRIMITIV_FAIL("{}", failure_message(value.origin, work->cause));
}

// Fails the pending values that depend on dropped work. They were recorded before the backend reported it.
Runtime::Failure Runtime::fail_dependents_of_dropped_work(Tape &tape) {
  const auto own_drop = [&](const Tape::Entry &entry) {
    return entry.value != nullptr ? dropped_work_of(*entry.value) : nullptr;
  };
  if (dropped_work_.empty() || std::ranges::none_of(tape.entries, own_drop)) return nullptr;
  record_updates_of_steps(tape);
  std::vector<const DroppedWork *> causes;
  for (const Instruction &instruction : tape.program({})) {
    const DroppedWork *cause = own_drop(tape.entries[causes.size()]);
    for_each_input(instruction, [&](u32 input) { cause = cause != nullptr ? cause : causes[input]; });
    causes.push_back(cause);
  }
  // New state that a later training step has replaced again is not readable, but its own step must still be refused.
  Ids ids = tape.readable();
  for (const auto &[before, after] : tape.replacements) ids.insert(ids.end(), {before, after});
  Failure failure;
  for (const u32 id : ids) {
    if (causes[id] == nullptr || tape.entries[id].value->state != State::PENDING) continue;
    failure = fail_values(tape, {&id, 1}, causes[id]->cause);
  }
  return failure;
}

void Runtime::abandon() {
  const std::lock_guard lock(mutex_);
  for (auto &[owner, tape] : tapes_) fail_values(tape, tape.readable(), "its device was destroyed");
  tapes_.clear();
  // A flag and its status hold each other.
  for (auto &[thread, watched] : std::exchange(watched_flags_, {})) {
    if (watched.own != nullptr) watched.own->status = {};
  }
}

}  // namespace primitiv::detail
