// The rule for threads: a graph belongs to one thread at a time, and what no thread changes may be shared by all.
#include <functional>
#include <thread>

#include "primitiv/devices/make_device.h"
#include "primitiv/functions/functions.h"
#include "primitiv/nn/layers.h"
#include "primitiv/train/optimizers.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

constexpr u32 THREADS = 4;

/// What `work` gives for each index must be the same, to the bit, whether the calls run side by side or in turn.
void expect_independence(const std::function<Floats(u32)> &work) {
  std::vector<Floats> together(THREADS);
  std::vector<std::thread> threads(THREADS);
  for (u32 i = 0; i < THREADS; ++i) threads[i] = std::thread([&, i] { EXPECT_NO_THROW(together[i] = work(i)); });
  for (std::thread &thread : threads) thread.join();
  for (u32 i = 0; i < THREADS; ++i) EXPECT_EQ(together[i], work(i)) << "thread " << i;
  EXPECT_NE(together[0], together[1]);
}

Floats train(Device &device, u32 seed) {
  Graph graph;
  const Graph::Scope scope(graph);
  Parameter w({7, 51}, random_floats(std::size_t{7} * 51, seed), device);
  optimizers::MomentumSGD optimizer;
  optimizer.add(w);
  for (u32 step = 0; step < 40; ++step) {
    const Shape shape({51}, 33 + step % 3 * 46);
    const Node x = F::input<Node>(shape, random_floats(shape.size(), step), device);
    optimizer.reset_gradients();
    F::tanh(F::matmul(F::parameter<Node>(w), x)).backward();
    optimizer.update();
    graph.clear();
    if (step % 16 == seed) device.wait();
  }
  return w.value().to_vector();
}

PRIMITIV_TEST_ON_DEVICES(Threads);

TEST_P(Threads, TrainOnDevicesOfTheirOwn) {
  train(device(), 0);  // Leaves the kernels in the disk cache.
  expect_independence([](u32 i) { return train(*make_device(spec()), i); });
}

TEST_P(Threads, TrainOnOneDevice) {
  expect_independence([&](u32 i) { return train(device(), i); });
  EXPECT_EQ(graph().num_operators(), 0U);
}

// The model's last update is still pending on this thread's tape when the others begin to read it.
TEST_P(Threads, ServeOneModel) {
  nn::Linear model(51, 7);
  optimizers::SGD optimizer;
  optimizer.add(model);
  model(F::input<Node>({51}, random_floats(51, 9))).backward();
  optimizer.update();
  model.set_training(false);
  expect_independence([&](u32 i) {
    Graph graph;
    const Graph::Scope scope(graph);
    Floats answers;
    for (u32 request = 0; request < 40; ++request) {
      const Shape shape({51}, 33 + request % 3 * 46);
      const Floats x = random_floats(shape.size(), 100 * i + request);
      const Floats y = request % 2 == 0 ? model(F::input<Tensor>(shape, x)).to_vector()
                                        : model(F::input<Node>(shape, x)).to_vector();
      answers.push_back(y.back());
      graph.clear();
    }
    return answers;
  });
}

TEST_P(Threads, HandOverPendingTensors) {
  Tensor x = F::input<Tensor>({3}, {1, 2, 3});
  for (u32 i = 0; i < THREADS; ++i) std::thread([&] { x += x; }).join();
  EXPECT_TRUE(near(x, {16, 32, 48}, 0));
}

}  // namespace
}  // namespace primitiv::test
