// Memory: running out of it on the host, and keeping it level over a long run.
//
// PRIMITIV_TEST_STEPS   the steps of the long run
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "primitiv/devices/make_device.h"
#include "primitiv/functions/functions.h"
#include "primitiv/train/optimizers.h"
#include "test/support/emulation.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

constexpr u32 FLOATS_IN_A_MEGABYTE = 1 << 18;

struct Footprint {
  Footprint() {
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    mapped *= sysconf(_SC_PAGESIZE);
    resident *= sysconf(_SC_PAGESIZE);
    heap = static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  }

  std::int64_t mapped = 0, resident = 0, heap = 0;
};

/// A sanitizer brings a heap of its own, which neither returns memory at once nor survives a limit.
bool has_system_heap() { return mallinfo2().arena > 0 && Footprint().mapped < std::int64_t{1} << 43; }

/// The process may map only 300 MB more than it has.
class HostMemory : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    getrlimit(RLIMIT_AS, &usual_);
    SKIP_IF_EMULATED();
    if (!has_system_heap()) GTEST_SKIP() << "a sanitizer is in the way";
    small = F::exp(device->new_tensor_by_vector({2}, {0, 0}));
    device->wait();
    const rlimit lowered{static_cast<rlim_t>(Footprint().mapped + (300 << 20)), usual_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &lowered), 0);
  }
  void TearDown() override { setrlimit(RLIMIT_AS, &usual_); }

  Tensor upload(u32 megabytes) { return device->new_tensor_by_array({megabytes * FLOATS_IN_A_MEGABYTE}, zeros_.get()); }

  const std::unique_ptr<Device> device = make_device(GetParam());
  Tensor small;

 private:
  const std::shared_ptr<float> zeros_{static_cast<float *>(std::calloc(400 * FLOATS_IN_A_MEGABYTE, sizeof(float))),
                                      std::free};
  rlimit usual_{};
};
INSTANTIATE_TEST_SUITE_P(, HostMemory, ::testing::Values("naive", "eigen"), OnDevice::name_of);

TEST_P(HostMemory, IdleMemoryIsGivenBackBeforeAnythingFails) {
  upload(160);
  upload(200);
  const Tensor x = upload(100);
  upload(120);
  EXPECT_EQ(x.to_vector().back(), 0);
}

TEST_P(HostMemory, AnUploadOrAReadThatCannotFitGivesItsSize) {
  EXPECT_ERROR(upload(400), "419430400 bytes");
  const Tensor x = upload(200);
  EXPECT_ERROR(x.to_vector(), "209715200 bytes");
  EXPECT_EQ(F::slice(x, 0, 5, 6).to_float(), 0);
}

TEST_P(HostMemory, AResultThatCannotFitFailsAloneAndNamesItsOperation) {
  const Tensor column = F::exp(device->random_uniform({16384}, 0, 1));
  const Tensor huge = F::tanh(F::broadcast(column, 1, 16384) + F::transpose(column)), beside = small + 1;
  const Tensor through_huge = F::sum(F::flatten(F::transpose(F::matmul(column, F::transpose(column)))), 0);
  EXPECT_ERROR(device->wait(), "out of memory");
  EXPECT_ERROR(huge.to_vector(), "tanh: ");
  EXPECT_ERROR(F::sum(huge, 0), "1073741824 bytes");
  EXPECT_ERROR(through_huge.to_float(), " bytes");
  EXPECT_TRUE(near(beside * 2, {4, 4}));
}

TEST_P(HostMemory, AStepThatCannotFitChangesNothing) {
  Graph graph;
  const Graph::Scope scope(graph);
  Parameter w({}, {1}, *device);
  optimizers::MomentumSGD optimizer(0.25, 0.5);
  optimizer.add(w);
  const auto step = [&](u32 n) {  // The gradient is 1, by way of an n x n matrix.
    const Node share = F::constant<Node>({n}, 1.0f / n, *device);
    const Node square = F::matmul(F::broadcast(F::parameter<Node>(w), 0, n), F::ones<Node>({1, n}, *device));
    const Node loss = F::mean(F::matmul(square, share), 0);
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    return loss.to_float();
  };
  EXPECT_EQ(step(4), 1);
  EXPECT_ERROR(step(16384), "the step was refused");
  EXPECT_EQ(step(4), 0.75);
  EXPECT_EQ(w.value().to_float(), 0.375);
  EXPECT_EQ(optimizer.get_epoch(), 2);
}

