// Compiles each plan into tasks, one for each kernel, and enqueues those tasks for every run.
#include "primitiv/devices/gpu/backend.h"

#include <algorithm>
#include <cstring>

#include "primitiv/base/require.h"
#include "primitiv/devices/gpu/attention_launch.h"
#include "primitiv/devices/gpu/codegen/prologue.h"
#include "primitiv/devices/gpu/depthwise_launch.h"
#include "primitiv/devices/gpu/sort_launch.h"

namespace primitiv::devices::gpu {
namespace {

using Slots = std::span<const plan::Region>;
using Steps = std::span<const plan::Step>;

// Up to this many steps of different forms are spliced into one kernel.
constexpr std::size_t MAX_SPLICED_STEPS = 4;
constexpr std::uint64_t SMALL_PRODUCT = 1 << 29;
// A shorter side would leave most of a tensor core's tile empty.
constexpr u32 MIN_TENSOR_SIDE = 32;
// In instructions. Without CUDA graphs, a run costs as much as two launches.
constexpr std::size_t SHORTEST_LAUNCHED_RUN = 128;

// Consecutive steps with one kernel.
struct Task {
  /// Makes a task from an object, such as a ProductLaunch, that knows its kernels and their arguments.
  template <typename Launches>
  static Task of(Launches launches, u32 steps = 1) {
    return {.steps = steps, .enqueue = std::bind_front(&Launches::enqueue, std::move(launches))};
  }

  u32 first_step = 0, steps = 1;
  std::function<u32(Queue &, Slots, std::span<const u32> arguments)> enqueue = nullptr;
  // A task without `enqueue` is a loop kernel. It has one source for all its steps, or one for each step, in which case
  // their scalar arguments go into a table.
  std::vector<LoopSource> loops = {};
  std::shared_ptr<Kernel> kernel = nullptr;
  u32 group_size = 0;
  bool uses_table = false;
};

// The part of a task that one launch serves. Steps share a launch only if this run binds them to the same buffers.
struct TaskLaunch {
  const Task *task;
  u32 first_loop = 0, loops = 1;
  u32 table_start = 0, groups = 0;
};

bool have_equal_buffers(const LoopSource &x, const LoopSource &y, Slots slots) {
  return std::equal(x.buffers.begin(), x.buffers.end(), y.buffers.begin(),
                    [&](u32 i, u32 j) { return slots[i].buffer == slots[j].buffer; });
}

/// The first of some joined steps, up to as many as one kernel can splice. Empty if they are of another kind.
template <typename Kind>
detail::SmallVector<const Kind *, 4> spliceable(Steps steps) {
  detail::SmallVector<const Kind *, 4> found;
  for (const plan::Step &step : steps.first(std::min(steps.size(), MAX_SPLICED_STEPS))) {
    if (step.as<Kind>() == nullptr || (!found.empty() && !step.joins_previous)) break;
    found.push_back(step.as<Kind>());
  }
  return found;
}

class Executable : public plan::Executable {
 public:
  Executable(plan::Plan made, Queue &queue, ProductChooser &chooser)
      : plan::Executable(std::move(made)), queue_(queue), last_writers_(plan.slots.size()) {
    tasks_ = queue.compiler.with_built_kernels([&] { return make_tasks(chooser); });
    for (u32 step = 0; step < plan.steps.size(); ++step) {
      const auto note_stores = [&](const plan::Loop &loop) {
        for (const plan::Store &store : loop.stores) last_writers_[store.slot] = step;
      };
      plan.steps[step].visit(
          note_stores, [&](const plan::ProductStep &product) { note_stores(product.epilogue); },
          [&](const auto &other) { last_writers_[other.result.slot] = step; });
    }
  }

