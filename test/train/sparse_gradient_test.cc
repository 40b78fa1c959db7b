// Sparse gradients of tables, and the updates that cost only their rows. The plain twin is the dense update, which a
// script gets by assigning the gradient.
#include <barrier>
#include <thread>

#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;
using Loss = std::function<Node(const Node &table, u32 seed)>;

constexpr u32 WIDTH = 16;
/// A table from which on updates are sparse for ids on the host, and one from which on they always are.
constexpr u32 ROWS = 1 << 14, MANY_ROWS = 1 << 17;

/// With repeats, and with both ends of the table.
Ids some_ids(u32 count, u32 seed, u32 rows) {
  Ids ids = random_ids(count, seed, 20);
  for (u32 &id : ids) id = id * (rows - 1) / 19;
  return ids;
}

Node weighed(const Node &x, u32 seed) {
  const Node terms = F::tanh(x) * F::input<Node>(x.shape(), random_floats(x.shape().size(), seed));
  return F::batch::sum(F::sum(F::flatten(terms), 0));
}

Node by_host_ids(const Node &table, u32 seed) {
  return weighed(F::embedding(table, some_ids(12, seed, table.shape()[1]), 3), seed);
}

Node by_device_ids(const Node &table, u32 seed) {
  const Node ids = F::input_ids<Node>(Shape({3}, 4), some_ids(12, seed, table.shape()[1]));
  return weighed(F::embedding(table, F::flip(ids, 0)), seed);
}

Node by_elements(const Node &table, u32 seed) {
  const Node ids = F::input_ids<Node>(Shape({WIDTH, 2}, 2), some_ids(4 * WIDTH, seed, table.shape()[1]));
  return weighed(F::gather(table, ids, 1), seed);
}

Node along_dim_0(const Node &table, u32 seed) { return weighed(F::pick(table, {seed % 7, 15, 15}, 0), seed); }

Node by_several_lookups(const Node &table, u32 seed) {
  return by_host_ids(table, seed) + weighed(F::pick(table, some_ids(5, seed + 1, table.shape()[1]), 1), seed);
}

Node sample_by_sample(const Node &table, u32 seed) {
  std::vector<Node> losses;
  for (const u32 id : some_ids(40, seed, table.shape()[1]))
    losses.push_back(F::sum(F::tanh(F::pick(table, {id}, 1)), 0));
  return F::mean(losses);
}

Node tied(const Node &table, u32 seed) { return by_host_ids(table, seed) + F::mean(F::flatten(table * table), 0); }

struct Script {
  /// The table, the gain and their statistics after two updates.
  Floats run(bool densely) const {
    Graph &graph = Graph::get_default();
    Device::get_default().set_seed(1);
    Parameter table({WIDTH, rows}, initializers::Uniform(-1, 1)), gain({}, Floats{2});
    Model model;
    model.add("table", table);
    model.cast(type);
    const std::unique_ptr<Optimizer> optimizer = make();
    optimizer->add(table, gain);
    optimizer->set_gradient_clipping(clipping);
    optimizer->set_weight_decay(decay);
    for (u32 step = 0; step < 2; ++step) {
      optimizer->reset_gradients();
      for (u32 pass = 0; pass < passes; ++pass) {
        graph.clear();
        (F::parameter<Node>(gain) * loss(F::parameter<Node>(table), 100 * step + pass)).backward();
      }
      if (densely) table.gradient() *= 1;
      if (reads_gradient) table.gradient().to_vector();
      optimizer->update();
    }
    graph.clear();
    std::vector<Tensor> all{table.value(), table.gradient()};
    for (const char *name : {"AdaGrad.m", "MomentumSGD.m", "Parameter.master"}) {
      if (table.has_stats(name)) all.push_back(table.stats(name));
    }
    // The rows that were looked up, two that were not, and a sum of the rest.
    Ids ids = some_ids(200, 0, rows);
    ids.insert(ids.end(), {1, rows - 2});
    Floats seen = gain.value().to_vector();
    for (const Tensor &x : all) {
      std::ranges::copy(F::pick(x, ids, 1).to_vector(), std::back_inserter(seen));
      std::ranges::copy(F::mean(x, 1).to_vector(), std::back_inserter(seen));
    }
    return seen;
  }

  void expect_like_dense(double tolerance) const { EXPECT_TRUE(near(run(false), run(true), tolerance)); }

