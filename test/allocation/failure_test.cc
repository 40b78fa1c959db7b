// Counts the allocations of a training step, and makes each fail in turn. This replaces `operator new`, so it is a
// program of its own.
#include <cstdlib>
#include <new>

#include "test/support/api.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

namespace {

/// How many more allocations of this thread succeed before one fails; negative for all.
thread_local long allowed = -1;

bool must_fail() { return allowed >= 0 && allowed-- == 0; }

}  // namespace

void *operator new(std::size_t bytes, const std::nothrow_t &) noexcept {
  return must_fail() ? nullptr : std::malloc(bytes > 0 ? bytes : 1);
}
void *operator new(std::size_t bytes) {
  void *block = operator new(bytes, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}
void *operator new(std::size_t bytes, std::align_val_t alignment) {
  void *block = nullptr;
  if (must_fail() || posix_memalign(&block, static_cast<std::size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  return block;
}
void operator delete(void *block, std::align_val_t) noexcept { std::free(block); }
void operator delete(void *block, std::size_t, std::align_val_t) noexcept { std::free(block); }
void operator delete(void *block) noexcept { std::free(block); }
void operator delete(void *block, std::size_t) noexcept { std::free(block); }

namespace primitiv::test {
namespace {

struct Training {
  explicit Training(const std::string &spec) : device(make_device(spec)), w({2}, {1, 2}, *device) { sgd.add(w); }

  /// Takes 1 from each element, through enough operations to fill a page of the graph.
  void step() {
    const Graph::Scope scope(graph);
    graph.clear();
    Node x = F::concat(F::split(F::parameter<Node>(w) * F::input<Node>({2}, {1, 1}, *device), 0, 2), 0);
    for (int i = 0; i < 130; ++i) x = +x;
    sgd.reset_gradients();
    x.backward();
    sgd.update();
    device->wait();
  }

  std::unique_ptr<Device> device;
  Graph graph;
  Parameter w;
  optimizers::SGD sgd{1};
};

class AllocationFailures : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, AllocationFailures, ::testing::Values("naive", "eigen"), OnDevice::name_of);

TEST_P(AllocationFailures, LeaveAStepWhollyDoneOrUndoneAndTrainingUsable) {
  long failures = 0;
  for (long survivors = 0;; ++survivors) {
    Training t(GetParam());
    allowed = survivors;
    try {
      t.step();
    } catch (const std::exception &) {
      ++failures;
    }
    if (std::exchange(allowed, -1) >= 0) break;
    t.step();
    const auto steps = static_cast<float>(t.sgd.get_epoch());
    ASSERT_EQ(t.w.value().to_vector(), (Floats{1 - steps, 2 - steps})) << "after " << survivors << " allocations";
  }
  EXPECT_GT(failures, 20);
}

TEST(Allocations, DoNotGrowWithTheLengthOfARepeatedStep) {
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
  GTEST_SKIP() << "blocks are not recycled under this sanitizer";
#endif
  const auto count_for = [](int length) {
    devices::Eigen device;
    Graph graph;
    const Graph::Scope scope(graph);
    Parameter w({2, 2}, {1, 0, 0, 1}, device);
    constexpr long PLENTY = 1L << 30;
    for (int step = 0; step < 5; ++step) {
      allowed = PLENTY;
      Node x = F::matmul(F::parameter<Node>(w), F::ones<Node>(Shape({2}, 3), device));
      for (int i = 0; i < length; ++i) x = F::dropout(F::tanh(x * x + 1) * F::sigmoid(x), 0.5f, true);
      x.backward();
      graph.clear();
    }
    return PLENTY - std::exchange(allowed, -1);
  };
  EXPECT_LT(count_for(400), count_for(20) + 10);
}

}  // namespace
}  // namespace primitiv::test
