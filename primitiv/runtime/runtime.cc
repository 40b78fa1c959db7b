// Records instructions on a tape, and runs the tape: it finds or makes the plan, binds memory to its slots, and hands
// the results to their values. recovery.cc takes over if that fails.
#include "primitiv/runtime/runtime.h"

#include <cstring>
#include <random>

#include "primitiv/base/log.h"
#include "primitiv/base/prefetch.h"
#include "primitiv/base/require.h"
#include "primitiv/plan/verify.h"
#include "primitiv/runtime/profiler.h"

namespace primitiv::detail {
namespace {

using namespace plan;
using Kind = Instruction::Kind;
using State = Value::State;

constexpr std::size_t MAX_HOST_FLOATS = 4096;
// A tape that has grown this far is run, so that a loop that never reads keeps level memory.
constexpr std::size_t MAX_INSTRUCTIONS = 1 << 17;
constexpr std::size_t MAX_UPLOADED_FLOATS = 1 << 25;
// A postponed tape keeps a training step's inputs alive. Past this many, as with a graph that is never cleared, spent
// values are computed instead.
constexpr std::ptrdiff_t MAX_POSTPONED_TAPES = 4;

// A long tape does not fit the processor's cache, and each atomic operation waits for all earlier stores. So the
// recorder prefetches this far ahead.
constexpr std::size_t PREFETCHED_VALUE = 4, PREFETCHED_BYTES = 512;
// Most values are dead this many instructions later, when their objects are still in the processor's cache and can be
// reused.
constexpr std::size_t SHORT_LIFE = 64;

/// Appends the list of kept values to a key, and removes it again at the end of the scope.
class KeptSuffix {
 public:
  KeptSuffix(Key &key, std::span<const u32> kept) : key_(key), length_(key.size()) {
    key.room_for(kept.size() + 1);
    key.append(kept);
    key.push_back(static_cast<u32>(kept.size()));
  }
  KeptSuffix(const KeptSuffix &) = delete;
  KeptSuffix &operator=(const KeptSuffix &) = delete;
  ~KeptSuffix() { key_.end_at(key_.begin() + length_); }