  Loss loss = by_host_ids;
  u32 rows = ROWS;
  std::function<std::unique_ptr<Optimizer>()> make = [] { return std::make_unique<optimizers::AdaGrad>(0.1f); };
  u32 passes = 1;
  float clipping = 0, decay = 0;
  ElementType type = ElementType::F32;
  bool reads_gradient = false;
};

std::unique_ptr<Optimizer> make_sgd() { return std::make_unique<optimizers::SGD>(); }

class SparseUpdates : public ::testing::Test {
 protected:
  SparseUpdates() {
    Device::set_default(device);
    Graph::set_default(graph);
  }

  devices::Eigen device;
  Graph graph;
};

TEST_F(SparseUpdates, GiveTheBitsOfDenseOnes) {
  const Script scripts[] = {{},
                            {.make = make_sgd},
                            {.loss = by_device_ids, .rows = MANY_ROWS},
                            {.loss = by_elements, .rows = MANY_ROWS, .make = make_sgd},
                            {.loss = along_dim_0},
                            {.loss = by_several_lookups},
                            {.loss = sample_by_sample},
                            {.type = ElementType::BF16},
                            {.make = make_sgd, .type = ElementType::F16},
                            {.reads_gradient = true},
                            {.loss = tied},
                            {.decay = 0.5f},
                            {.make = [] { return std::make_unique<optimizers::MomentumSGD>(); }}};
  for (const Script &script : scripts) {
    SCOPED_TRACE(&script - scripts);
    script.expect_like_dense(0);
  }
}

TEST_F(SparseUpdates, AccumulateAndClipAsDenseOnes) {
  Script{.make = make_sgd, .clipping = 0.1f}.expect_like_dense(1e-6);
  Script{.passes = 3, .clipping = 0.1f}.expect_like_dense(1e-6);
  const auto sometimes_tied = [](const Node &table, u32 seed) {
    return (seed % 2 == 0 ? tied : by_host_ids)(table, seed);
  };
  Script{.loss = sometimes_tied, .passes = 3}.expect_like_dense(1e-6);
}

// Row r is looked up by every pass whose number is r modulo 3, so the sums are known.
TEST_F(SparseUpdates, AnyNumberOfPassesAddsUp) {
  for (const u32 rows : {5, 100, 1000}) {
    Parameter table({2, rows}, initializers::Constant(1));
    optimizers::LazyAdam optimizer(0.5f);
    optimizer.add(table);
    for (u32 pass = 0; pass < 150; ++pass) {
      graph.clear();
      F::sum(F::pick(F::parameter<Node>(table), {pass % 3}, 1), 0).backward();
    }
    optimizer.update();
    EXPECT_TRUE(near(F::slice(table.value(), 1, 1, 5), {0.5f, 0.5f, 0.5f, 0.5f, 1, 1, 1, 1}));
    EXPECT_TRUE(near(F::slice(table.gradient(), 1, 1, 5), {50, 50, 50, 50, 0, 0, 0, 0}, 0));
  }
}

TEST_F(SparseUpdates, ReferencesAndOldValuesStayRight) {
  Parameter table({WIDTH, ROWS}, initializers::Constant(1));
  const Tensor &value = table.value(), &gradient = table.gradient();
  const Tensor old = table.value();
  optimizers::SGD sgd(0.25f);
  sgd.add(table);
  const auto first_of = [](const Tensor &x) { return F::slice(F::slice(x, 1, 2, 5), 0, 0, 1); };
  const Node row = F::pick(F::parameter<Node>(table), {3, 3}, 1), unread = F::pick(F::parameter<Node>(table), {3}, 1);
  const Node loss = F::batch::sum(F::sum(row * row, 0));
  loss.backward();
  sgd.update();
  EXPECT_EQ(loss.to_float(), 2 * WIDTH);
  EXPECT_TRUE(near(first_of(value), {1, 0, 1}, 0));
  EXPECT_TRUE(near(first_of(old), {1, 1, 1}, 0));
  EXPECT_TRUE(near(unread, Floats(WIDTH, 1), 0));
  loss.backward();
  EXPECT_TRUE(near(first_of(gradient), {0, 8, 0}, 0));
  sgd.update();
  sgd.update();
  EXPECT_TRUE(near(first_of(value), {1, -4, 1}, 0));
}

