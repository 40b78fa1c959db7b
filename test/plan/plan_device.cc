#include "test/plan/plan_device.h"

#include <gtest/gtest.h>

#include <cmath>

#include "primitiv/devices/host_backend.h"
#include "primitiv/devices/naive/interpreter.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::test {
namespace {

using namespace plan;
using devices::naive::apply;

thread_local const Plan *last = nullptr;

/// How many elements the left or the right operand of a product spans.
std::size_t extent(const Product &p, bool is_left) {
  const Matrix &matrix = is_left ? p.a : p.b;
  std::size_t one = is_left ? p.a_extent() : p.b_extent();
  for (const int i : {0, 1}) one += std::size_t{p.batches[i] - 1} * matrix.batch_strides[i];
  return one;
}

class StepRun {
 public:
  StepRun(const Step &step, const std::vector<float *> &slots, std::span<const u32> arguments)
      : loop_(step.loop), slots_(slots), arguments_(arguments), numbers_(loop_.terms.size()) {
    if (!step.product) return;
    std::vector<float> a(extent(*step.product, true)), b(extent(*step.product, false));
    widen(step.a_type, slots[step.a.slot], step.a.offset, a);
    widen(step.b_type, slots[step.b.slot], step.b.offset, b);
    product_ = devices::naive::multiply(*step.product, a.data(), b.data());
  }

  void run() {
    const Rows rows = loop_.rows.value_or(Rows{1, loop_.size, 1, 1});
    // A device sums a row in many lanes. One float after another would lose far more.
    std::vector<double> totals(loop_.terms.size());
    for (u32 row = 0; row < rows.count(); ++row) {
      const u32 begin = row / rows.inner % rows.parts * rows.part_length();
      const u32 end = std::min(rows.length, begin + rows.part_length());
      const u32 first = row % rows.inner + row / rows.inner / rows.parts * rows.inner * rows.length;
      ASSERT_LT(begin, end);
      for (const Phase &phase : loop_.phases) {
        execute(phase.row_terms, phase.row_stores, row);
        for (u32 j = begin; j < end; ++j) {
          execute(phase.terms, phase.stores, first + j * rows.inner);
          for (const u32 t : phase.reductions) {
            const float x = numbers_[loop_.terms[t].inputs[0]];
            totals[t] = j == begin ? x : apply<double>(loop_.terms[t].op, totals[t], x, 0);
            numbers_[t] = static_cast<float>(totals[t]);
          }
        }
      }
    }
  }

 private:
  float evaluate(const Term &term, u32 position) const {
    const auto input = [&](int i) { return term.inputs[i] == NONE ? 0 : numbers_[term.inputs[i]]; };
    const u32 address = term.view.address(position), index = decode_index(input(0));
    switch (term.kind) {
      case Term::Kind::LOAD: return load(term.type, slots_[term.slot], address);
      case Term::Kind::GATHER:
        if (index >= term.indexing.bound) return 0;
        return load(term.type, slots_[term.slot], address + index * term.indexing.stride);
      case Term::Kind::CONSTANT: return std::bit_cast<float>(arguments_[term.argument]);
      case Term::Kind::POSITION: return encode_index(address);
      case Term::Kind::RANDOM: return uniform_draw(&arguments_[term.argument], position);
      case Term::Kind::PRODUCT: return product_[position];
      default: return apply(term.op, input(0), input(1), input(2));
    }
  }

  void execute(const std::vector<u32> &terms, const std::vector<u32> &stores, u32 position) {
    for (const u32 t : terms) numbers_[t] = evaluate(loop_.terms[t], position);
    for (const u32 s : stores) {
      const Store &store = loop_.stores[s];
      const u32 address = store.view.address(position);
      if (store.index == NONE) {
        plan::store(store.type, slots_[store.slot], address, numbers_[store.term]);
      } else if (const u32 index = decode_index(numbers_[store.index]); index < store.indexing.bound) {
        const u32 at = address + index * store.indexing.stride;
        plan::store(store.type, slots_[store.slot], at,
                    store.replaces ? numbers_[store.term] : slots_[store.slot][at] + numbers_[store.term]);
      }
    }
  }

  const Loop &loop_;
  const std::vector<float *> &slots_;
  std::span<const u32> arguments_;
  std::vector<float> numbers_, product_;
};

bool overwrites(const Store &store, Address address, Type type) {
  const std::size_t byte = address.offset * bytes_of(type), first = store.view.offset * bytes_of(store.type);
  return store.slot == address.slot && store.view.is_contiguous() && first <= byte &&
         byte < first + store.view.size() * bytes_of(store.type);
}

/// The rules that a real backend counts on, and that running steps one by one would not show to be broken.
void check(const Step &step, const Limits &limits) {
  std::size_t accesses = step.loop.stores.size() + (step.product ? 2 : 0);
  for (const Term &term : step.loop.terms) accesses += term.kind == Term::Kind::LOAD || term.kind == Term::Kind::GATHER;
  EXPECT_LE(accesses, limits.accesses) << title(step);
  EXPECT_FALSE(step.product && step.loop.rows);
  for (const Store &store : step.loop.stores) {
    EXPECT_NE(store.slot, 0U);
    EXPECT_FALSE(store.index != NONE && !store.replaces && is_narrow(store.type)) << title(step);
    const bool clobbers = overwrites(store, step.a, step.a_type) || overwrites(store, step.b, step.b_type);
    EXPECT_FALSE(step.product && clobbers) << title(step);
  }
}

class PlanExecutable final : public Executable {
 public:
  using Executable::Executable;

  u32 run(const Bindings &bindings) override {
    last = &plan;
    if (PlanDevice::step_log != nullptr) std::ranges::copy(plan.steps, std::back_inserter(*PlanDevice::step_log));
    const std::vector<float *> slots = devices::HostBackend::pointers(bindings);
    for (std::size_t s = 0; s < slots.size(); ++s) std::fill_n(slots[s], plan.slots[s].size, NAN);
    // Steps that may share a launch run in reverse, to show that their order is free.
    u32 launches = 0;
    for (std::size_t first = 0, end = 1; first < plan.steps.size(); first = end++, ++launches) {
      while (end < plan.steps.size() && plan.steps[end].joins_previous) ++end;
      for (std::size_t s = end; s-- > first;) StepRun(plan.steps[s], slots, bindings.arguments).run();
    }
    return launches;
  }
};

class PlanBackend final : public devices::HostBackend {
 public:
  PlanBackend(const Limits &limits, u32 tensor_side) : limits_(limits), tensor_side_(tensor_side) {}

  std::string description() const override { return "a plan interpreter"; }

  std::unique_ptr<Buffer> allocate(std::size_t floats) override {
    return floats > limits_.largest_buffer ? nullptr : HostBackend::allocate(floats);
  }

  std::unique_ptr<Executable> prepare(Program program) override {
    auto executable = std::make_unique<PlanExecutable>(make_plan(std::move(program), limits_));
    for (const Step &step : executable->plan.steps) check(step, limits_);
    return executable;
  }

  u32 least_tensor_side(Type, Precision) const override { return tensor_side_; }

 private:
  Limits limits_;
  u32 tensor_side_;
};

}  // namespace

PlanDevice::PlanDevice(const Limits &limits, u32 tensor_side)
    : Device(make_runtime(std::make_unique<PlanBackend>(limits, tensor_side))) {}

const Plan &PlanDevice::last_plan() { return *last; }

}  // namespace primitiv::test
