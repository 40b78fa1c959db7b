// The GPU back end apart from its products: finding it, its memory and queues, its kernels and their cache.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <filesystem>
#include <fstream>
#include <thread>

#include "primitiv/devices/gpu/queue.h"
#include "primitiv/primitiv.h"
#include "primitiv/runtime/runtime.h"
#include "primitiv/tensor/internals.h"
#include "test/devices/gpu_support.h"

namespace primitiv::devices::gpu {
namespace {

namespace F = functions;
namespace fs = std::filesystem;
using test::Floats;
using GpuDevice = test::WithDriver;

constexpr const char *ADD = "__kernel void run_loop(__global float *x, uint k) { x[get_group_id(0)] += k; }\n";

std::shared_ptr<Kernel> built(Compiler &compiler, const std::string &text = ADD) {
  return compiler.with_built_kernels([&] {
    return compiler.kernel(text, [&] { return KernelSource{"run_loop", text}; });
  });
}

void launch_add(Queue &queue, const Memory &memory, u32 k, u32 group_size = 1, const std::string &text = ADD) {
  Arguments arguments;
  arguments.add(memory.buffer());
  arguments.add(k);
  queue.launch({built(queue.compiler, text), std::move(arguments), memory.floats, group_size});
}

std::unique_ptr<Memory> zeros(Queue &queue, std::size_t floats) {
  std::unique_ptr<Memory> memory = queue.allocate(floats);
  queue.upload(*memory, 0, std::vector<std::byte>(floats * sizeof(float)));
  return memory;
}

void run_add(Queue &queue, Memory &memory, u32 k, u32 group_size = 1) {
  const plan::Region slots[] = {{&memory}};
  queue.begin_run(slots, {});
  launch_add(queue, memory, k, group_size);
  queue.end_run();
}

Floats read(Queue &queue, const Memory &memory) {
  Floats values(memory.floats);
  queue.download(memory, 0, values);
  return values;
}

/// Runs a kernel through a new queue, as a new process would, and returns how many it had to compile.
std::uint64_t compilations_of_a_start(const Hardware &hardware) {
  Queue queue(make_driver(hardware));
  const auto memory = zeros(queue, 1);
  launch_add(queue, *memory, 3);
  EXPECT_EQ(read(queue, *memory), Floats{3});
  return queue.compiler.compilations();
}

TEST_F(GpuDevice, IdsAndSpecsNameDevices) {
  const u32 platforms = OpenCL::num_platforms();
  u32 platform = 0;
  while (!OpenCL::check_support(platform, 0)) ASSERT_LT(++platform, platforms);
  OpenCL device(platform, 0, 7);
  EXPECT_EQ(device.type(), DeviceType::OPENCL);
  EXPECT_EQ(device.description().find('\0'), std::string::npos);
  EXPECT_EQ(make_device("opencl:" + std::to_string(platform) + ":0")->description(), device.description());
  Naive naive(7);
  EXPECT_TRUE(test::near(device.random_uniform({5}, 0, 1), naive.random_uniform({5}, 0, 1).to_vector()));

  EXPECT_FALSE(OpenCL::check_support(platforms, 0));
  EXPECT_ERROR(OpenCL::num_devices(platforms), "platform id");
  EXPECT_ERROR(OpenCL(platform, OpenCL::num_devices(platform)), "device id");
  for (const char *spec : {"opencl:", "opencl:0", "opencl:0:", "opencl:0:0:0", "opencl:-1:0", "opencl:0:99999999999"}) {
    EXPECT_ERROR(make_device(spec), "opencl:PLATFORM:DEVICE");
  }
  EXPECT_EQ(find_best_gpu().has_value(), hardware.is_gpu);
  const test::ScopedVariable tune("PRIMITIV_TUNE", "yes");
  EXPECT_ERROR(make_device("opencl"), "PRIMITIV_TUNE");
}

TEST_F(GpuDevice, ReductionsObeySmallGroups) {
  for (const u32 group_size : {64, 1}) {
    const auto device = open(as_gpu(group_size, 16 << 10));
    for (const u32 size : {257, 1000}) {
      EXPECT_EQ(F::sum(device->new_tensor_by_vector({size}, Floats(size, 1)), 0).to_float(), size) << group_size;
    }
  }
}

TEST_F(GpuDevice, SmallLoopsShareALaunch) {
  const auto device = open(as_gpu());
  std::vector<Tensor> tensors;
  for (const u32 size : {4, 1200, 40})
    tensors.push_back(F::tanh(device->new_tensor_by_vector({size}, Floats(size, 100))));
  device->wait();
  const std::uint64_t before = device->statistics().launches;
  for (u32 i = 0; i < 3; ++i) tensors[i] *= static_cast<float>(i + 2);
  device->wait();
  EXPECT_EQ(device->statistics().launches - before, 1U);
  for (u32 i = 0; i < 3; ++i)
    EXPECT_TRUE(test::near(tensors[i], Floats(tensors[i].shape().size(), static_cast<float>(i + 2))));
}

TEST_F(GpuDevice, UploadsOverlapRunsWithoutHarm) {
  const auto device = open(as_gpu());
  // Each batch takes several pinned pieces, and all of them go round the ring many times.
  constexpr u32 SIZE = 700001, STEPS = 20;
  Floats batch(SIZE), expected(SIZE);
  Tensor total = device->new_tensor_by_vector({SIZE}, batch);
  for (u32 step = 1; step <= STEPS; ++step) {
    for (u32 i = 0; i < SIZE; ++i) expected[i] += batch[i] = static_cast<float>(i * step % 1009);
    total += device->new_tensor_by_vector({SIZE}, batch);
    std::fill(batch.begin(), batch.end(), -1);
    detail::TensorInternals::runtime(*device)->flush();
  }
  EXPECT_TRUE(test::near(total, expected, 0));
}

TEST_F(GpuDevice, WorkInFlightIsBoundedAndBuffersKnowIt) {
  Queue queue(make_driver(as_gpu()));
  const auto first = zeros(queue, 1), second = zeros(queue, 1);
  EXPECT_FALSE(first->is_busy());
  run_add(queue, *first, 1);
  EXPECT_TRUE(first->is_busy());
  for (int i = 0; i < 6; ++i) run_add(queue, *second, 2);
  EXPECT_FALSE(first->is_busy());
  EXPECT_TRUE(second->is_busy());
  run_add(queue, *queue.allocate(100), 1);
  EXPECT_EQ(read(queue, *second), Floats{12});
  EXPECT_FALSE(second->is_busy());
}

TEST_F(GpuDevice, AFailedLaunchNeverReadsAsData) {
  Queue queue(make_driver(as_gpu()));
  const auto memory = zeros(queue, 1);
  constexpr u32 TOO_MANY = 1 << 20;
  EXPECT_ERROR(launch_add(queue, *memory, 1, TOO_MANY), "launching a kernel");
  EXPECT_EQ(read(queue, *memory), Floats{0});
  run_add(queue, *memory, 1, TOO_MANY);
  for (int i = 0; i < 2; ++i) EXPECT_ERROR(read(queue, *memory), "launching a kernel");
}

TEST_F(GpuDevice, RunsOutOfMemoryAndRecovers) {
  hardware.largest_buffer_bytes = 16 << 20;
  hardware.memory_bytes = 40 << 20;
  const auto device = open(hardware);
  const Floats values(5 << 20, 1);
  EXPECT_ERROR(device->new_tensor_by_vector({5 << 20}, values), "20971520");
  std::vector<Tensor> held;
  EXPECT_ERROR(for (int i = 0; i < 4; ++i) held.push_back(device->new_tensor_by_array({3 << 20}, values.data())),
               "12582912");
  held.clear();
  EXPECT_EQ(device->new_tensor_by_vector({4 << 20}, Floats(4 << 20, 2)).to_vector().back(), 2);
}

TEST_F(GpuDevice, DevicesComeAndGoInSeveralThreads) {
  const auto work = [&] {
    Tensor survivor;
    for (int i = 0; i < 3; ++i) {
      const auto device = open(hardware);
      const Tensor x = device->new_tensor_by_vector({2, 2}, {1, 2, 3, 4});
      survivor = F::matmul(x, x);
      EXPECT_EQ(survivor.to_vector(), Floats({7, 10, 15, 22}));
    }
  };
  work();
  std::thread other(work);
  work();
  other.join();
}

TEST_F(GpuDevice, GlobalsWithQueuedWorkEndQuietly) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [&] {
    static std::unique_ptr<Device> device;
    static Tensor x;
    device = open(as_gpu());
    x = device->new_tensor_by_vector({10000}, Floats(10000, 1));
    for (int i = 0; i < 5; ++i) {
      x = F::tanh(x);
      if (i == 0) device->wait();
      detail::TensorInternals::runtime(*device)->flush();
    }
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "");
}

TEST_F(GpuDevice, KernelsAreBuiltTogetherAndABadOneFailsAlone) {
  const test::TemporaryFolder folder;
  const test::ScopedVariable cache("XDG_CACHE_HOME", folder.path());
  const auto scaling = [](const std::string &factor) {
    return "#define FACTOR " + factor + "\n__kernel void run_loop(__global float *x, uint k) { x[0] += FACTOR * k; }\n";
  };
  const auto build_all = [&](Queue &queue, const std::vector<std::string> &factors) {
    return queue.compiler.with_built_kernels([&] {
      std::shared_ptr<Kernel> last;
      for (const std::string &x : factors) {
        last = queue.compiler.kernel(scaling(x), [&] { return KernelSource{"run_loop", scaling(x)}; });
      }
      return last;
    });
  };
  for (const std::uint64_t compiled : {4, 0}) {
    Queue queue(make_driver(hardware));
    build_all(queue, {"1", "10"});
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "no_such_name",
                        build_all(queue, {"100", "1000", "no_such_name"})->failure);
    const auto memory = zeros(queue, 1);
    for (const char *factor : {"1", "10", "100", "1000"}) launch_add(queue, *memory, 2, 1, scaling(factor));
    EXPECT_EQ(read(queue, *memory), Floats{2222});
    EXPECT_EQ(queue.compiler.compilations(), compiled);
  }
}

