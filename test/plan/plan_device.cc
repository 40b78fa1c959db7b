// Interprets the steps of a plan one position at a time, in the planned order or in another that its edges allow.
#include "test/plan/plan_device.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "primitiv/devices/host_backend.h"
#include "primitiv/devices/naive/interpreter.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::test {
namespace {

using namespace plan;
using devices::naive::apply;
using Order = PlanDevice::Order;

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
      : loop_(*step.loop()), slots_(slots), arguments_(arguments), numbers_(loop_.terms.size()) {
    const auto *product = step.as<ProductStep>();
    if (product == nullptr) return;
    std::vector<float> a(extent(product->product, true)), b(extent(product->product, false));
    widen(product->a_type, slots[product->a.slot], product->a.offset, a);
    widen(product->b_type, slots[product->b.slot], product->b.offset, b);
    const float *ends = product->offsets ? slots[product->offsets->slot] + product->offsets->offset : nullptr;
    product_ = devices::naive::multiply(product->product, a.data(), b.data(), ends);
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
        float number = numbers_[store.term];
        if (store.op == plan::Op::ADD) number += slots_[store.slot][at];
        if (store.op == plan::Op::MAX && !std::isnan(number)) number = std::max(slots_[store.slot][at], number);
        plan::store(store.type, slots_[store.slot], at, number);
      }
    }
  }

  const Loop &loop_;
  const std::vector<float *> &slots_;
  std::span<const u32> arguments_;
  std::vector<float> numbers_, product_;
};

/// The launches in their order. The steps of a launch run in reverse, to show that their order is free.
std::vector<u32> planned_order(const Plan &plan) {
  std::vector<u32> order;
  for (u32 first = 0, end = 1; first < plan.steps.size(); first = end++) {
    while (end < plan.steps.size() && plan.steps[end].joins_previous) ++end;
    for (u32 step = end; step-- > first;) order.push_back(step);
  }
  return order;
}

/// An order that respects nothing but the dependency graph. Of the nodes that are ready, it takes the latest or a
/// random one.
std::vector<u32> reordered(const Dependencies &graph, bool is_random) {
  std::vector<std::vector<u32>> successors(graph.nodes.size());
  std::vector<std::size_t> waiting;
  std::vector<u32> ready, order;
  for (u32 node = 0; node < graph.nodes.size(); ++node) {
    for (const u32 earlier : graph.predecessors(node)) successors[earlier].push_back(node);
    if (waiting.emplace_back(graph.predecessors(node).size()) == 0) ready.push_back(node);
  }
  std::minstd_rand random(graph.edges.size() + 1);
  while (!ready.empty()) {
    std::swap(is_random ? ready[random() % ready.size()] : *std::ranges::max_element(ready), ready.back());
    const u32 node = ready.back();
    ready.pop_back();
    if (graph.nodes[node].step != NONE) order.push_back(graph.nodes[node].step);
    for (const u32 later : successors[node]) {
      if (--waiting[later] == 0) ready.push_back(later);
    }
  }
  return order;
}

class PlanExecutable final : public Executable {
 public:
  PlanExecutable(Program recorded, const Limits &limits, Order order)
      : Executable(make_plan(recorded, limits)),
        program(std::move(recorded)),
        order_(order == Order::PLANNED ? planned_order(plan) : reordered(plan.dependencies, order == Order::RANDOM)) {}

  u32 run(const Bindings &bindings) override {
    last = this;
    const std::vector<float *> slots = devices::HostBackend::pointers(bindings);
    for (std::size_t s = 0; s < slots.size(); ++s) std::fill_n(slots[s], plan.slots[s].size, NAN);
    for (const u32 step : order_) {
      if (PlanDevice::step_log != nullptr) PlanDevice::step_log->push_back(plan.steps[step]);
      StepRun(plan.steps[step], slots, bindings.arguments).run();
    }
    return static_cast<u32>(std::ranges::count(plan.steps, false, &Step::joins_previous));
  }

  static inline thread_local const PlanExecutable *last = nullptr;
  const Program program;

 private:
  std::vector<u32> order_;
};

class PlanBackend final : public devices::HostBackend {
 public:
  PlanBackend(const Limits &limits, u32 tensor_side, Order order)
      : limits_(limits), tensor_side_(tensor_side), order_(order) {}

  std::string description() const override { return "a plan interpreter"; }

  std::unique_ptr<Buffer> allocate(std::size_t floats) override {
    return floats > limits_.largest_buffer ? nullptr : HostBackend::allocate(floats);
  }

  std::unique_ptr<Executable> prepare(Program program) override {
    return std::make_unique<PlanExecutable>(std::move(program), limits_, order_);
  }

  u32 least_tensor_side(Type, Precision) const override { return tensor_side_; }

 private:
  Limits limits_;
  u32 tensor_side_;
  Order order_;
};

}  // namespace

PlanDevice::PlanDevice(const Limits &limits, u32 tensor_side, Order order)
    : Device(make_runtime(std::make_unique<PlanBackend>(limits, tensor_side, order))) {}

const Plan &PlanDevice::last_plan() { return PlanExecutable::last->plan; }

const Program &PlanDevice::last_program() { return PlanExecutable::last->program; }

}  // namespace primitiv::test
