// Collects the timings of launches, and writes the trace file and the table of kernels.
#include "primitiv/runtime/profiler.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "primitiv/base/log.h"

namespace primitiv::plan {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t MAX_TRACE_EVENTS = 1000000;
constexpr std::size_t MAX_TABLE_ROWS = 60;

double microseconds(Clock::duration duration) { return std::chrono::duration<double, std::micro>(duration).count(); }

/// The distinct floats that a view reaches.
double reach(const View &view) {
  double count = 1;
  for (u32 i = 0; i < view.rank; ++i) count *= view.axes[i].stride == 0 ? 1 : view.axes[i].size;
  return count;
}

struct KernelTotals {
  std::size_t launches = 0;
  double microseconds = 0, bytes = 0, flops = 0;

  /// Counts the least that a step must move and compute.
  void add(const Step &step) {
    step.visit([&](const Loop &loop) { add_loop(loop); }, [&](const ProductStep &product) { add_product(product); },
               [&](const AttentionStep &attention) { bytes += size_of(attention.result.type) * attention.result.size; },
               [&](const SortStep &sort) { bytes += size_of(sort.result.type) * sort.result.size; });
  }

 private:
  static double size_of(Type type) { return static_cast<double>(bytes_of(type)); }

  void add_loop(const Loop &loop) {
    for (const Term &term : loop.terms) {
      if (term.kind == Term::Kind::LOAD) bytes += size_of(term.type) * reach(term.view);
      if (term.kind == Term::Kind::GATHER) bytes += size_of(term.type) * term.view.size();
      if (term.kind == Term::Kind::APPLY || term.kind == Term::Kind::REDUCE) {
        flops += term.per_row && term.kind == Term::Kind::APPLY ? loop.rows->count() : loop.size;
      }
    }
    for (const Store &store : loop.stores) bytes += size_of(store.type) * store.view.size();
  }

  void add_product(const ProductStep &step) {
    add_loop(step.epilogue);
    const Product &p = step.product;
    const double m = p.m, n = p.n, k = p.k;
    const double overlap = p.has_images() ? p.taps() : 1;
    const double products = p.is_ragged() ? 1 : p.batch_count();
    flops += 2 * m * n * k * products;
    const double a = size_of(step.a_type) * m * k, b = size_of(step.b_type) * k * n;
    bytes += (p.form == Product::Form::PATCHES_AS_B ? a + b / overlap : a / overlap + b) * products;
  }
};

class Profile {
 public:
  explicit Profile(const char *path) : trace_(path) {
    if (!trace_) PRIMITIV_LOG(WARN, "PRIMITIV_PROFILE: cannot write '{}'", path);
    trace_ << R"([{"name":"thread_name","ph":"M","pid":1,"tid":1,"args":{"name":"host"}},)" << '\n'
           << R"({"name":"thread_name","ph":"M","pid":1,"tid":2,"args":{"name":"device"}})";
  }

  void add(const Plan &plan, std::span<const Timing> timings, Clock::time_point begun, Clock::time_point started,
           std::size_t peak_floats) {
    const std::lock_guard lock(mutex_);
    if (runs_++ == 0) origin_ = last_end_ = begun;
    add_event("script", 1, std::min(last_end_, begun), begun);
    add_event("plan", 1, begun, started);
    script_ += microseconds(begun - std::min(last_end_, begun));
    planning_ += microseconds(started - begun);
    peak_floats_ = std::max(peak_floats_, peak_floats);
    u32 previous = NONE;
    for (const Timing &timing : timings) {
      std::string name = title(plan.steps[timing.first_step]);
      u32 others = timing.steps - 1;
      if (others > 0 && !plan.steps[timing.first_step + 1].joins_previous) {
        name += ", then " + title(plan.steps[timing.first_step + 1]);
        --others;
      }
      if (others > 0) name += fmt::format(" (and {} alike)", others);
      KernelTotals &row = rows_[name];
      ++row.launches;
      row.microseconds += microseconds(timing.end - timing.start);
      // One step may take several launches.
      const bool is_new = std::exchange(previous, timing.first_step) != timing.first_step;
      for (u32 i = 0; is_new && i < timing.steps; ++i) row.add(plan.steps[timing.first_step + i]);
      add_event(name, 2, timing.start, timing.end);
    }
    last_end_ = Clock::now();
  }

  void report() {
    const std::lock_guard lock(mutex_);
    trace_ << "]\n";
    trace_.close();
    std::vector<std::pair<std::string, KernelTotals>> rows(rows_.begin(), rows_.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto &entry) { return entry.second.microseconds; });
    KernelTotals total;
    for (const auto &[name, row] : rows) {
      total.launches += row.launches;
      total.microseconds += row.microseconds;
    }
    rows.resize(std::min(rows.size(), MAX_TABLE_ROWS));
    fmt::print(stderr, "{:>6} {:>9} {:>10} {:>9} {:>8} {:>9}  kernel\n", "time", "launches", "us each", "MB each",
               "GB/s", "GFLOP/s");
    for (const auto &[name, row] : rows) {
      const auto launches = static_cast<double>(row.launches);
      fmt::print(stderr, "{:5.1f}% {:9} {:10.1f} {:9.2f} {:8.1f} {:9.1f}  {}\n",
                 100 * row.microseconds / total.microseconds, row.launches, row.microseconds / launches,
                 row.bytes / launches / 1e6, row.bytes / row.microseconds / 1e3, row.flops / row.microseconds / 1e3,
                 name);
    }
    fmt::print(stderr,
               "{} runs, {} launches; kernels {:.1f} ms; host {:.1f} ms in the script and {:.1f} ms planning; "
               "peak memory {:.1f} MB\n",
               runs_, total.launches, total.microseconds / 1e3, script_ / 1e3, planning_ / 1e3,
               static_cast<double>(peak_floats_ * sizeof(float)) / 1e6);
  }

 private:
  void add_event(const std::string &name, int track, Clock::time_point start, Clock::time_point end) {
    if (++events_ > MAX_TRACE_EVENTS) return;
    trace_ << fmt::format(",\n{{\"name\":{},\"ph\":\"X\",\"pid\":1,\"tid\":{},\"ts\":{:.3f},\"dur\":{:.3f}}}",
                          nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), track,
                          microseconds(start - origin_), microseconds(end - start));
  }

  std::mutex mutex_;
  std::ofstream trace_;
  std::map<std::string, KernelTotals> rows_;
  Clock::time_point origin_, last_end_;
  std::size_t runs_ = 0, events_ = 0, peak_floats_ = 0;
  double script_ = 0, planning_ = 0;
};

/// Null unless profiling is on. Never destroyed, since a global graph may run its last step after the report.
Profile *profile() {
  static Profile *const instance = []() -> Profile * {
    const char *path = std::getenv("PRIMITIV_PROFILE");
    if (path == nullptr || *path == '\0') return nullptr;
    std::atexit([] { profile()->report(); });
    return new Profile(path);
  }();
  return instance;
}

}  // namespace

ProfiledRun::ProfiledRun() {
  if (profile() != nullptr) begun_ = Clock::now();
}

std::vector<Timing> *ProfiledRun::start() {
  if (profile() == nullptr) return nullptr;
  started_ = Clock::now();
  return &timings_;
}

void ProfiledRun::finish(const Plan &plan, Pool &pool) {
  if (profile() != nullptr) profile()->add(plan, timings_, begun_, started_, pool.usage().peak);
}

}  // namespace primitiv::plan
