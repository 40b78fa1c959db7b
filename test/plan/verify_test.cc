// The plan verifier: it accepts what the planner makes, and names the broken rule when a test damages such a plan.
#include "primitiv/plan/verify.h"

#include "primitiv/primitiv.h"
#include "test/plan/plan_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using namespace plan;

class Verifier : public ::testing::Test {
 protected:
  Tensor data(const Shape &shape) { return F::input<Tensor>(shape, random_floats(shape.size(), 1), device); }

  /// Runs the recorded work, and takes a copy of its plan for the test to damage.
  void take_plan() {
    device.wait();
    made = PlanDevice::last_plan();
    program = PlanDevice::last_program();
    ASSERT_EQ(fault(), "");
  }

  /// Four products in a row. The first and the third write to the same scratch memory.
  void take_chain() {
    const Tensor w = data({80, 80});
    Tensor x = data({80, 80});
    const Tensor kept_input = x;
    for (int i = 0; i < 4; ++i) x = F::tanh(F::matmul(w, x));
    take_plan();
    ASSERT_EQ(made.steps.size(), 4U);
  }

  /// A product that reads x, and then a loop that doubles x in place.
  void take_update() {
    Tensor x = data({80, 80});
    const Tensor y = F::matmul(x, x);
    x *= 2;
    take_plan();
    ASSERT_EQ(made.steps.size(), 2U);
    ASSERT_EQ(loop(1).stores[0].slot, loop(1).terms[0].slot);
  }

  std::string fault(const Limits &limits = {}) const {
    try {
      verify(made, program, limits);
      return "";
    } catch (const InvalidPlan &error) {
      return error.what();
    }
  }

  ProductStep &product(u32 step) { return std::get<ProductStep>(made.steps[step].work); }
  Loop &loop(u32 step) { return const_cast<Loop &>(*made.steps[step].loop()); }

  void drop_edges_into(u32 step) {
    const Dependencies whole = std::exchange(made.dependencies, {});
    for (u32 node = 0; node < whole.nodes.size(); ++node) {
      std::vector<u32> &edges = made.dependencies.edges;
      if (whole.nodes[node].step != step) std::ranges::copy(whole.predecessors(node), std::back_inserter(edges));
      made.dependencies.nodes.push_back({whole.nodes[node].step, static_cast<u32>(edges.size())});
    }
  }

  PlanDevice device{Limits()};
  Plan made;
  Program program;
};

TEST_F(Verifier, IsOnInTests) { EXPECT_TRUE(verifies_plans()); }

TEST_F(Verifier, CatchesAccessesOutOfBounds) {
  take_chain();
  const Plan whole = made;
  ++product(0).a.offset;
  EXPECT_CONTAINS(fault(), "step 0 (product 80x80x80 NN x1: matmul+tanh): it reads outside a slot");
  made = whole;
  product(1).b.slot = 99;
  EXPECT_CONTAINS(fault(), "it reads outside a slot");
  made = whole;
  ++loop(3).stores[0].view.offset;
  EXPECT_CONTAINS(fault(), "it writes outside a slot");
  made = whole;
  loop(3).stores[0].view = View::dense(80);
  EXPECT_CONTAINS(fault(), "a view and its loop differ in size");
  made = whole;
  EXPECT_CONTAINS(fault({.accesses = 2}), "more loads and stores than the device allows");
}

TEST_F(Verifier, CatchesAnIndexThatCanLeaveItsTable) {
  const Tensor table = data({8, 1000}), picked = F::pick(table, {3, 999}, 1);
  take_plan();
  ++std::ranges::find(loop(0).terms, Term::Kind::GATHER, &Term::kind)->indexing.bound;
  EXPECT_CONTAINS(fault(), "it reads outside a slot");
}

TEST_F(Verifier, CatchesMalformedLoops) {
  const Tensor y = F::softmax(data({80, 80}), 0);
  take_plan();
  const Plan whole = made;
  loop(0).terms.back().inputs[0] = static_cast<u32>(loop(0).terms.size() - 1);
  EXPECT_CONTAINS(fault(), "must be earlier terms");
  made = whole;
  loop(0).phases[0].reductions.clear();
  EXPECT_CONTAINS(fault(), "a phase uses a term that it lacks");
  made = whole;
  loop(0).phases.back().stores.clear();
  EXPECT_CONTAINS(fault(), "each store must be in exactly one phase");
  made = whole;
  ++loop(0).rows->length;
  EXPECT_CONTAINS(fault(), "its rows do not cover it");
}