TEST_F(SparseUpdates, ADerivedRuleSeesTheWholeTable) {
  class Shrinking : public optimizers::SGD {
    void update_parameter(float /*scale*/, Parameter &parameter) override { parameter.value() *= 0.5f; }
  };
  Parameter table({WIDTH, ROWS}, initializers::Constant(1));
  Shrinking optimizer;
  optimizer.add(table);
  by_host_ids(F::parameter<Node>(table), 0).backward();
  optimizer.update();
  EXPECT_EQ(F::max(F::flatten(table.value()), 0).to_float(), 0.5f);
}

TEST_F(SparseUpdates, TheCheckingModeRefusesAStepThatIsNotFinite) {
  Parameter table({WIDTH, ROWS}, initializers::Constant(1));
  optimizers::AdaGrad optimizer(1, 0);
  optimizer.add(table);
  set_checking(true);
  F::sum(F::pick(F::parameter<Node>(table), {3, 9}, 1), 0).backward();
  EXPECT_NO_THROW(optimizer.update());
  optimizer.reset_gradients();
  F::sum(0 * F::pick(F::parameter<Node>(table), {4}, 1), 0).backward();
  EXPECT_ERROR(optimizer.update(), "a parameter would hold NaN");
  set_checking(false);
  EXPECT_TRUE(near(F::mean(F::slice(table.value(), 1, 2, 5), 0), {1, 0, 1}, 0));
}

enum class Read { NEVER, BEFORE_BACKWARD, BEFORE_UPDATE, AFTER_UPDATE, CLEAR_BEFORE_UPDATE };

TEST(SparseMemory, AStepNeedsNoSecondTableWheneverTheLossIsRead) {
  for (const Read read :
       {Read::NEVER, Read::BEFORE_BACKWARD, Read::BEFORE_UPDATE, Read::AFTER_UPDATE, Read::CLEAR_BEFORE_UPDATE}) {
    SCOPED_TRACE(static_cast<int>(read));
    devices::Eigen device;
    Device::set_default(device);
    Graph graph;
    const Graph::Scope scope(graph);
    Parameter table({WIDTH, MANY_ROWS}, initializers::Constant(1)), unused({WIDTH, ROWS}, initializers::Constant(1));
    optimizers::AdaGrad optimizer;
    optimizer.add(table, unused);
    optimizer.set_gradient_clipping(1);
    const Device::Statistics before = device.statistics();
    for (u32 step = 0; step < 6; ++step) {
      optimizer.reset_gradients();
      graph.clear();
      by_device_ids(F::parameter<Node>(table), step).backward();
      graph.clear();
      const Node loss = by_several_lookups(F::parameter<Node>(table), step);
      if (read == Read::BEFORE_BACKWARD) loss.to_float();
      loss.backward();
      if (read == Read::BEFORE_UPDATE) loss.to_float();
      if (read == Read::CLEAR_BEFORE_UPDATE) graph.clear();
      optimizer.update();
      if (read == Read::AFTER_UPDATE) loss.to_float();
    }
    graph.clear();
    EXPECT_NE(F::pick(table.value(), {0}, 1).to_vector(), Floats(WIDTH, 1));
    EXPECT_LT(device.statistics().peak_bytes - before.bytes_in_use, unused.value().allocated_size() / 2);
    EXPECT_LE(device.statistics().plan_misses - before.plan_misses, 6U);
  }
}

TEST(SparseMemory, A16BitTableNeedsOnlyItsMasterWeightBesideIt) {
  devices::Eigen device;
  Device::set_default(device);
  Graph graph;
  const Graph::Scope scope(graph);
  nn::Embedding table(MANY_ROWS, WIDTH);
  table.cast(ElementType::BF16);
  optimizers::SGD optimizer;
  optimizer.add(table);
  for (u32 step = 0; step < 3; ++step) {
    optimizer.reset_gradients();
    by_host_ids(F::parameter<Node>(table.weight), step).backward();
    optimizer.update();
    graph.clear();
  }
  EXPECT_LT(device.statistics().peak_bytes, 3.5 * table.weight.value().allocated_size());
}

/// The ids of each step. In one of them the table has no gradient, and one has more ids than it has rows.
const std::vector<Ids> STEPS{{0, 2, 2}, {1}, {}, {4, 0, 4, 4, 2, 0, 1}, {2, 4}};
/// What PyTorch's SparseAdam(lr=0.1, betas=(0.8, 0.9), eps=0.01) makes of `LazyTraining`'s table in those steps.
const Floats AFTER_SPARSE_ADAM{-0.0495583f, 0.3642033f, 0.1443000f, 0.5548155f, 0.2468206f, 0.8663329f,
                               0.7000000f,  0.8000000f, 0.7635280f, 1.1376791f, 1.1000000f, 1.2000000f};

