#include "primitiv/devices/opencl/backend.h"

#include <algorithm>
#include <cstring>

#include "primitiv/base/require.h"

namespace primitiv::devices::opencl {
namespace {

using Slots = std::span<const plan::Region>;
using Steps = std::span<const plan::Step>;

// Up to this many steps that differ in more than their words become one kernel.
constexpr std::size_t MOST_SPLICED_STEPS = 4;
constexpr std::uint64_t SMALL_PRODUCT = 1 << 29;

// Consecutive steps with one kernel: products, one loop for them all, or a loop for each, with its words in the table.
struct Task {
  u32 first_step = 0, steps = 1;
  std::optional<ProductLaunch> product;
  std::vector<gpu::LoopSource> loops;
  std::shared_ptr<Kernel> kernel;
  u32 group_size = 0;
  bool uses_table = false;
};

// The part of a task that one launch serves in this run.
struct Launch {
  const Task *task;
  u32 first_loop = 0, loops = 1;
  u32 table_start = 0, groups = 0;
};

bool have_equal_buffers(const gpu::LoopSource &x, const gpu::LoopSource &y, Slots slots) {
  return std::equal(x.buffers.begin(), x.buffers.end(), y.buffers.begin(),
                    [&](u32 i, u32 j) { return slots[i].buffer == slots[j].buffer; });
}

std::chrono::nanoseconds device_time(const Event &event, cl_profiling_info what) {
  cl_ulong time = 0;
  check(clGetEventProfilingInfo(event.get(), what, sizeof time, &time, nullptr), "reading a kernel's time");
  return std::chrono::nanoseconds(time);
}

class Executable : public plan::Executable {
 public:
  Executable(plan::Plan made, Queue &queue, ProductChooser &chooser)
      : plan::Executable(std::move(made)), queue_(queue) {
    for (u32 first = 0, end = 0; first < plan.steps.size(); first += tasks_.back().steps) {
      while (end <= first || (end < plan.steps.size() && plan.steps[end].joins_previous)) ++end;
      const Steps joined = std::span(plan.steps).subspan(first, end - first);
      tasks_.push_back(joined[0].product ? product_task(joined, chooser) : loop_task(joined));
      tasks_.back().first_step = first;
    }
  }

  u32 run(const plan::Bindings &bindings) override {
    slots_.assign(bindings.slots.begin(), bindings.slots.end());
    slots_[0] = {};
    lay_out_launches(bindings);
    std::vector<Event> events;
    slots_[0].buffer = &queue_.begin_run(slots_, words_, bindings.timings != nullptr ? &events : nullptr);
    u32 count = 0;
    try {
      for (const Launch &launch : launches_) {
        const u32 launched = enqueue(launch, bindings.arguments);
        count += launched;
        if (bindings.timings == nullptr) continue;
        const u32 steps = launch.task->loops.size() > 1 ? launch.loops : launch.task->steps;
        bindings.timings->insert(bindings.timings->end(), launched,
                                 {launch.task->first_step + launch.first_loop, steps, {}, {}});
      }
    } catch (...) {
      queue_.end_run();
      throw;
    }
    queue_.end_run();
    if (!events.empty()) read_times(events, std::span(*bindings.timings).last(events.size()));
    return count;
  }

 private:
  // These two take as many of the joined steps as can share a kernel.
  static Task product_task(Steps joined, ProductChooser &chooser) {
    Task task;
    task.steps = static_cast<u32>(std::min(joined.size(), MOST_SPLICED_STEPS));
    while (!(task.product = chooser.prepare(joined.first(task.steps)))) --task.steps;
    return task;
  }

  // A kernel may allow smaller groups than its device does, so the size is halved until it fits.
  Task loop_task(Steps joined) {
    for (const plan::Step &step : joined) {
      const bool is_ordered = step.loop.scatters() && (step.deterministic || queue_.hardware.serial);
      PRIMITIV_REQUIRE(!is_ordered || step.loop.rows->length <= queue_.hardware.most_turns,
                       "OpenCL: {} can add at most {} values at their indices in one step, got {}",
                       queue_.hardware.name, queue_.hardware.most_turns, step.loop.rows->length);
    }
    Task task;
    for (gpu::Target target = queue_.hardware.target();; target.group_size /= 2) {
      PRIMITIV_REQUIRE(target.group_size > 0, "OpenCL: the kernel for {} does not fit {}", joined[0].name,
                       queue_.hardware.name);
      task.loops.clear();
      for (const plan::Step &step : joined) {
        gpu::LoopSource next = gpu::loop_source(step, target);
        if (!task.loops.empty() && next.text != task.loops[0].text) break;
        task.loops.push_back(std::move(next));
      }
      task.steps = static_cast<u32>(task.loops.size());
      if (task.steps < joined.size() && joined.size() <= MOST_SPLICED_STEPS && !joined[0].loop.rows) {
        gpu::LoopSource spliced = gpu::maps_source(joined, target);
        if (spliced.parameter_bytes() <= queue_.hardware.parameter_bytes) {
          task.loops = {std::move(spliced)};
          task.steps = static_cast<u32>(joined.size());
        }
      }
      const gpu::LoopSource &first = task.loops[0];
      task.uses_table = task.loops.size() > 1 || first.parameter_bytes() > queue_.hardware.parameter_bytes;
      task.group_size = target.group_size;
      task.kernel =
          queue_.compiler.kernel(fmt::format("{} {}\n{}", target.group_size, task.uses_table, first.text), "run_loop",
                                 [&] { return gpu::prelude(target, task.uses_table) + first.text; });
      if (task.kernel->largest_group >= target.group_size) break;
    }
    for (gpu::LoopSource &loop : task.loops) loop.text = std::string();
    return task;
  }