TEST_F(GpuDevice, APrefetchedValueIsThatOfItsMomentAndIsNeverStale) {
  Queue queue(make_driver(as_gpu()));
  const auto memory = zeros(queue, 2);
  built(queue.compiler);
  const plan::Region slots[] = {{memory.get()}};
  queue.begin_run(slots, {});
  launch_add(queue, *memory, 1);
  queue.prefetch(*memory, 1, 1);
  launch_add(queue, *memory, 10);
  queue.end_run();
  const auto second = [&] {
    float value = 0;
    queue.download(*memory, 1, {&value, 1});
    return value;
  };
  EXPECT_EQ(second(), 1);
  EXPECT_EQ(read(queue, *memory), Floats({11, 11}));
  run_add(queue, *memory, 100);
  EXPECT_EQ(second(), 111);
}

TEST_F(GpuDevice, KernelsAreKeptBySourceAndDriver) {
  const test::TemporaryFolder folder;
  const test::ScopedVariable cache("XDG_CACHE_HOME", folder.path());
  EXPECT_EQ(compilations_of_a_start(hardware), 1U);
  EXPECT_EQ(compilations_of_a_start(hardware), 0U);

  const fs::path entry = fs::directory_iterator(folder / "primitiv/kernels")->path();
  fs::resize_file(entry, fs::file_size(entry) - 10);
  EXPECT_EQ(compilations_of_a_start(hardware), 1U);
  EXPECT_EQ(compilations_of_a_start(hardware), 0U);

  const std::unique_ptr<Driver> driver = make_driver(hardware);
  Compiler compiler(*driver);
  EXPECT_EQ(built(compiler), built(compiler));
  EXPECT_EQ(compiler.compilations(), 0U);
  built(compiler, std::string(ADD) + "\n");
  EXPECT_EQ(compiler.compilations(), 1U);
  hardware.identity += "a newer driver";
  EXPECT_EQ(compilations_of_a_start(hardware), 1U);

  const test::ScopedVariable unwritable("XDG_CACHE_HOME", entry.string());
  EXPECT_EQ(compilations_of_a_start(hardware), 1U);
}

