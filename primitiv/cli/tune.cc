// primitiv tune: runs products on a device that was made with PRIMITIV_TUNE=1, which tunes each and stores the result.
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "primitiv/base/require.h"
#include "primitiv/cli/commands.h"
#include "primitiv/devices/gpu/disk_cache.h"
#include "primitiv/primitiv.h"

namespace primitiv::cli {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

/// The default squares end with the first that takes this long, since the next would be tuned for many minutes.
constexpr double SLOW_SECONDS = 0.02;

struct Problem {
  u32 m, n, k;
  bool transpose_a = false, transpose_b = false;
};

Problem parse(const std::string &text) {
  Problem product{};
  const char *next = text.data(), *end = next + text.size();
  for (u32 *size : {&product.m, &product.n, &product.k}) {
    next = std::from_chars(next, end, *size).ptr;
    PRIMITIV_REQUIRE(*size > 0 && (size == &product.k ? next == end : *next++ == 'x'),
                     "tune: a size is three positive numbers, as in 512x200x784, got '{}'", text);
  }
  return product;
}

/// The best time of several runs, launch and wait included. The first also compiles, or tunes.
double seconds_of(const Problem &p, Device &device) {
  const auto operand = [&](u32 rows, u32 columns, bool transposed) {
    const Tensor x = device.random_uniform(transposed ? Shape{columns, rows} : Shape{rows, columns}, -1, 1);
    return transposed ? F::transpose(x) : x;
  };
  const Tensor a = operand(p.m, p.k, p.transpose_a), b = operand(p.k, p.n, p.transpose_b);
  device.wait();
  double least = INFINITY;
  for (double total = 0, runs = 0; runs < 3 || total < 0.1; ++runs) {
    const auto start = std::chrono::steady_clock::now();
    const Tensor c = F::matmul(a, b);
    device.wait();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    least = std::min(least, seconds);
    if (runs > 0) total += seconds;
  }
  return least;
}

std::filesystem::path writable_folder() {
  std::filesystem::path folder = devices::gpu::DiskCache::user_folder("tuning");
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  PRIMITIV_REQUIRE(!error && access(folder.c_str(), W_OK) == 0,
                   "tune: cannot store results in '{}'; set XDG_CACHE_HOME to a writable folder", folder.string());
  return folder;
}

}  // namespace

void tune(const std::string &spec, Precision precision, const std::vector<std::string> &sizes) {
  std::vector<Problem> products;
  for (const std::string &text : sizes) {
    const auto [m, n, k, a, b] = parse(text);
    products.insert(products.end(), {{m, n, k}, {m, k, n, false, true}, {k, n, m, true, false}});
  }
  for (u32 side = 256; sizes.empty() && side <= 4096; side *= 2) products.push_back({side, side, side});

  set_checking(false);
  setenv("PRIMITIV_TUNE", "0", 1);
  const auto plain = make_device(spec);
  const bool has_kernels = plain->type() == DeviceType::OPENCL || plain->type() == DeviceType::CUDA;
  PRIMITIV_REQUIRE(has_kernels && plain->description().find("CLBlast") == std::string::npos,
                   "tune: only the devices opencl, opencl:P:D, cuda and cuda:N have kernels to tune, got {}",
                   plain->description());
  setenv("PRIMITIV_TUNE", "1", 1);
  const auto tuning = make_device(spec);
  for (Device *device : {plain.get(), tuning.get()}) device->set_precision(precision);
  PRIMITIV_REQUIRE(plain->precision() == precision, "tune: {} has no tensor cores, so its only precision is fp32",
                   plain->description());
  const std::filesystem::path folder = writable_folder();

  fmt::print("Tuning {}\n", tuning->description());
  for (std::size_t i = 0; i < products.size(); ++i) {
    const Problem &p = products[i];
    fmt::print("[{}/{}] {}x{}x{} {}{}: ", i + 1, products.size(), p.m, p.n, p.k, "NT"[p.transpose_a],
               "NT"[p.transpose_b]);
    const auto measure = [&](Device &device, const char *label) {
      std::fflush(stdout);
      const double seconds = seconds_of(p, device);
      fmt::print("{:.1f} GFLOP/s {}", 2e-9 * p.m * p.n * p.k / seconds, label);
      return seconds;
    };
    measure(*plain, "before, ");
    if (measure(*tuning, "after\n") > SLOW_SECONDS && sizes.empty() && i + 1 < products.size()) {
      fmt::print("Larger squares are slow on this device; name them to have them tuned.\n");
      break;
    }
  }
  fmt::print("The results are in {}, where every program finds them.\n", folder.string());
}

}  // namespace primitiv::cli