  // The run's one transfer holds the host data and then the tables.
  void lay_out_launches(const plan::Bindings &bindings) {
    words_.resize(bindings.host_data.size());
    if (!words_.empty()) std::memcpy(words_.data(), bindings.host_data.data(), bindings.host_data.size_bytes());
    launches_.clear();
    for (const Task &task : tasks_) {
      if (!task.uses_table) {
        launches_.push_back({&task});
        continue;
      }
      for (u32 first = 0, end = 0; first < task.loops.size(); first = end) {
        Launch launch{&task, first, 0, static_cast<u32>(words_.size())};
        for (; end < task.loops.size() && have_equal_buffers(task.loops[first], task.loops[end], slots_); ++end) {
          words_.push_back(launch.groups += task.loops[end].groups);
        }
        launch.loops = end - first;
        for (const gpu::LoopSource &loop : std::span(task.loops).subspan(first, launch.loops)) {
          for (const gpu::Word &word : loop.words) words_.push_back(word.resolve(slots_, bindings.arguments));
        }
        launches_.push_back(launch);
      }
    }
  }

  u32 enqueue(const Launch &launch, std::span<const u32> arguments) {
    const Task &task = *launch.task;
    if (task.product) return task.product->enqueue(queue_, slots_, arguments);
    const gpu::LoopSource &loop = task.loops[launch.first_loop];
    Arguments list;
    list.add_buffers(loop, slots_);
    if (task.uses_table) {
      list.add(&Memory::of(slots_[0]));
      list.add(launch.table_start);
      list.add(launch.loops);
    } else {
      list.add_words(loop, slots_, arguments);
    }
    queue_.launch(task.kernel, std::move(list), task.uses_table ? launch.groups : loop.groups, task.group_size);
    return 1;
  }

  // The device's clock is set against the host's at the end of the run.
  void read_times(const std::vector<Event> &events, std::span<plan::Timing> timings) {
    queue_.finish();
    const auto origin = std::chrono::steady_clock::now() - device_time(events.back(), CL_PROFILING_COMMAND_END);
    for (std::size_t i = 0; i < events.size(); ++i) {
      timings[i].start = origin + device_time(events[i], CL_PROFILING_COMMAND_START);
      timings[i].end = origin + device_time(events[i], CL_PROFILING_COMMAND_END);
    }
  }

  Queue &queue_;
  std::vector<Task> tasks_;
  // Of the current run; members so that a run allocates nothing.
  std::vector<plan::Region> slots_;
  std::vector<u32> words_;
  std::vector<Launch> launches_;
};

class Backend : public plan::Backend {
 public:
  Backend(Hardware hardware, ProductChooser::Policy policy)
      : queue_(std::move(hardware)),
        chooser_(queue_, policy),
        uses_clblast_(policy == ProductChooser::Policy::CLBLAST) {
    queue_.release_idle = [this] { release_idle(); };
    limits_ = gpu::limits_for(queue_.hardware.target());
    limits_.small_product = SMALL_PRODUCT;
    limits_.largest_buffer = std::min(limits_.largest_buffer, queue_.hardware.largest_buffer_bytes / sizeof(float));
  }

  std::string description() const override {
    return fmt::format("OpenCL{}: {}", uses_clblast_ ? " with CLBlast" : "", queue_.hardware.name);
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
  std::optional<plan::Loss> recover() override { return queue_.recover(); }

  Precision precision_for(Precision wanted) const override {
    return queue_.hardware.ptx && !uses_clblast_ ? wanted : Precision::FP32;
  }
  std::uint64_t compilations() const override { return queue_.compiler.compilations(); }

 private:
  Queue queue_;
  ProductChooser chooser_;
  bool uses_clblast_;
  plan::Limits limits_;
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(Hardware hardware, ProductChooser::Policy policy) {
  return std::make_unique<Backend>(std::move(hardware), policy);
}

}  // namespace primitiv::devices::opencl