TEST(DiskCache, RefusesEveryDamagedEntry) {
  const test::TemporaryFolder folder;
  const DiskCache cache(folder.path(), 1000);
  const std::string value("a\0value", 7);
  cache.store("key", value);
  EXPECT_EQ(cache.load("key"), value);
  EXPECT_EQ(cache.load("ke"), std::nullopt);

  const fs::path path = fs::directory_iterator(folder.path())->path();
  std::string whole(fs::file_size(path), '\0');
  std::ifstream(path).read(whole.data(), static_cast<std::streamsize>(whole.size()));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string &damaged : {flipped, whole.substr(0, i), whole + "x"}) {
      std::ofstream(path) << damaged;
      EXPECT_EQ(cache.load("key"), std::nullopt) << i;
    }
  }
}

TEST(DiskCache, IgnoresAnotherChecksumOnlyOnRequestAndNoticesAWrongKeyLength) {
  const test::TemporaryFolder folder;
  const DiskCache cache(folder.path(), 1000);
  const auto hash = [](const char *text) { return fmt::format("{:016x}", std::hash<std::string>()(text)); };
  std::ofstream(folder / hash("old")) << hash("oldvalue") << " 0000000000000003\noldvalue";
  EXPECT_EQ(cache.load("old"), std::nullopt);
  EXPECT_EQ(cache.load("old", DiskCache::Checksum::IGNORE), "value");

  cache.store("key", "value");
  fs::rename(folder / hash("key"), folder / hash("ke"));
  EXPECT_EQ(cache.load("ke", DiskCache::Checksum::IGNORE), std::nullopt);
  std::fstream(folder / hash("ke")).seekp(32) << '2';
  EXPECT_EQ(cache.load("ke"), std::nullopt);
}

