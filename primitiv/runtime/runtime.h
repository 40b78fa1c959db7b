// The part of a device that all devices share. It records instructions, decides when to run them, and owns the plan
// cache and the memory pool.
#pragma once

#include <map>
#include <thread>

#include "primitiv/base/lock.h"
#include "primitiv/plan/philox.h"
#include "primitiv/runtime/error_flag.h"
#include "primitiv/runtime/plan_cache.h"
#include "primitiv/runtime/tape.h"

namespace primitiv::plan {

/// The settings of a device that apply to the instructions recorded from now on.
struct Modes {
  Precision precision = Precision::FP32;
  bool deterministic = false;
  u32 seed = 0;
  u32 substream = 0;        ///< Gives processes with one seed different sequences.
  std::uint64_t draws = 0;  ///< Random requests since the seed was set.
};

struct Counts {
  std::uint64_t launches = 0, compilations = 0, hits = 0, misses = 0;
  std::uint64_t interruptions = 0;  ///< Runs and reads: each is a point where the host may learn a value.
};

}  // namespace primitiv::plan

namespace primitiv::detail {

/// Each thread records on a tape of its own, so threads that share a device do not disturb each other's plans.
class Runtime {
 public:
  explicit Runtime(std::unique_ptr<plan::Backend> backend);

  /// Records one instruction, holding the device's lock.
  class Recorder {
   public:
    Recorder(Runtime &runtime, plan::Instruction::Kind kind, plan::u32 size, const char *origin);
    /// Adds an operand. Throws if the value could not be computed.
    void read(const plan::ValuePtr &value, const plan::View &view);
    /// The same with the view `dense(instruction.size)`.
    void read_whole(const plan::ValuePtr &value) {
      if (!is_on_tape(*value)) return read(value, plan::View::dense(instruction.size));
      append_operand(tape_.key, plan::Operand::Source::VALUE, value->index, plan::OperandMark::Cover::WHOLE);
      ++operands_;
    }
    /// Adds an operand that is `constant` at each of `count` positions.
    void read(float constant, plan::u32 count);
    void set_arguments(std::span<const plan::u32> words);
    plan::ValuePtr finish();

    plan::Instruction instruction;  ///< Without its operands, which go straight to the tape.

   private:
    friend class Runtime;

    bool is_on_tape(const Value &value) const { return value.state == Value::State::PENDING && value.tape == &tape_; }
    void add_operand(plan::Operand::Source source, plan::u32 id, const plan::View &view);
    plan::ValuePtr unused_value();

    Runtime &runtime_;
    const std::lock_guard<Lock> lock_;
    plan::Tape &tape_;
    plan::u32 operands_ = 0;
  };

  /// Copies the elements before it returns. A small array stays on the host, widened to F32, and is sent with each run
  /// that reads it.
  plan::ValuePtr upload(plan::Type type, const void *elements, plan::u32 count);
  /// Returns the whole value rounded to a narrow type. A tape rounds each value only once, and a stored weight keeps
  /// its rounded copy for later tapes.
  plan::ValuePtr round(const plan::ValuePtr &value, plan::Type type, bool is_weight, const char *origin);
  /// Returns a deferred value with this recipe.
  plan::ValuePtr defer(const std::shared_ptr<plan::Recipe> &recipe);
  /// Records the value's recipe on this thread's tape, if it is still deferred.
  void record_deferred(const Value &value);
  /// The order that `keep_order` has left with some stored indices. Null if there is none, or if it was not computed.
  plan::ValuePtr order_of(const Value &indices);
  void keep_order(Value &indices, plan::ValuePtr order);
  /// Runs the value's tape if it is pending, and throws if it could not be computed.
  void compute(const Value &value);
  /// As `compute`, when a `read` follows. Values whose owners are all spent stay pending until something needs them.
  void compute_to_read(const Value &value);
  /// Copies elements to the host, widened to float.
  void read(const Value &value, plan::u32 offset, std::span<float> data);
  /// Runs this thread's tape, unless it has fewer than `least` instructions. This does not throw: a failure is reported
  /// when an affected value is read, and a refused training step at the thread's next instruction or `wait`.
  void flush(std::size_t least = 0);
  /// Makes this thread's tape run before the next instruction is recorded.
  void flush_soon();
  struct Replaced {
    const plan::ValuePtr &before;
    const Value &after;
  };
  /// As `ops::make_revocable`, of whole values.
  void make_revocable(std::span<const Replaced> replaced);
  /// Marks the end of a training step, and runs this thread's tape if it already holds an earlier one. `count` is
  /// decreased if the step is refused.
  void end_step(std::shared_ptr<std::atomic<plan::u32>> count);
  void wait();
  /// Drops pending work, before the device goes.
  void abandon();