// As a hand-written cache of keys and values does. A process of its own starts with a heap that has no holes.
TEST(GrowingValuesDeathTest, KeepTheProcessNearTheMemoryThatIsReported) {
  SKIP_IF_EMULATED();
  if (!has_system_heap()) GTEST_SKIP() << "a sanitizer is in the way";
  const auto generate = [] {
    const std::unique_ptr<Device> device = make_device("eigen");
    Device::set_default(*device);
    F::input<Tensor>({768, 9000}, Floats(std::size_t{768} * 9000))
        .to_vector();  // Raises the heap's threshold for mmap.
    std::vector<Tensor> caches(12, F::zeros<Tensor>({768}));
    Tensor x = F::ones<Tensor>({768});
    for (int step = 0; step < 700; ++step) {
      for (Tensor &cache : caches) {
        cache = F::concat({cache, x}, 1);
        x = F::attention(F::tanh(x), cache, cache, {.heads = 12});
      }
      x.argmax(0);
    }
    const auto allowed = static_cast<std::int64_t>(2 * device->statistics().peak_bytes + 150'000'000);
    std::cerr << Footprint().resident << " bytes are resident, of " << allowed << " allowed";
    std::_Exit(Footprint().resident <= allowed ? 0 : 1);
  };
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(generate(), ::testing::ExitedWithCode(0), "");
}

PRIMITIV_TEST_ON_DEVICES(Soak);

// No shapes come back for 200,000 steps, so every cache is driven to its bound. Each comes twice, for the cache hits.
TEST_P(Soak, KeepsMemoryLevel) {
  SKIP_IF_EMULATED();
  if (!has_system_heap()) GTEST_SKIP() << "a sanitizer is in the way";
  const char *asked = std::getenv("PRIMITIV_TEST_STEPS");
  const u32 steps = asked != nullptr ? std::stoul(asked) : 3000;
  Parameter w({7, 51}, random_floats(std::size_t{7} * 51, 1));
  optimizers::MomentumSGD optimizer;
  optimizer.add(w);
  const Floats data = random_floats(1 << 14, 2);
  const auto input = [&](const Shape &shape) {
    return F::input<Node>(shape, {data.begin(), data.begin() + shape.size()});
  };
  const auto train = [&](u32 first, u32 end) {
    for (u32 step = first; step < end; ++step) {
      const u32 turn = step / 2, batch = 33 + turn % 47 * 2, length = 9 + turn % 53 * 2, count = 9 + turn % 41 * 2;
      const Node scale = F::mean(input({length}), 0) * F::mean(input({count}), 0);
      const Node logits = F::matmul(F::parameter<Node>(w), input(Shape({51}, batch))) * scale;
      const Node loss = F::batch::mean(F::softmax_cross_entropy(logits, random_ids(batch, step, 7), 0));
      optimizer.reset_gradients();
      loss.backward();
      optimizer.update();
      graph().clear();
    }
    EXPECT_LT(std::abs(w.value().to_vector()[0]), 100);
    return Footprint();
  };
  const Footprint middle = train(0, steps / 2), end = train(steps / 2, steps);
  std::cout << "over the last " << steps / 2 << " steps the heap grew by " << end.heap - middle.heap
            << " bytes, and resident memory by " << end.resident - middle.resident << "\n";
  // Cached plans differ a little in size, and the allocator may hold pages that it does not use.
  EXPECT_LE(end.heap - middle.heap, 256 << 10);
  EXPECT_LE(end.resident - middle.resident, 4 << 20);
}

}  // namespace
}  // namespace primitiv::test
