// What a runtime does when a tape cannot run: it takes back the steps that do not fit, so that parameters keep their
// values, and computes what it can of the rest.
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
constexpr std::size_t MOST_REPLANNED = 1 << 18;

std::string blame(const char *origin, const std::string &cause) {
  return fmt::format("{}: the result could not be computed: {}", origin, cause);
}

std::shared_ptr<const std::string> fail_values(const Tape &tape, std::span<const u32> ids, const std::string &cause) {
  std::shared_ptr<const std::string> failure;
  for (const u32 id : ids) {
    failure = std::make_shared<const std::string>(blame(tape.entries[id].origin, cause));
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

}  // namespace

class Runtime::Salvage {
 public:
  Salvage(Runtime &runtime, Tape &tape, const Setback &setback)
      : runtime_(runtime), tape_(tape), program_(tape.program({})), cause_(setback.cause) {}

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
    // State that changes ahead of an update, as running statistics do, changes only if all else works.
    const Replacements open = all.subspan(done);
    const Ids changed = results_of(open);
    Ids others = wanted();
    std::erase_if(others, [&](u32 id) { return std::ranges::binary_search(changed, id); });
    run_in_parts(others);
    if (failure_ != nullptr || !try_together(changed)) {
      revoke(open);
      if (!open.empty() && failure_ == nullptr) note(std::make_shared<const std::string>(cause_));
    }
    return failure_;
  }

 private:
  Value &value(u32 id) const { return *tape_.entries[id].value; }
  void note(const Failure &failure) {
    if (failure_ == nullptr) failure_ = failure;
  }

  /// Without those that a read has postponed.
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

  /// What a step computes from the state that it replaces, on the way to the new state, and all that follows from that
  /// other than through the new state.
  std::vector<bool> own_values(Replacements step) const {
    std::vector<bool> own(program_.size()), is_needed(program_.size()), is_state(program_.size());
    for (const auto &[before, after] : step) own[before] = is_needed[after] = is_state[before] = is_state[after] = true;
    mark_descendants(program_, own);
    for (auto id = static_cast<u32>(program_.size()); id-- > 0;) {
      if (is_needed[id]) for_each_input(program_[id], [&](u32 input) { is_needed[input] = true; });
    }
    for (u32 id = 0; id < program_.size(); ++id) {
      own[id] = own[id] && is_needed[id];
      for_each_input(program_[id], [&](u32 input) { own[id] = own[id] || own[input]; });
      if (is_state[id]) own[id] = false;
    }
    return own;
  }

  bool try_together(const Ids &ids) {
    if (std::ranges::any_of(ids, [&](u32 id) { return value(id).state == State::FAILED; })) return false;
    const std::optional<Setback> setback = ids.empty() ? std::nullopt : runtime_.try_run(tape_, ids, false);
    if (setback) cause_ = setback->cause;
    return !setback;
  }

  /// A step may fit once the tape's other work is left out.
  bool try_step(Replacements step, const std::vector<bool> &own) {
    const Ids results = results_of(step), all = wanted();
    if (results.empty()) return true;
    Ids ids = results;
    std::ranges::copy_if(all, std::back_inserter(ids), [&](u32 id) { return own[id] && id < results.back(); });
    const bool is_other_work = std::ranges::any_of(
        all, [&](u32 id) { return !std::ranges::binary_search(results, id) && !(own[id] && id < results.back()); });
    return (is_other_work || !runtime_.losses_.empty()) && try_together(ids);
  }

  void refuse(Replacements step, const std::vector<bool> &own, const Tape::StepEnd &end) {
    Ids doomed = tape_.readable();
    std::erase_if(doomed, [&](u32 id) { return !own[id]; });
    const auto refusal = std::make_shared<const std::string>(
        fmt::format("Optimizer::update: the step was refused, and has changed no parameter: {}", cause_));
    fail_values(tape_, doomed, cause_);
    revoke(step);
    if (end.count != nullptr) --*end.count;
    note(refusal);
    for (const auto &[owner, tape] : runtime_.tapes_) {
      if (&tape == &tape_) runtime_.refusals_.emplace(owner, refusal);
    }
  }

  /// Each new value becomes the old one, and shares its memory.
  void revoke(Replacements replacements) {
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

  /// Makes the values that are known by now inputs of the tape, so that later work starts from them.
  void adopt_results() {
    Key key;
    for (u32 id = 0; id < program_.size(); ++id) {
      const State state = tape_.entries[id].value != nullptr ? value(id).state.load() : State::PENDING;
      if (!program_[id].is_given() && (state == State::STORED || state == State::HOST)) {
        program_[id] = tape_.bring_in(value(id));
      }
      append_key(key, program_[id]);
    }
    tape_.key = std::move(key);
    for (u32 id = 0; id < program_.size(); ++id) tape_.entries[id].kind = program_[id].kind;
  }

  /// Tries the values in halves, so that one that is too large takes no others along. The cheapest go first, so that
  /// on a long tape the search can end at a failure.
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
      const std::optional<Setback> setback = runtime_.try_run(tape_, part, false);
      if (!setback) continue;
      if (part.size() > 1 && !setback->is_final) {
        parts.insert(parts.end(), {part.subspan(part.size() / 2), part.first(part.size() / 2)});
        continue;
      }
      note(fail_values(tape_, part, setback->cause));
      if (planned < MOST_REPLANNED) continue;
      for (const std::span<const u32> rest : std::exchange(parts, {})) fail_values(tape_, rest, setback->cause);
    }
  }

  Runtime &runtime_;
  Tape &tape_;
  Program program_;
  std::string cause_;
  Failure failure_;
};

Runtime::Failure Runtime::salvage(Tape &tape, const Setback &setback) {
  return setback.is_final ? fail_values(tape, tape.readable(), setback.cause) : Salvage(*this, tape, setback).run();
}

void Runtime::report_refusal() {
  const auto refusal = refusals_.extract(std::this_thread::get_id());
  PRIMITIV_REQUIRE(refusal.empty(), "{}", *refusal.mapped());
}

Runtime::Failure Runtime::recover() {
  std::optional<Loss> loss = backend_->recover();
  if (!loss) return nullptr;
  pool_->release_idle();
  return std::make_shared<const std::string>(losses_.emplace_back(*std::move(loss)).cause);
}

const Loss *Runtime::loss_of(const Value &value) const {
  const auto loss = std::ranges::lower_bound(losses_, value.ticket, {}, &Loss::last);
  return loss != losses_.end() && loss->first <= value.ticket ? &*loss : nullptr;
}

void Runtime::require_sound(const Value &value) const {
  PRIMITIV_REQUIRE(value.state != State::FAILED, "{}", *value.failure);
  if (const Loss *loss = loss_of(value)) PRIMITIV_FAIL("{}", blame(value.origin, loss->cause));
}

// Instructions may have been recorded on a value before its loss was known.
Runtime::Failure Runtime::drop_lost(Tape &tape) const {
  const auto own_loss = [&](const Tape::Entry &entry) {
    return entry.value != nullptr ? loss_of(*entry.value) : nullptr;
  };
  if (losses_.empty() || std::ranges::none_of(tape.entries, own_loss)) return nullptr;
  std::vector<const Loss *> causes;
  for (const Instruction &instruction : tape.program({})) {
    const Loss *cause = own_loss(tape.entries[causes.size()]);
    for_each_input(instruction, [&](u32 input) { cause = cause != nullptr ? cause : causes[input]; });
    causes.push_back(cause);
  }
  // A new state that a later step has replaced again is not readable, but its step must be refused all the same.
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