TEST(DiskCache, DropsWhatWasUnusedForLongest) {
  const test::TemporaryFolder folder;
  const DiskCache cache(folder.path(), 3500);
  for (const char *key : {"a", "b", "c"}) cache.store(key, std::string(1000, 'x'));
  for (const auto &entry : fs::directory_iterator(folder.path())) {
    fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
  }
  EXPECT_TRUE(cache.load("a") && cache.load("c"));
  cache.store("d", std::string(1000, 'x'));
  EXPECT_FALSE(cache.load("b"));
  EXPECT_TRUE(cache.load("a") && cache.load("c") && cache.load("d"));
}

TEST(DiskCache, StaysNearItsCapacityWithSmallEntries) {
  const test::TemporaryFolder folder;
  const DiskCache cache(folder.path(), 200'000);
  for (int i = 0; i < 600; ++i) cache.store(std::to_string(i), std::string(1000, 'x'));
  std::uintmax_t bytes = 0;
  for (const auto &entry : fs::directory_iterator(folder.path())) bytes += entry.file_size();
  EXPECT_GT(bytes, 190'000U);
  EXPECT_LT(bytes, 260'000U);
}

TEST(DiskCache, ReadersNeverSeeHalfAnEntry) {
  const test::TemporaryFolder folder;
  const auto work = [&](char letter) {
    const DiskCache cache(folder.path(), 1 << 20);
    for (int i = 0; i < 50; ++i) {
      cache.store("key", std::string(100000, letter));
      const std::string value = cache.load("key").value_or("absent");
      ASSERT_EQ(value, std::string(100000, value[0]));
    }
  };
  std::thread other(work, 'x');
  work('y');
  other.join();
}

}  // namespace
}  // namespace primitiv::devices::gpu
#endif
