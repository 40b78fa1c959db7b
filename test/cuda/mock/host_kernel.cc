// Compiles a CUDA kernel with the host's compiler, so that the mock driver can run it.
#include "test/cuda/mock/host_kernel.h"

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

namespace primitiv::test {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t STACK_BYTES = 64 << 10, MOST_THREADS = 1024;
constexpr unsigned char UNWRITTEN = 0xff;

// What NVRTC declares by itself.
constexpr const char *BUILT_INS = R"(
#include <math.h>
#include <utility>
#define asm(...) __builtin_trap()
#define __global__
#define __shared__ thread_local
#define __forceinline__ inline
struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
struct float2 { float x, y; };
uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
float2 make_float2(float x, float y) { return {x, y}; }
unsigned min(unsigned x, unsigned y) { return x < y ? x : y; }
int min(int x, int y) { return x < y ? x : y; }
int max(int x, int y) { return x > y ? x : y; }
float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
void atomicAdd(float *cell, float x) { *cell += x; }
void atomicMax(int *cell, int x) { *cell = *cell > x ? *cell : x; }
void atomicMin(unsigned *cell, unsigned x) { *cell = *cell < x ? *cell : x; }
void __threadfence_block() {}
struct { unsigned x; } blockIdx, threadIdx, gridDim;
void (*yield)();
void __syncthreads() { const unsigned own = threadIdx.x; yield(); threadIdx.x = own; }

template <typename... Types, size_t... I>
void call(void (*kernel)(Types...), void **values, std::index_sequence<I...>) { kernel(*(Types *)values[I]...); }
template <typename... Types>
void call(void (*kernel)(Types...), void **values) { call(kernel, values, std::index_sequence_for<Types...>()); }
template <typename... Types>
static const size_t *sizes_of(void (*)(Types...)) { static const size_t sizes[] = {sizeof(Types)..., 0}; return sizes; }
)";
constexpr const char *ENTRIES = R"(
extern "C" {
alignas(1024) thread_local unsigned char dynamic_memory[SHARED_BYTES];
unsigned char *shared_memory() { return dynamic_memory; }
}
extern "C" const size_t *argument_sizes() { return sizes_of(KERNEL); }
extern "C" void run_thread(unsigned block, unsigned thread, void **values, void (*barrier)()) {
  blockIdx.x = block;
  threadIdx.x = thread;
  yield = barrier;
  call(KERNEL, values);
}
)";

// Only one block runs at a time.
struct {
  void (*run_thread)(unsigned, unsigned, void **, void (*)());
  void **values;
  unsigned block, thread, ended;
  ucontext_t scheduler, threads[MOST_THREADS];
} running;

void meet() { swapcontext(&running.threads[running.thread], &running.scheduler); }

void thread_main() {
  running.run_thread(running.block, running.thread, running.values, meet);
  ++running.ended;
}

void run_block(unsigned threads) {
  static std::vector<char> stacks(MOST_THREADS * STACK_BYTES);
  running.ended = 0;
  for (bool starts = true; running.ended < threads; starts = false) {
    for (running.thread = 0; running.thread < threads; ++running.thread) {
      ucontext_t &context = running.threads[running.thread];
      // All threads of a block reach the same barriers, so if one met none the others need no coroutine.
      if (starts && running.ended > 0) {
        thread_main();
        continue;
      }
      if (starts) {
        getcontext(&context);
        context.uc_stack = {};
        context.uc_stack.ss_sp = &stacks[running.thread * STACK_BYTES];
        context.uc_stack.ss_size = STACK_BYTES;
        context.uc_link = &running.scheduler;
        makecontext(&context, thread_main, 0);
      }
      swapcontext(&running.scheduler, &context);
    }
  }
}

}  // namespace

HostKernel::HostKernel(const std::string &source, const std::string &name) {
  const std::string text = BUILT_INS + source + "\n#define SHARED_BYTES " + std::to_string(SHARED_BYTES) +
                           "\n#define KERNEL " + name + ENTRIES;
  const fs::path library = fs::path(PRIMITIV_TEST_MOCK_CACHE) / std::to_string(std::hash<std::string>()(text));
  if (!fs::exists(library)) {
    const std::string draft = library.string() + "." + std::to_string(getpid());
    fs::create_directories(library.parent_path());
    std::ofstream(draft + ".cc") << text;
    setenv("DRAFT", draft.c_str(), 1);
    setenv("COMPILER", PRIMITIV_TEST_COMPILER, 1);
    // NOLINTNEXTLINE(cert-env33-c)
    const int status = std::system(R"("$COMPILER" -std=c++17 -w -shared -fPIC -Wl,-Bsymbolic -o "$DRAFT" "$DRAFT.cc")");
    fs::remove(draft + ".cc");
    if (status != 0) throw std::runtime_error("the kernel does not build");
    fs::rename(draft, library);
  }
  library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) throw std::runtime_error(dlerror());
}

std::function<bool()> HostKernel::bind(unsigned blocks, unsigned threads, unsigned shared_bytes,
                                       void **arguments) const {
  std::vector<std::vector<char>> copies;
  const auto argument_sizes = reinterpret_cast<const std::size_t *(*)()>(dlsym(library_, "argument_sizes"));
  for (const std::size_t *size = argument_sizes(); *size > 0; ++size) {
    std::memcpy(copies.emplace_back(*size).data(), *arguments++, *size);
  }
  const auto shared_memory = reinterpret_cast<unsigned char *(*)()>(dlsym(library_, "shared_memory"));
  return [=, entry = dlsym(library_, "run_thread")]() mutable {
    std::vector<void *> values;
    values.reserve(copies.size());
    for (std::vector<char> &copy : copies) values.push_back(copy.data());
    running.run_thread = reinterpret_cast<decltype(running.run_thread)>(entry);
    running.values = values.data();
    unsigned char *const shared = shared_memory();
    std::memset(shared, UNWRITTEN, SHARED_BYTES);
    for (running.block = 0; running.block < blocks; ++running.block) run_block(threads);
    return std::all_of(shared + shared_bytes, shared + SHARED_BYTES, [](unsigned char x) { return x == UNWRITTEN; });
  };
}

}  // namespace primitiv::test