TEST_F(Verifier, CatchesLostResultsAndOverwrittenInputs) {
  take_chain();
  const Plan whole = made;
  loop(3).stores[0].slot = product(0).b.slot;
  EXPECT_CONTAINS(fault(), "it overwrites an input that is kept");
  made = whole;
  loop(3).stores[0] = loop(1).stores[0];
  EXPECT_CONTAINS(fault(), "no step writes a part of a result");
  made = whole;
  made.results.clear();
  EXPECT_CONTAINS(fault(), "a kept value has no result");
}

TEST_F(Verifier, CatchesAReadBeforeItsWrite) {
  take_chain();
  std::swap(made.steps[0], made.steps[1]);
  EXPECT_CONTAINS(fault(), "that no step has written");
}

TEST_F(Verifier, CatchesAMissingEdgeForData) {
  take_chain();
  drop_edges_into(1);
  EXPECT_CONTAINS(fault(), "it reads what step 0 writes, but does not depend on that step");
}

TEST_F(Verifier, CatchesAMissingEdgeForAnUpdateInPlace) {
  take_update();
  EXPECT_EQ(describe(made.dependencies), "step 0\nstep 1 after step 0\n");
  drop_edges_into(1);
  EXPECT_CONTAINS(fault(), "it overwrites what step 0 reads, but does not depend on that step");
}

TEST_F(Verifier, CatchesAMissingEdgeForReusedScratch) {
  const Tensor u = data({80, 80}), v = data({80, 80});
  const Tensor first = F::matmul(F::exp(u), u), second = F::matmul(F::exp(v), v);
  take_plan();
  // The two chains share no data, but the second exponential takes the memory of the first.
  EXPECT_EQ(describe(made.dependencies), "step 0\nstep 1 after step 0\nstep 2 after step 1\nstep 3 after step 2\n");
  drop_edges_into(2);
  EXPECT_CONTAINS(fault(), "it overwrites what step 0 writes, but does not depend on that step");
}

TEST_F(Verifier, CatchesAStepThatOverwritesItsOwnInputOutOfOrder) {
  take_update();
  loop(1).terms[0].view = View().append(80, 80).append(80, 1);
  EXPECT_CONTAINS(fault(), "that it may still have to read");
}

TEST_F(Verifier, CatchesJoinedStepsThatDependOnEachOther) {
  take_chain();
  made.steps[2].joins_previous = true;
  EXPECT_CONTAINS(fault(), "it depends on step 1, which may share its launch");
}

TEST_F(Verifier, CatchesAMalformedGraph) {
  take_chain();
  const Plan whole = made;
  made.dependencies.edges[0] = 3;
  EXPECT_CONTAINS(fault(), "an edge does not come from an earlier node");
  made = whole;
  made.dependencies.nodes.pop_back();
  EXPECT_CONTAINS(fault(), "each step must have exactly one node");
}

TEST_F(Verifier, TellsInterleavedStoresFromCollidingOnes) {
  const Tensor joined = F::concat({F::exp(data({3, 2000})), F::sin(data({3, 2000}))}, 0);
  take_plan();
  EXPECT_EQ(describe(made.dependencies), "step 0\nstep 1\nbarrier 2 after step 0, step 1\n");
  --loop(1).stores[0].view.offset;
  EXPECT_CONTAINS(fault(), "it overwrites what step 0 writes");
}

TEST(Dependencies, StayLinearWhenManyStepsReadWhatManyWrote) {
  constexpr u32 COUNT = 200;
  PlanDevice device{Limits()};
  std::vector<Tensor> pieces, sums;
  for (u32 i = 0; i < COUNT; ++i) pieces.push_back(F::exp(F::input<Tensor>({4}, random_floats(4, i), device)));
  Tensor whole = F::concat(std::exchange(pieces, {}), 1);
  for (u32 i = 0; i < COUNT; ++i) sums.push_back(F::sin(F::slice(whole, 1, i, i + 1)));
  whole = Tensor();
  device.wait();
  ASSERT_EQ(PlanDevice::last_plan().steps.size(), 2 * COUNT);
  EXPECT_EQ(PlanDevice::last_plan().dependencies.edges.size(), 2 * COUNT);
}

TEST(Dependencies, LetIndependentStepsRunInAnotherOrder) {
  PlanDevice device(Limits(), 0, PlanDevice::Order::LATEST_FIRST);
  const Tensor x = F::input<Tensor>({2}, {0, 0}, device), first = F::exp(x), second = F::sin(x);
  std::vector<Step> steps;
  PlanDevice::step_log = &steps;
  device.wait();
  PlanDevice::step_log = nullptr;
  ASSERT_EQ(steps.size(), 2U);
  EXPECT_EQ(steps[0].name, "sin");
  EXPECT_TRUE(near(first, {1, 1}) && near(second, {0, 0}));
}

}  // namespace
}  // namespace primitiv::test