  u32 run(const plan::Bindings &bindings) override {
    slots_.assign(bindings.slots.begin(), bindings.slots.end());
    slots_[0] = {};
    lay_out_launches(bindings);
    if (bindings.timings != nullptr) {
      queue_.finish();
      queue_.driver->start_timing();
    }
    slots_[0].buffer = &queue_.begin_run(slots_, host_words_);
    u32 count = 0;
    try {
      count = enqueue_all(bindings);
    } catch (...) {
      queue_.end_run();
      throw;
    }
    queue_.end_run();
    if (bindings.timings != nullptr) read_times(std::span(*bindings.timings).last(count));
    return count;
  }

 private:
  std::vector<Task> make_tasks(ProductChooser &chooser) {
    std::vector<Task> tasks;
    for (u32 first = 0, end = 0; first < plan.steps.size(); first += tasks.back().steps) {
      while (end <= first || (end < plan.steps.size() && plan.steps[end].joins_previous)) ++end;
      const Steps joined = std::span(plan.steps).subspan(first, end - first),
                  later = std::span(plan.steps).subspan(end);
      tasks.push_back(joined[0].visit(
          [&](const plan::Loop &loop) {
            std::optional<Task> task = joined.size() == 1 ? task_with_prologue(loop, later, chooser) : std::nullopt;
            return task ? *std::move(task) : loop_task(joined);
          },
          [&](const plan::ProductStep &step) {
            return step.product.is_depthwise() ? Task::of(DepthwiseLaunch(queue_, step))
                                               : product_task(joined, chooser);
          },
          [&](const plan::AttentionStep &step) { return Task::of(AttentionLaunch(queue_, step)); },
          [&](const plan::SortStep &step) { return Task::of(SortLaunch(queue_, step)); }));
      tasks.back().first_step = first;
    }
    return tasks;
  }

  // Runs the loop as the prologue of the products that come next, if it suits them.
  std::optional<Task> task_with_prologue(const plan::Loop &loop, Steps later, ProductChooser &chooser) const {
    const ProductSteps products = spliceable<plan::ProductStep>(later);
    if (products.empty() || !suits_prologue(loop, products, queue_.hardware.target())) return std::nullopt;
    std::optional<ProductLaunch> launch = chooser.prepare(products, &loop);
    return launch ? std::optional(Task::of(*std::move(launch), 1 + static_cast<u32>(products.size()))) : std::nullopt;
  }

  // This and `loop_task` take as many of the joined steps as can share a kernel.
  static Task product_task(Steps joined, ProductChooser &chooser) {
    for (ProductSteps steps = spliceable<plan::ProductStep>(joined);; steps.pop_back()) {
      if (auto launch = chooser.prepare(steps)) return Task::of(*std::move(launch), static_cast<u32>(steps.size()));
    }
  }

  // A kernel may allow smaller groups than its device does, so the size is halved until it fits.
  Task loop_task(Steps joined) {
    for (const plan::Step &step : joined) {
      const plan::Loop &loop = *step.loop();
      const bool is_ordered = loop.scatters() && (loop.deterministic || queue_.hardware.serial);
      PRIMITIV_REQUIRE(!is_ordered || loop.rows->length <= queue_.hardware.max_loop_iterations,
                       "{}: {} can add at most {} values at their indices in one step, got {}", queue_.hardware.api,
                       queue_.hardware.name, queue_.hardware.max_loop_iterations, loop.rows->length);
    }
    Task task;
    for (Target target = queue_.hardware.target();; target.group_size /= 2) {
      PRIMITIV_REQUIRE(target.group_size > 0, "{}: the kernel for {} does not fit {}", queue_.hardware.api,
                       joined[0].name, queue_.hardware.name);
      task.loops.clear();
      for (const plan::Step &step : joined) {
        LoopSource next = loop_source(*step.loop(), target);
        if (!task.loops.empty() && next.text != task.loops[0].text) break;
        task.loops.push_back(std::move(next));
      }
      task.steps = static_cast<u32>(task.loops.size());
      if (task.steps < joined.size() && joined.size() <= MAX_SPLICED_STEPS && !joined[0].loop()->rows) {
        LoopSource spliced = maps_source(spliceable<plan::Loop>(joined), target);
        if (spliced.parameter_bytes() <= queue_.hardware.parameter_bytes) {
          task.loops = {std::move(spliced)};
          task.steps = static_cast<u32>(joined.size());
        }
      }
      const LoopSource &first = task.loops[0];
      task.uses_table = task.loops.size() > 1 || first.parameter_bytes() > queue_.hardware.parameter_bytes;
      task.group_size = target.group_size;
      task.kernel =
          queue_.compiler.kernel(fmt::format("{} {}\n{}", target.group_size, task.uses_table, first.text), [&] {
            return KernelSource{"run_loop", loop_heading(target, task.uses_table) + first.text};
          });
      PRIMITIV_REQUIRE(task.kernel->failure.empty(), "{}", task.kernel->failure);
      if (task.kernel->largest_group >= target.group_size) break;
    }
    for (LoopSource &loop : task.loops) loop.text = std::string();
    return task;
  }

