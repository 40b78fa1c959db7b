// A step that does not fit in memory changes nothing, and costs no work.
#include "primitiv/devices/host_backend.h"
#include "primitiv/runtime/runtime.h"
#include "test/plan/plan_device.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

constexpr u32 FITS = 8, TOO_MANY = 2000;
constexpr const char *REFUSED = "the step was refused, and has changed no parameter: out of memory";

struct Training : Model {
  Training() {
    add("first", first);
    add("norm", norm);
    add("second", second);
    for (Parameter *p : {&first.weight, &first.bias, &second.weight, &second.bias}) {
      p->value().reset_by_vector(random_floats(p->shape().size(), 1));
    }
    first.weight.value() *= 0.5f;  // A value that is still pending when the first step is recorded.
    adam.add(*this);
    adam.set_gradient_clipping(1);
    adam.set_schedule(optimizers::step_schedule(1, 0.5));
  }

  Node loss(u32 batch) {
    const Node x = node(Shape({2}, batch), random_floats(std::size_t{2} * batch, batch));
    return F::batch::mean(F::mean(F::tanh(second(F::tanh(norm(first(x))))), 0));
  }
  Node step(u32 batch) {
    Node value = loss(batch);
    adam.reset_gradients();
    value.backward();
    adam.update();
    return value;
  }

  std::vector<Floats> state() {
    std::vector<Floats> all;
    for (const auto &[path, p] : get_all_parameters()) {
      all.push_back(p->value().to_vector());
      if (!p->frozen()) all.insert(all.end(), {p->stats("Adam.m1").to_vector(), p->stats("Adam.m2").to_vector()});
    }
    all.push_back({static_cast<float>(adam.get_epoch())});
    return all;
  }

  nn::Linear first{2, 16}, second{16, 3};
  nn::BatchNorm norm{16, {.dim = 0}};
  optimizers::Adam adam{0.1f};
};

class Refusals : public ::testing::Test {
 protected:
  Refusals() {
    Device::set_default(device);
    Graph::set_default(graph);
  }

  void train(Training &t, int steps) {
    for (int i = 0; i < steps; ++i) {
      t.step(FITS);
      graph.clear();
    }
  }
  std::vector<Floats> state_after(int steps) {
    Training t;
    train(t, steps);
    return t.state();
  }

  PlanDevice device{{.largest_buffer = 8192}};
  Graph graph;
};

TEST_F(Refusals, TrainingGoesOnAsIfTheStepHadNotBeenTried) {
  const std::function<void(Training &)> ways_to_meet_it[] = {
      [&](Training &t) { t.step(TOO_MANY).to_float(); },
      [&](Training &t) { t.step(TOO_MANY), device.wait(); },
      [&](Training &t) { t.step(TOO_MANY), graph.clear(), device.wait(); },
      [&](Training &t) { t.step(TOO_MANY), graph.clear(), t.step(FITS); },
      [&](Training &t) { t.step(TOO_MANY), t.step(FITS); },
      [&](Training &t) { t.loss(TOO_MANY).to_float(); }};
  for (const auto &fail : ways_to_meet_it) {
    for (const int before : {0, 2}) {
      SCOPED_TRACE(::testing::Message() << "way " << &fail - ways_to_meet_it << " after " << before << " steps");
      const std::vector<Floats> expected = state_after(before), expected_later = state_after(before + 2);
      Training t;
      train(t, before);
      EXPECT_ERROR(fail(t), "out of memory");
      graph.clear();
      EXPECT_EQ(t.state(), expected);
      train(t, 2);
      EXPECT_EQ(t.state(), expected_later);
    }
  }
}

TEST_F(Refusals, LeaveATableWhoseUpdateIsSparseAsItWas) {
  Parameter table({2, 50}, initializers::Constant(1));
  optimizers::LazyAdam lazy(0.5f);
  lazy.add(table);
  const auto step = [&](u32 batch) {
    const Node rows = F::embedding(F::parameter<Node>(table), {1, 2, 1}, 3);
    Node loss =
        F::batch::sum(F::sum(F::flatten(F::matmul(F::random::uniform<Node>(Shape({16, 2}, batch), 1, 2), rows)), 0));
    lazy.reset_gradients();
    loss.backward();
    lazy.update();
    return loss;
  };
  const std::function<void()> ways_to_meet_it[] = {[&] { step(TOO_MANY).to_float(); },
                                                   [&] { step(TOO_MANY), graph.clear(), device.wait(); },
                                                   [&] { step(TOO_MANY), step(FITS); }};
  for (const auto &fail : ways_to_meet_it) {
    step(FITS).to_float();
    graph.clear();
    const auto state = [&] {
      return std::tuple(table.value().to_vector(), table.stats("Adam.m1").to_vector(), lazy.get_epoch());
    };
    const auto expected = state();
    EXPECT_ERROR(fail(), REFUSED);
    graph.clear();
    EXPECT_EQ(state(), expected);
  }
  // A step that fits is kept, though its table is written with the next one, which does not.
  const float before = table.value().to_vector()[2];
  step(FITS).to_float();
  EXPECT_ERROR(step(TOO_MANY).to_float(), REFUSED);
  EXPECT_NEAR(table.value().to_vector()[2], before - 0.5f, 0.05);
}