  struct OpenCheck {
    plan::u32 number;
    plan::ErrorFlag::Status earlier;
  };
  /// Between these two, the caller records the status that follows from the earlier one and from its own check.
  OpenCheck begin_check(const plan::Check &check);
  void end_check(plan::ErrorFlag::Status status);
  /// Throws, once, if a check has failed that this thread recorded, or that came before the value was computed.
  void report_failed_checks(const Value &read);

  /// A copy of this thread's tape that holds only its given values.
  plan::Tape snapshot();
  /// Names the next random request: the arguments of a RANDOM instruction.
  std::array<plan::u32, plan::DRAW_ARGUMENTS> next_draw();
  plan::Modes modes();
  /// The precision that products really get. This takes no lock.
  Precision precision() const {
    const Precision wanted = wanted_precision_;
    return wanted == Precision::BF16 ? wanted : backend_->precision_for(wanted);
  }
  template <typename Change>
  void change_modes(Change change) {
    const std::lock_guard lock(mutex_);
    change(modes_);
    wanted_precision_ = modes_.precision;
  }
  plan::Counts counts();
  plan::Pool::Usage usage() { return pool_->usage(); }
  plan::Backend &backend() { return *backend_; }

 private:
  using Failure = std::shared_ptr<const std::string>;

  /// Why a run failed. Unless the failure `is_final`, the inputs are unchanged and parts of the run can be retried.
  struct RunError {
    std::string cause;
    bool is_final;
  };

  plan::Tape &own_tape() {
    for (auto &[owner, tape] : tapes_) {
      if (owner == std::this_thread::get_id()) return tape;
    }
    return new_tape();
  }
  plan::Tape &new_tape();
  plan::u32 number_of(plan::Tape &tape, const plan::ValuePtr &value);
  void compute_locked(const Value &value);
  void download(const Value &value, plan::u32 first_cell, std::span<float> cells);
  void postpone_spent(plan::Tape &tape, std::vector<plan::u32> &wanted);
  void retire(plan::Tape &tape);
  Failure run(plan::Tape &tape, const Value *awaited = nullptr);
  std::optional<RunError> try_run(plan::Tape &tape, std::span<const plan::u32> wanted, bool is_all,
                                  const Value *awaited = nullptr);
  plan::Executable &executable_for(plan::Tape &tape, std::span<const plan::u32> wanted, bool is_all);
  std::shared_ptr<plan::Block> allocate(std::size_t floats, plan::Pool::Use use);

  // Deferred values, in recipe.cc.
  void record_recipe(plan::Tape &tape, const Value &value);
  void record_updates_in_place(plan::Tape &tape);
  void record_updates_of_steps(plan::Tape &tape);
  void detach_updates(const plan::Tape &tape);
  std::vector<plan::ValuePtr> waiting_updates() const;

  // What follows a failure, in recovery.cc.
  class PartialRetry;
  Failure retry_in_parts(plan::Tape &tape, const RunError &run_error);
  Failure recover();
  const plan::DroppedWork *dropped_work_of(const Value &value) const;
  void require_computed(const Value &value) const;
  Failure fail_dependents_of_dropped_work(plan::Tape &tape);
  void report_refusal();

  // Error flags, in error_flag.cc.
  bool is_lost(const plan::ErrorFlag::Status &status) const;
  std::shared_ptr<plan::ErrorFlag> flag_of(const plan::Tape &tape) const;
  void watch(const std::shared_ptr<plan::ErrorFlag> &flag);
  /// Reads its status from the device, and sets its message if a check has failed.
  void fetch(plan::ErrorFlag &flag);
  void report_watched_flags();
  void report_all_flags();

  Lock mutex_;
  std::unique_ptr<plan::Backend> backend_;
  std::shared_ptr<plan::Pool> pool_ = std::make_shared<plan::Pool>();
  plan::PlanCache cache_;
  /// A tape with postponed instructions belongs to no thread.
  std::list<std::pair<std::thread::id, plan::Tape>> tapes_;
  std::vector<plan::DroppedWork> dropped_work_;  ///< In the order of their tickets.
  std::map<std::thread::id, Failure> refusals_;  ///< Refused training steps that have not been reported yet.
  std::map<std::thread::id, plan::WatchedFlags> watched_flags_;
  /// Value objects that were never computed or read. The next training step reuses them in order, which lets them be
  /// prefetched.
  std::vector<plan::ValuePtr> spare_;
  plan::Modes modes_;
  std::atomic<Precision> wanted_precision_ = modes_.precision;
  plan::Counts counts_;
  std::vector<std::weak_ptr<Value>> deferred_updates_;
};

}  // namespace primitiv::detail

namespace primitiv::plan {

inline std::shared_ptr<detail::Runtime> make_runtime(std::unique_ptr<Backend> backend) {
  return std::make_shared<detail::Runtime>(std::move(backend));
}

}  // namespace primitiv::plan