struct LazyTraining : Model {
  explicit LazyTraining(Device &device) : table({2, 6}, counting(12), device) {
    table.value() *= 0.1f;
    add("table", table);
    optimizer.add(*this);
  }

  void backward(const Ids &ids, float factor = 1, bool sorts = false) {
    optimizer.reset_gradients();
    if (ids.empty()) return;
    Graph graph;
    Device *device = &table.device();
    const Graph::Scope scope(graph);
    const Node all = F::parameter<Node>(table);
    const auto count = static_cast<u32>(ids.size());
    const Node rows =
        sorts ? F::embedding(all, F::flip(F::input_ids<Node>({count}, ids, device), 0)) : F::embedding(all, ids, count);
    F::sum(F::flatten(rows * rows * F::input<Node>({2}, {factor, -factor / 2}, device)), 0).backward();
  }

  Parameter table;
  optimizers::LazyAdam optimizer{0.1f, 0.8f, 0.9f, 0.01f};
};

PRIMITIV_TEST_ON_DEVICES(LazyAdam);

TEST_P(LazyAdam, AgreesWithPyTorchsSparseAdam) {
  for (const int way : {0, 1, 2}) {
    LazyTraining training(device());
    for (const Ids &ids : STEPS) {
      training.backward(ids, 1, way == 1);
      if (way == 2) training.table.gradient().to_vector();
      training.optimizer.update();
    }
    EXPECT_TRUE(near(training.table.value(), AFTER_SPARSE_ADAM)) << way;
  }
}

TEST_F(SparseUpdates, TablesThatAreSortedTogetherKeepTheirOwnRows) {
  LazyTraining first(device), second(device), alone(device);
  first.optimizer.add(second);
  for (const Ids &ids : STEPS) {
    Ids others = ids;
    for (u32 &id : others) id = id / 2 + 3;
    first.backward(ids, 1, true);
    second.backward(others, 1, true);
    first.optimizer.update();
    alone.backward(others);
    alone.optimizer.update();
  }
  EXPECT_TRUE(near(first.table.value(), AFTER_SPARSE_ADAM));
  EXPECT_TRUE(near(second.table.value(), alone.table.value().to_vector()));
}

TEST_F(SparseUpdates, LazyAdamResumesAfterAnyStep) {
  const TemporaryFolder folder;
  for (std::size_t step = 0; step <= STEPS.size(); ++step) {
    LazyTraining training(device);
    nn::Run run(training, training.optimizer);
    if (step > 0) run.load(folder / "run.safetensors");
    if (step == STEPS.size()) {
      EXPECT_TRUE(near(training.table.value(), AFTER_SPARSE_ADAM));
      break;
    }
    training.backward(STEPS[step]);
    training.optimizer.update();
    run.save(folder / "run.safetensors");
  }
}

/// One of two threads that exchange their numbers through memory.
class Twin final : public nn::Team {
 public:
  struct Link {
    std::barrier<> barrier{2};
    std::string posted[2];
  };
  Twin(Link &link, u32 rank) : link_(link) { place_ = {rank, 2}; }

 private:
  void all_gather(const void *own, std::size_t bytes, void *all) override {
    link_.posted[rank()].assign(static_cast<const char *>(own), bytes);
    link_.barrier.arrive_and_wait();
    std::ranges::copy(link_.posted[0] + link_.posted[1], static_cast<char *>(all));
    link_.barrier.arrive_and_wait();
  }
  void all_reduce(float *values, std::size_t count) override {
    Floats both(2 * count);
    all_gather(values, count * sizeof(float), both.data());
    for (std::size_t i = 0; i < count; ++i) values[i] = both[i] + both[count + i];
  }

  Link &link_;
};

TEST(SparseGradients, RanksAgreeOnTheRowsThatLazyAdamChanges) {
  Twin::Link link;
  const auto train = [&](u32 rank) {
    devices::Eigen device;
    LazyTraining training(device);
    Twin team(link, rank);
    for (const Ids &ids : STEPS) {
      training.backward(team.share(ids), 2);
      team.average_gradients(training, 1);
      training.optimizer.update();
    }
    EXPECT_TRUE(near(training.table.value(), AFTER_SPARSE_ADAM)) << rank;
  };
  std::thread other(train, 1);
  train(0);
  other.join();
}

}  // namespace
}  // namespace primitiv::test
