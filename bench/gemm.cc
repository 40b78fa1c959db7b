#include "bench/gemm.h"

#include <cmath>
#include <random>
#include <sstream>

#include "bench/report.h"
#include "bench/timing.h"
#include "primitiv/base/require.h"
#include "primitiv/devices/blas_engine.h"
#include "primitiv/devices/gpu/matmul/choice.h"
#include "primitiv/devices/gpu/matmul/trial.h"
#include "primitiv/devices/gpu_choice.h"
#include "primitiv/plan/transposed_step.h"

namespace bench {
namespace {

using namespace primitiv;
using u32 = std::uint32_t;

struct Problem {
  u32 m, n, k;
  bool transpose_a = false, transpose_b = false;
};

double significant(double value) { return std::stod(fmt::format("{:.4g}", value)); }

// Half have sides uniform from 16 to 4,096, and half uniform in their logarithm.
std::vector<Problem> seeded_problems() {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<Problem> problems(20);
  for (std::size_t i = 0; i < problems.size(); ++i) {
    for (u32 *side : {&problems[i].m, &problems[i].n, &problems[i].k}) {
      const double share = static_cast<double>(random()) / std::mt19937::max();
      *side = static_cast<u32>(i % 2 == 0 ? 16 + 4080 * share : 16 * std::pow(256, share));
    }
  }
  return problems;
}

std::vector<Problem> problems_named(const std::string &name, bool on_gpu) {
  if (name == "seeded") return seeded_problems();
  if (name == "listed") {
    std::vector<Problem> listed{{800, 200, 784}, {10, 200, 800}, {2600, 20, 1300}, {1024, 1024, 1024}};
    if (on_gpu) listed.push_back({4096, 4096, 4096});
    return listed;
  }
  std::istringstream text(name);
  int m = 0, n = 0, k = 0;
  const bool parsed = text >> m && text.get() == 'x' && text >> n && text.get() == 'x' && text >> k && text.eof();
  PRIMITIV_REQUIRE(parsed && std::min({m, n, k}) > 0 && std::max({1.0 * m * n, 1.0 * m * k, 1.0 * n * k}) < 0x1p32,
                   "a shape must be listed, seeded or MxNxK with fewer than 2^32 elements in a matrix, got '{}'", name);
  return {{static_cast<u32>(m), static_cast<u32>(n), static_cast<u32>(k)}};
}

/// Gives "device", "precision", "us" and "error": the relative error against float64.
class Timer {
 public:
  virtual ~Timer() = default;
  virtual bool is_gpu() const { return false; }
  virtual Row time(const Problem &problem, double window) = 0;
};

class EngineTimer : public Timer {
 public:
  explicit EngineTimer(const std::string &name) : engine_(detail::make_blas_engine(name)) {}

  Row time(const Problem &p, double window) override {
    std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    std::vector<float> a(std::size_t{p.m} * p.k), b(std::size_t{p.k} * p.n), c(std::size_t{p.m} * p.n);
    for (auto *values : {&a, &b})
      std::ranges::generate(*values, [&] { return static_cast<float>(random()) * 0x1p-30F - 1; });
    const detail::Sgemm call{p.transpose_a,
                             p.transpose_b,
                             p.m,
                             p.n,
                             p.k,
                             1,
                             a.data(),
                             p.transpose_a ? p.k : p.m,
                             b.data(),
                             p.transpose_b ? p.n : p.k,
                             0,
                             c.data(),
                             p.m};
    engine_->load(call);
    const double us = median_microseconds([&] { engine_->multiply(); }, [&] { engine_->wait(); }, window);
    engine_->store();
    const auto with_transfers = [&] {
      engine_->load(call);
      engine_->multiply();
      engine_->store();
    };

    double errors = 0, values = 0;
    for (int sample = 0; sample < 1000; ++sample) {
      const std::size_t i = random() % p.m, j = random() % p.n;
      double exact = 0;
      for (std::size_t k = 0; k < p.k; ++k) {
        exact += double{a[p.transpose_a ? k + i * p.k : i + k * p.m]} * b[p.transpose_b ? j + k * p.n : k + j * p.k];
      }
      errors += std::pow(c[i + j * p.m] - exact, 2);
      values += exact * exact;
    }
    return {{"device", engine_->description()},
            {"precision", "fp32"},
            {"us", significant(us)},
            {"us_with_transfers", significant(median_microseconds(
                                      with_transfers, [] {}, window / 3))},
            {"error", significant(std::sqrt(errors / values))}};
  }