TEST_F(Refusals, ComeFromOnePlanBeforeAnyWork) {
  Training t;
  train(t, 1);
  const Device::Statistics before = device.statistics();
  const Node loss = t.step(TOO_MANY);
  EXPECT_ERROR(loss.to_float(), REFUSED);
  EXPECT_ERROR(loss.to_float(), "could not be computed");
  EXPECT_EQ(device.statistics().launches, before.launches);
  EXPECT_EQ(device.statistics().plan_misses, before.plan_misses + 1);
}

TEST_F(Refusals, SpareOtherWorkAndTheStepBefore) {
  const std::vector<Floats> expected = state_after(1);
  Training t;
  t.step(FITS);
  const Tensor unrelated = F::exp(F::zeros<Tensor>({2}));
  EXPECT_ERROR(t.step(TOO_MANY), REFUSED);
  const std::vector<Floats> state = t.state();
  ASSERT_EQ(state.size(), expected.size());
  for (std::size_t i = 0; i < state.size(); ++i) EXPECT_TRUE(near(state[i], expected[i]));
  EXPECT_TRUE(near(unrelated, {1, 1}));

  const Tensor doubled_before = t.second.bias.value() * 2;
  t.step(TOO_MANY);
  const Tensor doubled_after = t.second.bias.value() * 2;
  EXPECT_ERROR(device.wait(), REFUSED);
  EXPECT_EQ(doubled_after.to_vector(), doubled_before.to_vector());
}

TEST_F(Refusals, GoBackToAPendingStateThatOnlyTheTapeHolds) {
  Parameter w({}, {5});
  optimizers::SGD sgd(1);
  sgd.add(w);
  w.value() *= 2;
  w.gradient() = F::matmul(F::ones<Tensor>({1, 10000}), F::ones<Tensor>({10000}));
  sgd.update();
  Tensor other = F::exp(F::zeros<Tensor>({}));
  for (int i = 0; i < 200; ++i) other = other + 1;
  EXPECT_ERROR(device.wait(), REFUSED);
  EXPECT_EQ(w.value().to_float(), 10);
  EXPECT_EQ(other.to_float(), 201);
}

TEST_F(Refusals, AreNotCausedByOtherWorkThatIsTooLarge) {
  Training t;
  t.step(FITS);
  const Tensor huge = F::exp(F::zeros<Tensor>({10000}));
  graph.clear();
  EXPECT_ERROR(huge.to_vector(), "exp: the result could not be computed");
  EXPECT_EQ(t.adam.get_epoch(), 1);
}

TEST_F(Refusals, DoNotStandInTheWayOfSaving) {
  const TemporaryFolder folder;
  const std::vector<Floats> expected = state_after(1);
  Training t, loaded;
  train(t, 1);
  t.step(TOO_MANY);
  EXPECT_CONTAINS(warnings_of([&] { nn::Run(t, t.adam).save(folder / "run"); }), REFUSED);
  EXPECT_ERROR(device.wait(), REFUSED);
  nn::Run(loaded, loaded.adam).load(folder / "run");
  EXPECT_EQ(loaded.state(), expected);
}

TEST_F(Refusals, TakeBackARuleThatSharesOrSetsItsState) {
  struct Lookback : Optimizer {
    void configure_parameter(Parameter &p) override {
      for (const char *name : {"last", "epoch"}) p.add_stats(name, p.shape());
    }
    void update_parameter(float, Parameter &p) override {
      p.value() -= p.gradient() + p.stats("last");
      p.stats("last") = p.gradient();
      p.stats("epoch").reset(get_epoch() + 1);
    }
  } lookback;
  Parameter p({}, {10});
  lookback.add(p);
  const auto step = [&](u32 size) {
    lookback.reset_gradients();
    const Node outer = F::matmul(F::broadcast(F::parameter<Node>(p), 0, size), F::ones<Node>({1, size}));
    F::matmul(F::matmul(F::ones<Node>({1, size}), outer), F::ones<Node>({size})).backward();
    lookback.update();
    graph.clear();
    device.wait();
  };
  step(2);
  EXPECT_ERROR(step(100), REFUSED);
  EXPECT_EQ((Floats{p.value().to_float(), p.stats("last").to_float(), p.stats("epoch").to_float()}), (Floats{6, 4, 1}));
}

/// Its driver turns out to have refused the first upload.
class Forgetful : public Device {
 public:
  Forgetful() : Device(plan::make_runtime(std::make_unique<Backend>())) {}
  DeviceType type() const override { return DeviceType::NAIVE; }

 private:
  struct Backend : devices::HostBackend {
    std::string description() const override { return "forgetful"; }
    std::unique_ptr<plan::Executable> prepare(plan::Program) override { return nullptr; }
    std::uint64_t ticket() const override { return 1; }
    std::optional<plan::DroppedWork> recover() override {
      return ++calls == 2 ? std::optional(plan::DroppedWork{1, 1, "refused by the driver"}) : std::nullopt;
    }
    int calls = 0;
  };
};

TEST(LostValues, NeverReadAsDataThroughASliceOfTheBatch) {
  Forgetful device;
  const Tensor samples = F::input<Tensor>(Shape({4000}, 2), Floats(8000), device),
               early = F::batch::slice(samples, 0, 1);
  EXPECT_ERROR(device.wait(), "refused by the driver");
  EXPECT_ERROR(early.to_vector(), "refused by the driver");
  EXPECT_ERROR(F::batch::slice(samples, 1, 2).to_vector(), "refused by the driver");
}

}  // namespace
}  // namespace primitiv::test
