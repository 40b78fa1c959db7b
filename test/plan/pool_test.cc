// The memory pool on a backend that only counts its buffers.
#include <gtest/gtest.h>

#include "primitiv/runtime/memory_pool.h"

namespace primitiv::plan {
namespace {

constexpr std::size_t MILLION = 1'000'000;

/// A buffer is busy during the three steps after the last that used it.
struct CountingBackend : Backend {
  struct CountedBuffer : Buffer {
    explicit CountedBuffer(CountingBackend &owner) : backend(owner) {}
    ~CountedBuffer() override { ++backend.freed; }
    bool is_busy() override { return backend.step <= last_use + 3; }

    CountingBackend &backend;
    int last_use = 0;
  };

  std::string description() const override { return "a counter"; }
  std::unique_ptr<Buffer> allocate(std::size_t) override {
    ++allocated;
    return std::make_unique<CountedBuffer>(*this);
  }
  void upload(Region, std::span<const float>) override {}
  void download(Region, std::span<float>) override {}
  std::unique_ptr<Executable> prepare(Program) override { return nullptr; }

  int step = 0, allocated = 0, freed = 0;
};

TEST(Pool, KeepsAnUploadBufferForEachStepInFlight) {
  CountingBackend backend;
  const auto pool = std::make_shared<Pool>();
  for (; backend.step < 20; ++backend.step) {
    const std::shared_ptr<Block> images = pool->allocate(backend, 10 * MILLION, Pool::Use::UPLOAD);
    const std::shared_ptr<Block> scratch = pool->allocate(backend, 500 * MILLION, Pool::Use::SCRATCH);
    static_cast<CountingBackend::CountedBuffer *>(images->region.buffer)->last_use = backend.step;
  }
  EXPECT_EQ(backend.allocated, 4 + 1);
  EXPECT_EQ(backend.freed, 0);
}

TEST(Pool, KeepsNoMoreIdleThanWasEverInUse) {
  CountingBackend backend;
  const auto pool = std::make_shared<Pool>();
  // No size can serve the next, and 81 + 27 million are more than the peak.
  for (const std::size_t floats : {81 * MILLION, 27 * MILLION}) pool->allocate(backend, floats, Pool::Use::RESULT);
  EXPECT_EQ(backend.freed, 0);
  pool->allocate(backend, 9 * MILLION, Pool::Use::RESULT);
  EXPECT_EQ(backend.freed, 1);
}

}  // namespace
}  // namespace primitiv::plan