  // The run's one transfer holds the host data and then the tables.
  void lay_out_launches(const plan::Bindings &bindings) {
    host_words_.resize(bindings.host_data.size());
    if (!host_words_.empty())
      std::memcpy(host_words_.data(), bindings.host_data.data(), bindings.host_data.size_bytes());
    launches_.clear();
    for (const Task &task : tasks_) {
      if (!task.uses_table) {
        launches_.push_back({&task});
        continue;
      }
      for (u32 first = 0, end = 0; first < task.loops.size(); first = end) {
        TaskLaunch launch{&task, first, 0, static_cast<u32>(host_words_.size())};
        for (; end < task.loops.size() && have_equal_buffers(task.loops[first], task.loops[end], slots_); ++end) {
          host_words_.push_back(launch.groups += task.loops[end].groups);
        }
        launch.loops = end - first;
        for (const LoopSource &loop : std::span(task.loops).subspan(first, launch.loops)) {
          for (const ScalarArgument &scalar : loop.scalars)
            host_words_.push_back(scalar.resolve(slots_, bindings.arguments));
        }
        launches_.push_back(launch);
      }
    }
  }

  u32 enqueue_all(const plan::Bindings &bindings) {
    u32 count = 0;
    for (const TaskLaunch &launch : launches_) {
      const u32 launches = enqueue(launch, bindings.arguments), first = launch.task->first_step + launch.first_loop;
      const u32 steps = launch.task->loops.size() > 1 ? launch.loops : launch.task->steps;
      count += launches;
      if (bindings.timings != nullptr)
        bindings.timings->insert(bindings.timings->end(), launches, {first, steps, {}, {}});
      const auto [slot, offset] = bindings.awaited;
      const bool is_written = last_writers_[slot] >= first && last_writers_[slot] < first + steps;
      if (is_written && bindings.awaited_floats > 0 && bindings.timings == nullptr) {
        queue_.prefetch(Memory::of(slots_[slot]), slots_[slot].offset + offset, bindings.awaited_floats);
      }
    }
    return count;
  }

  u32 enqueue(const TaskLaunch &launch, std::span<const u32> arguments) {
    const Task &task = *launch.task;
    if (task.enqueue) return task.enqueue(queue_, slots_, arguments);
    const LoopSource &loop = task.loops[launch.first_loop];
    Arguments list;
    add_buffers(list, loop, slots_);
    if (task.uses_table) {
      list.add(Memory::of(slots_[0]).buffer());
      list.add(launch.table_start);
      list.add(launch.loops);
    } else {
      add_scalars(list, loop, slots_, arguments);
    }
    queue_.launch({task.kernel, std::move(list), task.uses_table ? launch.groups : loop.groups, task.group_size});
    return 1;
  }