 private:
  std::unique_ptr<detail::BlasEngine> engine_;
};

namespace gpu = devices::gpu;

/// Launches products back to back, as they follow each other within a step, and as the peer replays them.
class GpuTimer : public Timer {
 public:
  GpuTimer(const gpu::Hardware &hardware, bool use_clblast, const std::string &precision)
      : queue_(devices::make_driver(hardware)),
        chooser_(queue_,
                 use_clblast ? gpu::ProductChooser::Policy::CLBLAST : gpu::ProductChooser::policy_of_environment()),
        precision_((queue_.hardware.ptx && !use_clblast) || precision == "bf16" ? precision : "fp32") {}

  bool is_gpu() const override { return queue_.hardware.is_gpu; }

  Row time(const Problem &p, double window) override {
    plan::Product product = gpu::matrix_product(p.m, p.n, p.k, p.transpose_a, p.transpose_b);
    product.precision = PRECISIONS.at(precision_);
    plan::ProductStep step = gpu::plain_step(product);
    if (product.precision == Precision::BF16) step.a_type = step.b_type = plan::Type::BF16;
    if (gpu::prefers_transposed(step)) step = plan::transposed(step);
    const gpu::Setting setting = chooser_.choose(step);
    gpu::Trial trial(queue_, step, gpu::Trial::Data::RANDOM);
    std::array<double, 5> times{};
    for (double &time : times) time = trial.microseconds(setting, window);
    std::ranges::sort(times);
    return {{"device", fmt::format("{}: {}", queue_.hardware.api, queue_.hardware.name)},
            {"precision", precision_},
            {"setting", setting.name()},
            {"us", significant(times[2])},
            {"error", significant(trial.error(setting))}};
  }

 private:
  gpu::Queue queue_;
  gpu::ProductChooser chooser_;
  std::string precision_;
};

std::unique_ptr<Timer> make_timer(std::string spec, const std::string &precision) {
  if (spec == "auto") {
    const char *chosen = std::getenv("PRIMITIV_DEVICE");
    spec = chosen != nullptr && *chosen != '\0' ? chosen : "auto";
  }
  if (const auto best = spec == "auto" ? devices::find_best_gpu() : std::nullopt) {
    return std::make_unique<GpuTimer>(*best, false, precision);
  }
  if (devices::names_gpu_driver(spec)) {
    return std::make_unique<GpuTimer>(devices::find_hardware(spec), spec == "clblast", precision);
  }
  return std::make_unique<EngineTimer>(spec);
}

Row measure(Timer &timer, const Problem &p, double window) {
  Row row{{"workload", fmt::format("gemm-{}x{}x{}", p.m, p.n, p.k)},
          {"mode", fmt::format("{}{}", p.transpose_a ? 'T' : 'N', p.transpose_b ? 'T' : 'N')}};
  row.update(timer.time(p, window));
  row["tflops"] = significant(2e-6 * p.m * p.n * p.k / row["us"].get<double>());
  PRIMITIV_REQUIRE(row["error"].get<double>() < (row["precision"] == "tf32" ? 1e-3 : 1e-4), "a wrong product: {}",
                   row.dump());
  return row;
}

}  // namespace

void run_gemm(const GemmOptions &options) {
  const std::unique_ptr<Timer> timer = make_timer(options.device, options.precision);
  const std::unique_ptr<Timer> rival = options.against.empty() ? nullptr : make_timer(options.against, "fp32");
  std::vector<std::string> names = options.shapes;
  if (names.empty())
    names = timer->is_gpu() ? std::vector<std::string>{"listed", "seeded"} : std::vector<std::string>{"listed"};
  std::vector<Problem> problems;
  for (const std::string &name : names)
    std::ranges::copy(problems_named(name, timer->is_gpu()), std::back_inserter(problems));

  std::vector<double> speedups;
  for (const std::string &transposes : options.transposes) {
    for (Problem problem : problems) {
      problem.transpose_a = transposes[0] == 'T';
      problem.transpose_b = transposes[1] == 'T';
      Row row = measure(*timer, problem, options.window);
      if (rival != nullptr) {
        row[options.against + "_us"] = measure(*rival, problem, options.window)["us"];
        row["speedup"] =
            significant(speedups.emplace_back(row[options.against + "_us"].get<double>() / row["us"].get<double>()));
      }
      print(row);
    }
  }
  if (speedups.empty()) return;
  double logarithms = 0;
  for (const double speedup : speedups) logarithms += std::log(speedup);
  print({{"workload", "gemm"},
         {"against", options.against},
         {"least_speedup", significant(std::ranges::min(speedups))},
         {"geometric_mean_speedup", significant(std::exp(logarithms / static_cast<double>(speedups.size())))}});
}

}  // namespace bench
