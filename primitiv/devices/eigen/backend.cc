// Compiles each step of a plan for the CPU, and runs the steps in order on a thread pool.
#include "primitiv/devices/eigen/backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <variant>

#include "primitiv/base/require.h"
#include "primitiv/devices/eigen/attention.h"
#include "primitiv/devices/eigen/depthwise.h"
#include "primitiv/devices/eigen/product.h"
#include "primitiv/devices/eigen/sort.h"
#include "primitiv/devices/host_backend.h"

namespace primitiv::cpu {
namespace {

using CompiledStep = std::variant<CompiledLoop, CompiledProduct, CompiledDepthwise, CompiledAttention, CompiledSort>;

CompiledStep compile(const Kernels &kernels, const plan::Step &step) {
  return step.visit(
      [&](const plan::Loop &loop) -> CompiledStep { return CompiledLoop(kernels, loop); },
      [&](const plan::ProductStep &product) -> CompiledStep {
        if (product.product.is_depthwise()) return CompiledDepthwise(kernels, product);
        return CompiledProduct(kernels, product);
      },
      [&](const plan::AttentionStep &attention) -> CompiledStep { return CompiledAttention(kernels, attention); },
      [&](const plan::SortStep &sort) -> CompiledStep { return CompiledSort(sort); });
}

class Backend final : public devices::HostBackend {
 public:
  Backend(const Kernels &kernels, std::shared_ptr<const std::atomic<u32>> threads)
      : kernels_(kernels), threads_(std::move(threads)) {}

  std::string description() const override {
    const u32 threads = *threads_;
    return fmt::format("Eigen: CPU, {}, {} thread{}", kernels_.name, threads, threads == 1 ? "" : "s");
  }

  std::unique_ptr<plan::Buffer> allocate(std::size_t floats) override {
    auto buffer = HostBackend::allocate(floats + MAX_LANES);
    if (buffer == nullptr) return nullptr;
    float *data = pointer({buffer.get()});
    std::fill_n(data + floats, MAX_LANES, 0.0f);
#ifdef MADV_HUGEPAGE
    // Walking down the rows of a large matrix touches a new small page at every step.
    constexpr std::size_t HUGE_PAGE = 2 << 20;
    void *start = data;
    std::size_t bytes = floats * sizeof(float);
    if (std::align(HUGE_PAGE, HUGE_PAGE, start, bytes) != nullptr) madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return buffer;
  }

  std::unique_ptr<plan::Executable> prepare(plan::Program program) override;
  bool supports_attention(const plan::Attention &attention) const override {
    return CompiledAttention::suits(attention);
  }
  u32 depthwise_parts(const plan::Product &product) const override { return CompiledDepthwise::parts(product); }
  bool supports_sort() const override { return true; }

  /// Readies the threads and the memory for one run.
  Context begin_run(const plan::Bindings &bindings, const WorkspaceSize &workspace_size) {
    if (const u32 threads = *threads_; !pool_ || pool_->size() != threads) pool_.emplace(threads);
    const std::size_t threads = pool_->size(), floats = threads * workspace_size.floats + workspace_size.shared_floats;
    if (floats > memory_floats_) {
      auto larger = allocate(floats);
      PRIMITIV_REQUIRE(larger != nullptr, "Eigen: out of memory for {} bytes of workspace", floats * sizeof(float));
      memory_ = std::move(larger);
      memory_floats_ = floats;
    }
    float *memory = pointer({memory_.get()});
    const std::size_t values = workspace_size.values + 8;  // The gap keeps threads off each other's cache lines.
    values_.resize(std::max(values_.size(), threads * values));
    workspaces_.resize(threads);
    for (std::size_t i = 0; i < threads; ++i)
      workspaces_[i] = {memory + i * workspace_size.floats, &values_[i * values]};

    // Host data is copied because kernels read past the end of it.
    const std::size_t host_floats = bindings.host_data.size();
    given_.resize(host_floats + bindings.arguments.size() + MAX_LANES);
    std::ranges::copy(bindings.host_data, given_.begin());
    std::ranges::transform(bindings.arguments, &given_[host_floats],
                           [](u32 word) { return std::bit_cast<float>(word); });
    slots_ = pointers(bindings);
    slots_[0] = given_.data();
    return {*pool_,
            workspaces_,
            memory + threads * workspace_size.floats,
            slots_,
            bindings.arguments.data(),
            &given_[host_floats]};
  }

 private:
  const Kernels &kernels_;
  std::shared_ptr<const std::atomic<u32>> threads_;
  std::optional<ThreadPool> pool_;
  std::unique_ptr<plan::Buffer> memory_;
  std::size_t memory_floats_ = 0;
  std::vector<Grid> values_;
  std::vector<Workspace> workspaces_;
  std::vector<float> given_;
  std::vector<float *> slots_;
};

class Executable final : public plan::Executable {
 public:
  Executable(Backend &backend, const Kernels &kernels, plan::Plan made)
      : plan::Executable(std::move(made)), backend_(backend) {
    steps_.reserve(plan.steps.size());
    for (const plan::Step &step : plan.steps) {
      steps_.push_back(compile(kernels, step));
      const WorkspaceSize workspace_size =
          std::visit([](const auto &compiled) { return compiled.workspace_size(); }, steps_.back());
      workspace_size_ = {std::max(workspace_size_.floats, workspace_size.floats),
                         std::max(workspace_size_.values, workspace_size.values),
                         std::max(workspace_size_.shared_floats, workspace_size.shared_floats)};
    }
  }

  /// Only `begin_run` can throw.
  bool preserves_inputs_on_failure() const override { return true; }

  u32 run(const plan::Bindings &bindings) override {
    if (steps_.empty()) return 0;
    using Clock = std::chrono::steady_clock;
    const Context context = backend_.begin_run(bindings, workspace_size_);
    for (u32 i = 0; i < steps_.size(); ++i) {
      const auto start = bindings.timings != nullptr ? Clock::now() : Clock::time_point();
      std::visit([&](auto &compiled) { compiled.run(context); }, steps_[i]);
      if (bindings.timings != nullptr) bindings.timings->push_back({i, 1, start, Clock::now()});
    }
    return static_cast<u32>(steps_.size());
  }

 private:
  Backend &backend_;
  std::vector<CompiledStep> steps_;
  WorkspaceSize workspace_size_;
};

std::unique_ptr<plan::Executable> Backend::prepare(plan::Program program) {
  // No limit depends on the number of threads, so neither does the order of a sum.
  const plan::Limits limits{.parallel_rows = 16, .shortest_part = 16384};
  return std::make_unique<Executable>(*this, kernels_, plan::make_plan(std::move(program), limits));
}

}  // namespace

std::unique_ptr<plan::Backend> make_backend(const Kernels &kernels, std::shared_ptr<const std::atomic<u32>> threads) {
  return std::make_unique<Backend>(kernels, std::move(threads));
}

}  // namespace primitiv::cpu