  // The device's clock is set against the host's at the end of the run.
  void read_times(std::span<plan::Timing> timings) {
    queue_.finish();
    const auto now = std::chrono::steady_clock::now();
    const std::vector<Interval> intervals = queue_.driver->stop_timing();
    // The queue's own launches come first.
    const std::size_t first = intervals.size() - timings.size();
    for (std::size_t i = 0; i < timings.size(); ++i) {
      timings[i].start = now + (intervals.at(first + i).start - intervals.back().end);
      timings[i].end = now + (intervals.at(first + i).end - intervals.back().end);
    }
  }

  Queue &queue_;
  std::vector<Task> tasks_;
  std::vector<u32> last_writers_;  ///< The step, for each slot.
  // Of the current run; members so that a run allocates nothing.
  std::vector<plan::Region> slots_;
  std::vector<u32> host_words_;
  std::vector<TaskLaunch> launches_;
};

class Backend : public plan::Backend {
 public:
  Backend(std::unique_ptr<Driver> driver, ProductChooser::Policy policy)
      : queue_(std::move(driver)), chooser_(queue_, policy), uses_clblast_(policy == ProductChooser::Policy::CLBLAST) {
    queue_.release_idle = [this] { release_idle(); };
    limits_ = limits_for(queue_.hardware.target());
    limits_.small_product = SMALL_PRODUCT;
    limits_.largest_buffer = std::min(limits_.largest_buffer, queue_.hardware.largest_buffer_bytes / sizeof(float));
  }

  std::string description() const override {
    return fmt::format("{}{}: {}", queue_.hardware.api, uses_clblast_ ? " with CLBlast" : "", queue_.hardware.name);
  }
  std::unique_ptr<plan::Buffer> allocate(std::size_t floats) override {
    return floats <= limits_.largest_buffer ? queue_.allocate(floats) : nullptr;
  }
  void upload(plan::Region to, std::span<const float> data) override {
    queue_.upload(Memory::of(to), to.offset, std::as_bytes(data));
  }
  void download(plan::Region from, std::span<float> data) override {
    queue_.download(Memory::of(from), from.offset, data);
  }
  std::unique_ptr<plan::Executable> prepare(plan::Program program) override {
    return std::make_unique<Executable>(plan::make_plan(std::move(program), limits_), queue_, chooser_);
  }
  void wait() override { queue_.finish(); }
  std::uint64_t ticket() const override { return queue_.ticket(); }
  std::optional<plan::DroppedWork> recover() override { return queue_.recover(); }

  Precision precision_for(Precision wanted) const override { return chooser_.precision_for(wanted); }
  u32 least_tensor_side(plan::Type operands, Precision precision) const override {
    return !queue_.hardware.serial && (is_narrow(operands) || precision == Precision::TF32) ? MIN_TENSOR_SIDE : 0;
  }
  u32 depthwise_parts(const plan::Product &product) const override {
    return gpu::depthwise_parts(queue_.hardware, product);
  }
  bool prefers_along_k(plan::Type operands, Precision precision) const override {
    return queue_.hardware.has_tma && !is_narrow(operands) && precision == Precision::TF32;
  }
  bool supports_attention(const plan::Attention &attention) const override { return attention_.can_run(attention); }
  bool supports_sort() const override { return true; }
  bool wants_sorted_scatters() const override { return !queue_.hardware.serial; }
  std::size_t shortest_run() const override { return queue_.hardware.replays ? 0 : SHORTEST_LAUNCHED_RUN; }
  std::uint64_t compilations() const override { return queue_.compiler.compilations(); }

 private:
  Queue queue_;
  ProductChooser chooser_;
  mutable AttentionSupport attention_{queue_};
  bool uses_clblast_;
  plan::Limits limits_;
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(std::unique_ptr<Driver> driver, ProductChooser::Policy policy) {
  return std::make_unique<Backend>(std::move(driver), policy);
}

}  // namespace primitiv::devices::gpu
