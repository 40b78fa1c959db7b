#include "bench/memory.h"

#include <numeric>
#include <random>

#include "bench/report.h"
#include "bench/timing.h"
#include "primitiv/tensor/internals.h"

namespace bench {
namespace {

using namespace primitiv;
using ops::Type;

/// The timed arrays have 256 MiB in bfloat16.
constexpr u32 WIDTH = 1024, TIMED_ROWS = 1 << 17, CHECKED_ROWS = 1 << 8;

/// Small whole numbers, whose sums are exact in any order. The ids name each row once, so no cache helps.
struct Arrays {
  Arrays(Device &device, Type type, u32 rows) {
    device.set_seed(1);
    const Shape shape{WIDTH, rows};
    const Tensor draws = functions::random::bernoulli<Tensor>(shape, 0.5f, device);
    x = ops::resident(ops::cast(ops::add(draws, 1.0f), type));
    sums = ops::resident(draws);
    std::vector<u32> order(rows);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(1));  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    ids = ops::resident(ops::indices(device, {1, rows}, order));
  }

  Tensor x, sums, ids;
};

struct Work {
  const char *name;
  /// What the kernel must move for each element: so many of the precision's type, and so many floats. The one id or
  /// sum of each row is not counted.
  u32 elements, floats;
  Tensor (*run)(Arrays &);
};

constexpr Work WORKS[] = {
    {"map", 2, 0, [](Arrays &a) { return ops::cast(ops::mul(a.x, 3.0f), ops::type_of(a.x)); }},
    {"row-sum", 1, 0, [](Arrays &a) { return ops::sum(a.x, 0); }},
    {"gather", 2, 0, [](Arrays &a) { return ops::gather(a.x, a.ids, 1); }},
    // In place: each sum is read and written.
    {"scatter-add", 1, 2, [](Arrays &a) { return a.sums = ops::scatter_add(a.sums, a.x, a.ids, 1); }},
};

}  // namespace

void run_memory(const TrainingOptions &options) {
  const std::unique_ptr<Device> naive = make_device("naive"), device = open(options.device, options.precision);
  const Type type = options.precision == "bf16" ? Type::BF16 : Type::F32;
  for (const Work &work : WORKS) {
    if (options.check) {
      Arrays actual(*device, type, CHECKED_ROWS), expected(*naive, type, CHECKED_ROWS);
      PRIMITIV_REQUIRE(work.run(actual).to_vector() == work.run(expected).to_vector(),
                       "{}: the result differs from Naive's", work.name);
    }
    Arrays arrays(*device, type, TIMED_ROWS);
    const auto step = [&] {
      const Tensor result = work.run(arrays);
      detail::TensorInternals::runtime(*device)->flush();
    };
    const double us = median_microseconds(
        step, [&] { device->wait(); }, options.window);
    const std::size_t bytes = (work.elements * bytes_of(type) + work.floats * sizeof(float)) * WIDTH * TIMED_ROWS;
    print({{"workload", fmt::format("memory-{}", work.name)},
           {"device", device->description()},
           {"precision", name_of(device->precision())},
           {"us", rounded(us)},
           {"gb_per_s", rounded(1e-3 * static_cast<double>(bytes) / us)}});
  }
}

}  // namespace bench
