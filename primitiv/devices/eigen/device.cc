// Chooses the instruction set and the number of threads.
#include "primitiv/devices/eigen/device.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "primitiv/base/require.h"
#include "primitiv/devices/eigen/backend.h"
#include "primitiv/devices/thread_pool.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv {

std::vector<const cpu::Kernels *> cpu::available_kernels() {
  std::vector<const Kernels *> sets{&baseline_kernels};
#ifdef PRIMITIV_X86_KERNELS
  __builtin_cpu_init();  // A device may be made before main.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(&avx2_kernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512_kernels);
  }
#endif
  return sets;
}

namespace devices {
namespace {

constexpr std::uint32_t MAX_THREADS = 1024;

std::string_view environment(const char *name) {
  const char *value = std::getenv(name);
  return value != nullptr ? value : "";
}

const cpu::Kernels &chosen_kernels() {
  const std::vector<const cpu::Kernels *> sets = cpu::available_kernels();
  const std::string_view wanted = environment("PRIMITIV_ISA");
  if (wanted.empty()) return *sets.back();
  std::string names;
  for (const cpu::Kernels *set : sets) {
    if (wanted == set->name) return *set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set->name);
  }
  PRIMITIV_FAIL("Eigen: PRIMITIV_ISA must name an instruction set of this processor ({}), got '{}'", names, wanted);
}

std::uint32_t default_threads() {
  const std::string_view text = environment("PRIMITIV_THREADS");
  if (text.empty()) return std::clamp(cpu::usable_cores(), 1U, MAX_THREADS);
  std::uint32_t count = 0;
  const char *end = text.data() + text.size();
  PRIMITIV_REQUIRE(std::from_chars(text.data(), end, count).ptr == end && count >= 1 && count <= MAX_THREADS,
                   "Eigen: PRIMITIV_THREADS must be a number from 1 to {}, got '{}'", MAX_THREADS, text);
  return count;
}

}  // namespace

Eigen::Eigen(std::shared_ptr<std::atomic<std::uint32_t>> threads)
    : Device(plan::make_runtime(cpu::make_backend(chosen_kernels(), threads))), threads_(std::move(threads)) {}

Eigen::Eigen() : Eigen(std::make_shared<std::atomic<std::uint32_t>>(default_threads())) {}

Eigen::Eigen(std::uint32_t seed) : Eigen() { set_seed(seed); }

void Eigen::set_threads(std::uint32_t count) {
  PRIMITIV_REQUIRE(count >= 1 && count <= MAX_THREADS, "set_threads: the count must be from 1 to {}, got {}",
                   MAX_THREADS, count);
  *threads_ = count;
}

}  // namespace devices
}  // namespace primitiv