 private:
  Key &key_;
  std::size_t length_;
};

}  // namespace

Runtime::Recorder::Recorder(Runtime &runtime, Kind kind, u32 size, const char *origin)
    : runtime_(runtime), lock_(runtime.mutex_), tape_(runtime.own_tape()) {
  if (tape_.is_due || tape_.entries.size() >= MAX_INSTRUCTIONS || tape_.uploaded_floats >= MAX_UPLOADED_FLOATS) {
    runtime.run(tape_);
  }
  if (!runtime.refusals_.empty()) runtime.report_refusal();
  instruction.kind = kind;
  instruction.size = size;
  instruction.origin = origin;
  instruction.deterministic = runtime.modes_.deterministic;
  if (kind == Kind::PRODUCT) {
    instruction.product = {};
    instruction.product.precision = runtime.precision();
  }
}

void Runtime::Recorder::set_arguments(std::span<const u32> words) {
  instruction.argument = static_cast<u32>(tape_.arguments.size());
  tape_.arguments.insert(tape_.arguments.end(), words.begin(), words.end());
}

void Runtime::Recorder::add_operand(Operand::Source source, u32 id, const View &view) {
  append_operand(tape_.key, source, id, view, instruction.size);
  ++operands_;
}

void Runtime::Recorder::read(const ValuePtr &value, const View &view) {
  if (is_on_tape(*value)) {
    add_operand(Operand::Source::VALUE, value->index, view);
  } else if (value->state == State::CONSTANT) {
    read(value->constant, view.size());
  } else if (value->state == State::POSITION) {
    add_operand(Operand::Source::POSITION, 0, view);
  } else {
    add_operand(Operand::Source::VALUE, runtime_.number_of(tape_, value), view);
  }
}

void Runtime::Recorder::read(float constant, u32 count) {
  View view;
  add_operand(Operand::Source::CONSTANT, static_cast<u32>(tape_.arguments.size()), view.append(count, 0));
  tape_.arguments.push_back(std::bit_cast<u32>(constant));
}

u32 Runtime::number_of(Tape &tape, const ValuePtr &value) {
  if (value->state == State::DEFERRED) record_recipe(tape, *value);
  if (value->state == State::PENDING && value->tape == &tape) return value->index;
  compute_locked(*value);
  if (const auto known = tape.given.find(value.get()); known != tape.given.end()) return known->second;
  if (value->error_flag != nullptr) watch(value->error_flag);
  return tape.given[value.get()] = tape.append(tape.import_value(*value), 0, value);
}

inline ValuePtr Runtime::Recorder::unused_value() {
  if (tape_.entries.size() >= SHORT_LIFE) {
    Tape::Entry &earlier = *(tape_.entries.end() - SHORT_LIFE);
    if (!earlier.is_named && earlier.is_unused()) return std::move(earlier.value);
  }
  std::vector<ValuePtr> &spare = runtime_.spare_;
  if (spare.empty()) return make_value(State::PENDING, 0);
  ValuePtr value = std::move(spare.back());
  spare.pop_back();
  if (spare.size() > PREFETCHED_VALUE) {
    const Value *soon = spare[spare.size() - PREFETCHED_VALUE].get();
    prefetch(soon, -8);  // Its count of owners.
    prefetch(&soon->tape);
  }
  return value;
}

ValuePtr Runtime::Recorder::finish() {
  ValuePtr value = unused_value();
  prefetch(tape_.key.end(), PREFETCHED_BYTES);
  prefetch(tape_.entries.data() + tape_.entries.size(), PREFETCHED_BYTES);
  value->size = instruction.size;
  value->type = instruction.type;
  value->spent_owners.store(0, std::memory_order_relaxed);
  value->index_bound = NONE;
  value->tape = &tape_;
  value->index = tape_.append(instruction, operands_, value);
  return value;
}

Runtime::Runtime(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {
  modes_.seed = std::random_device()();
  backend_->release_idle = [pool = pool_] { pool->release_idle(); };
}

Tape &Runtime::new_tape() {
  const std::thread::id self = std::this_thread::get_id();
  for (auto &[owner, tape] : tapes_) {
    if (!tape.entries.empty()) continue;
    owner = self;
    return tape;
  }
  return tapes_.emplace_back(self, Tape()).second;
}

std::shared_ptr<Block> Runtime::allocate(std::size_t floats, Pool::Use use) {
  std::shared_ptr<Block> block = pool_->allocate(*backend_, floats, use);
  PRIMITIV_REQUIRE(block != nullptr, "out of memory: {} cannot allocate {} bytes, with {} in use",
                   backend_->description(), floats * sizeof(float), pool_->usage().in_use * sizeof(float));
  return block;
}

ValuePtr Runtime::upload(Type type, const void *elements, u32 count) {
  if (count <= MAX_HOST_FLOATS) {
    auto value = make_value(State::HOST, count, is_narrow(type) ? Type::F32 : type);
    value->host.resize(count);
    if (is_narrow(type)) {
      widen(type, elements, 0, value->host);
    } else {
      std::memcpy(value->host.data(), elements, count * sizeof(float));
    }
    return value;
  }
  auto value = make_value(State::STORED, count, type);
  const std::lock_guard lock(mutex_);
  recover();
  value->block = allocate(cells_for(type, count), Pool::Use::UPLOAD);
  const Region to = value->block->region;
  const u32 whole_cells = count / per_cell(type);
  backend_->upload(to, {static_cast<const float *>(elements), whole_cells});
  if (const u32 rest = count % per_cell(type); rest > 0) {
    float last = 0;
    std::memcpy(&last, static_cast<const float *>(elements) + whole_cells, rest * bytes_of(type));
    backend_->upload({to.buffer, to.offset + whole_cells}, {&last, 1});
  }
  value->ticket = backend_->ticket();
  own_tape().uploaded_floats += whole_cells;
  return value;
}

ValuePtr Runtime::round(const ValuePtr &value, Type type, bool is_weight, const char *origin) {
  Recorder recorder(*this, Kind::MAP, value->size, origin);
  if (const ValuePtr &kept = value->rounded;
      kept && kept->type == type && kept->state == State::STORED && !dropped_work_of(*kept)) {
    return kept;
  }
  std::vector<Tape::Entry> &entries = recorder.tape_.entries;
  const u32 source = number_of(recorder.tape_, value), earlier = entries[source].rounded;
  if (earlier != NONE && entries[earlier].value->type == type) return entries[earlier].value;
  recorder.read_whole(value);
  recorder.instruction.op = rounding_to(type);
  recorder.instruction.type = type;
  ValuePtr made = recorder.finish();
  entries.back().is_named = true;
  entries[source].rounded = made->index;
  entries[source].keeps_rounded = is_weight && value->state == State::STORED;
  return made;
}

ValuePtr Runtime::order_of(const Value &indices) {
  const std::lock_guard lock(mutex_);
  const ValuePtr &order = indices.order;
  return order != nullptr && order->state != State::FAILED && !dropped_work_of(*order) ? order : nullptr;
}

void Runtime::keep_order(Value &indices, ValuePtr order) {
  const std::lock_guard lock(mutex_);
  indices.order = std::move(order);
}

void Runtime::compute_locked(const Value &value) {
  if (value.state == State::DEFERRED) record_recipe(own_tape(), value);
  if (value.state == State::PENDING) {
    run(*value.tape);
    report_refusal();
  }
  if (value.state == State::FAILED || !dropped_work_.empty()) require_computed(value);
}

void Runtime::compute(const Value &value) {
  const std::lock_guard lock(mutex_);
  compute_locked(value);
}

void Runtime::compute_to_read(const Value &value) {
  const std::lock_guard lock(mutex_);
  if (value.state == State::DEFERRED) record_recipe(own_tape(), value);
  if (value.state == State::PENDING) {
    run(*value.tape, &value);
    report_refusal();
  }
  compute_locked(value);
}

void Runtime::read(const Value &value, u32 offset, std::span<float> data) {
  if (value.state == State::HOST) {
    std::copy_n(value.host.begin() + offset, data.size(), data.begin());
    return;
  }
  const std::lock_guard lock(mutex_);
  compute_locked(value);
  ++counts_.interruptions;
  const u32 first = value.offset + offset, skipped = first % per_cell(value.type);
  if (!is_narrow(value.type)) return download(value, first, data);
  std::vector<float> cells(cells_for(value.type, skipped + data.size()));
  download(value, first / per_cell(value.type), cells);
  widen(value.type, cells.data(), skipped, data);
}

void Runtime::download(const Value &value, u32 first_cell, std::span<float> cells) {
  const Region from{value.block->region.buffer, value.block->region.offset + first_cell};
  try {
    backend_->download(from, cells);
  } catch (const Error &) {
    if (recover() == nullptr) throw;
    compute_locked(value);
    backend_->download(from, cells);
  }
}

void Runtime::flush(std::size_t least) {
  const std::lock_guard lock(mutex_);
  if (own_tape().entries.size() < least) return;
  const std::size_t known = refusals_.size();
  run(own_tape());
  if (refusals_.size() > known) PRIMITIV_LOG(WARN, "{}", *refusals_.at(std::this_thread::get_id()));
}

void Runtime::flush_soon() {
  const std::lock_guard lock(mutex_);
  own_tape().is_due = true;
}

void Runtime::make_revocable(std::span<const Replaced> replaced) {
  const std::lock_guard lock(mutex_);
  Tape &tape = own_tape();
  for (const auto &[before, after] : replaced) {
    if (after.state != State::PENDING || after.tape != &tape) continue;
    tape.replacements.push_back({number_of(tape, before), after.index});
    Tape::Entry &old = tape.entries[tape.replacements.back().before];
    old.keeps_rounded = false;
    old.is_named = tape.entries[after.index].is_named = true;
  }
}

void Runtime::end_step(std::shared_ptr<std::atomic<u32>> count) {
  const std::lock_guard lock(mutex_);
  Tape &tape = own_tape();
  tape.step_ends.push_back({tape.replacements.size(), std::move(count)});
  if (tape.step_ends.size() > 1) run(tape);
  report_refusal();
}

void Runtime::wait() {
  const std::lock_guard lock(mutex_);
  Failure first;
  for (auto &[owner, tape] : tapes_) {
    Failure failure = tape.postponed == 0 ? run(tape) : nullptr;
    if (first == nullptr) first = std::move(failure);
  }
  try {
    backend_->wait();
  } catch (const Error &) {
    recover();
    throw;
  }
  report_refusal();
  PRIMITIV_REQUIRE(first == nullptr, "{}", *first);
  report_all_flags();
}

// Takes the spent values out of `wanted`. A read between `backward` and `Graph::clear` then gets almost the plan that
// `clear` would have made.
void Runtime::postpone_spent(Tape &tape, std::vector<u32> &wanted) {
  const auto is_postponed = [](const auto &owned) { return owned.second.postponed > 0; };
  if (std::ranges::count_if(tapes_, is_postponed) >= MAX_POSTPONED_TAPES) return;
  std::erase_if(wanted, [&](const u32 id) {
    if (tape.entries[id].is_spent()) tape.postponed = id + 1;
    return tape.postponed == id + 1;
  });
}

// Empties a tape after its run. If it has postponed instructions, it keeps those and is detached from its thread.
void Runtime::retire(Tape &tape) {
  for (Tape::Entry &entry : std::span(tape.entries).first(tape.postponed)) entry.keeps_rounded = false;
  tape.replacements.clear();
  tape.step_ends.clear();
  detach_updates(tape);
  spare_.reserve(tape.entries.capacity());
  for (Tape::Entry &entry : std::span(tape.entries).subspan(tape.postponed)) {
    if (entry.is_unused() && spare_.size() < spare_.capacity()) spare_.push_back(std::move(entry.value));
  }
  if (tape.postponed == 0) return tape.clear();
  tape.entries.erase(tape.entries.begin() + tape.postponed, tape.entries.end());
  for (auto &[owner, other] : tapes_) {
    if (&other == &tape) owner = {};
  }
}

Runtime::Failure Runtime::run(Tape &tape, const Value *awaited) {
  const bool takes_instructions = std::exchange(tape.postponed, 0) == 0;
  for (auto &[owner, other] : tapes_) {
    if (other.postponed == 0 || std::ranges::any_of(other.entries, &Tape::Entry::is_readable)) continue;
    other.postponed = 0;
    retire(other);
  }
  const Failure earlier = recover(), dropped = fail_dependents_of_dropped_work(tape);
  if (takes_instructions && dropped == nullptr) record_updates_in_place(tape);
  for (const Tape::Entry &entry : tape.entries) {
    if (entry.keeps_rounded && entry.value.use_count() > 1) entry.value->rounded = tape.entries[entry.rounded].value;
  }
  std::vector<u32> wanted = tape.readable();
  if (awaited != nullptr && !tape.entries[awaited->index].is_spent()) postpone_spent(tape, wanted);
  std::optional<RunError> run_error;
  if (dropped != nullptr) {
    run_error = {*dropped, false};
  } else if (!wanted.empty()) {
    run_error = try_run(tape, wanted, true, awaited);
  }
  const Failure failure = run_error ? retry_in_parts(tape, *run_error) : nullptr;
  retire(tape);
  if (dropped != nullptr) return dropped;
  return failure != nullptr ? failure : earlier;
}

Executable &Runtime::executable_for(Tape &tape, std::span<const u32> wanted, bool is_all) {
  // An input may be overwritten if nothing else can reach it or its memory, and no later run of this tape needs it.
  std::vector<u32> kept(wanted.begin(), wanted.end());
  for (u32 id = 0; id < tape.entries.size(); ++id) {
    const ValuePtr &value = tape.entries[id].value;
    if (tape.entries[id].kind != Kind::INPUT) continue;
    if (!is_all || id < tape.postponed || value.use_count() > 1 || value->block.use_count() > 1) kept.push_back(id);
  }
  const KeptSuffix suffix(tape.key, kept);
  if (Executable *found = cache_.find(tape.key)) {
    ++counts_.hits;
    PRIMITIV_LOG(TRACE, "plan hit: {} instructions", tape.entries.size());
    return *found;
  }
  ++counts_.misses;
  Program program = tape.program(kept);
  if (logging::enabled(logging::Level::TRACE)) PRIMITIV_LOG(TRACE, "program:\n{}", describe(program));
  Executable &made = *cache_.insert(tape.key, backend_->prepare(std::move(program)), pool_->usage().peak);
  PRIMITIV_LOG(DEBUG, "plan miss: {} instructions in {} steps", tape.entries.size(), made.plan.steps.size());
  if (logging::enabled(logging::Level::TRACE)) {
    PRIMITIV_LOG(TRACE, "plan:\n{}", describe(made.plan));
    PRIMITIV_LOG(TRACE, "dependencies:\n{}", describe(made.plan.dependencies));
  }
  return made;
}

// All memory is taken before the first step starts.
std::optional<Runtime::RunError> Runtime::try_run(Tape &tape, std::span<const u32> wanted, bool is_all,
                                                  const Value *awaited) {
  ++counts_.interruptions;
  bool started = false;
  try {
    ProfiledRun profile;
    Executable &executable = executable_for(tape, wanted, is_all);
    std::vector<std::shared_ptr<Block>> blocks;
    std::vector<Region> regions;
    blocks.reserve(executable.plan.slots.size());
    regions.reserve(executable.plan.slots.size());
    for (const Slot &slot : executable.plan.slots) {
      const Value *input = slot.kind == Slot::Kind::INPUT ? tape.entries[slot.value].value.get() : nullptr;
      const Pool::Use use = slot.kind == Slot::Kind::OUTPUT ? Pool::Use::RESULT : Pool::Use::SCRATCH;
      blocks.push_back(input != nullptr ? input->block : slot.size > 0 ? allocate(slot.size, use) : nullptr);
      regions.push_back(blocks.back() ? blocks.back()->region : Region());
      if (input != nullptr) regions.back().offset += input->offset / per_vector(input->type) * 4;
    }
    Bindings bindings{regions, tape.host_data, tape.arguments, profile.start()};
    for (const auto &[id, address] : executable.plan.results) {
      if (tape.entries[id].value.get() != awaited || is_narrow(awaited->type)) continue;
      bindings.awaited = address;
      bindings.awaited_floats = awaited->size;
    }
    started = !executable.preserves_inputs_on_failure();
    counts_.launches += executable.run(bindings);
    const std::uint64_t ticket = backend_->ticket();
    const std::shared_ptr<ErrorFlag> error_flag = flag_of(tape);
    for (const auto &[id, address] : executable.plan.results) {
      Value &value = *tape.entries[id].value;
      value.block = blocks[address.slot];
      value.offset =
          (regions[address.slot].offset - value.block->region.offset) * per_cell(value.type) + address.offset;
      value.ticket = ticket;
      value.origin = tape.entries[id].origin;
      value.error_flag = error_flag;
      value.state = State::STORED;
    }
    profile.finish(executable.plan, *pool_);
    return std::nullopt;
  } catch (const InvalidPlan &error) {
    // A retry in parts might succeed, and would hide the bug.
    PRIMITIV_LOG(WARN, "{}", error.what());
    return RunError{error.what(), true};
  } catch (const std::exception &error) {
    return RunError{message_of(error), started};
  }
}

Tape Runtime::snapshot() {
  const std::lock_guard lock(mutex_);
  Tape copy = own_tape();
  for (Tape::Entry &entry : copy.entries) {
    if (!entry.is_given()) entry.value = nullptr;
  }
  return copy;
}

std::array<u32, DRAW_ARGUMENTS> Runtime::next_draw() {
  const std::lock_guard lock(mutex_);
  const std::uint64_t request = modes_.draws++;
  return {modes_.seed, modes_.substream, static_cast<u32>(request), static_cast<u32>(request >> 32)};
}

Modes Runtime::modes() {
  const std::lock_guard lock(mutex_);
  return modes_;
}

Counts Runtime::counts() {
  const std::lock_guard lock(mutex_);
  counts_.compilations = backend_->compilations();
  return counts_;
}

}  // namespace primitiv::detail
