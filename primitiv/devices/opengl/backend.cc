// Compiles the steps of a plan into compute shaders, and lists their dispatches for each run.
#include "primitiv/devices/opengl/backend.h"

#include <fmt/format.h>

#include <cstring>

#include "primitiv/base/rounding.h"

namespace primitiv::devices::opengl {
namespace {

/// The most that a driver may ask of a uniform block's start.
constexpr std::size_t BLOCK_ALIGNMENT = 256 / sizeof(u32);

void pad(std::vector<u32> &words, std::size_t multiple) { words.resize(round_up(words.size(), multiple)); }

class Executable : public plan::Executable {
 public:
  Executable(plan::Plan made, Queue &queue) : plan::Executable(std::move(made)), queue_(queue) {
    for (u32 i = 0; i < plan.steps.size(); ++i) {
      // This backend takes no other kinds of step than these two.
      const auto *product = plan.steps[i].as<plan::ProductStep>();
      for (Shader &shader : product != nullptr
                                ? product_shaders(*product, queue.hardware, static_cast<u32>(plan.slots.size()))
                                : std::vector{loop_shader(std::get<plan::Loop>(plan.steps[i].work), queue.hardware)}) {
        if (shader.workspace > 0) queue.workspace(workspace_ = std::max(workspace_, shader.workspace));
        std::shared_ptr<const GLuint> program = queue.program(shader);
        std::string().swap(shader.text);
        tasks_.push_back({std::move(shader), std::move(program), i});
      }
    }
  }

  u32 run(const plan::Bindings &bindings) override {
    std::vector<plan::Region> slots(bindings.slots.begin(), bindings.slots.end());
    if (workspace_ > 0) slots.push_back({&queue_.workspace(workspace_)});
    Submission run;
    run.words.resize(bindings.host_data.size());
    if (!run.words.empty()) std::memcpy(run.words.data(), bindings.host_data.data(), bindings.host_data.size_bytes());
    std::vector<u32> steps;
    for (const Task &task : tasks_) {
      add_dispatches(run, task, slots, bindings.arguments);
      steps.resize(run.dispatches.size(), task.step);
    }
    Queue::Times times;
    queue_.submit(std::move(run), slots, bindings.timings != nullptr ? &times : nullptr);
    for (std::size_t i = 1; i < times.size(); ++i)
      bindings.timings->push_back({steps[i - 1], 1, times[i - 1], times[i]});
    return static_cast<u32>(steps.size());
  }

 private:
  struct Task {
    Shader shader;
    std::shared_ptr<const GLuint> program;
    u32 step;
  };

  // See the uniform block in kernels/dialects/opengl.glsl.
  void add_dispatches(Submission &run, const Task &task, std::span<const plan::Region> slots,
                      std::span<const u32> arguments) const {
    const Shader &shader = task.shader;
    const auto first_buffer = static_cast<u32>(run.buffers.size());
    for (const u32 slot : shader.buffers) run.buffers.push_back(slot == 0 ? 0 : Memory::of(slots[slot]).name);
    for (u32 round = 0; round < shader.rounds; ++round) {
      for (u32 first = 0, groups = 0; first < shader.groups; first += groups) {
        groups = std::min({shader.groups - first, shader.most_groups, queue_.hardware.groups});
        pad(run.words, BLOCK_ALIGNMENT);
        const auto start = static_cast<u32>(run.words.size());
        run.words.insert(run.words.end(), {first, round, 0, 0});
        for (const gpu::ScalarArgument &scalar : shader.scalars) run.words.push_back(scalar.resolve(slots, arguments));
        pad(run.words, 4);
        const bool follows = first == 0 && (round > 0 || !plan.steps[task.step].joins_previous);
        run.dispatches.push_back({*task.program, groups, start, static_cast<u32>(run.words.size()) - start,
                                  first_buffer, static_cast<u32>(shader.buffers.size()),
                                  follows && !run.dispatches.empty(), first > 0});
      }
    }
  }

  Queue &queue_;
  std::vector<Task> tasks_;
  std::size_t workspace_ = 0;
};

class Backend : public plan::Backend {
 public:
  Backend(std::shared_ptr<Connection> connection, const Hardware &hardware) : queue_(std::move(connection), hardware) {
    queue_.release_idle = [this] { release_idle(); };
  }

  std::string description() const override {
    return fmt::format("OpenGL{}: {}", queue_.context().es ? " ES" : "", queue_.context().renderer);
  }
  std::unique_ptr<plan::Buffer> allocate(std::size_t floats) override { return queue_.allocate(floats); }
  void upload(plan::Region to, std::span<const float> data) override { queue_.upload(to, data); }
  void download(plan::Region from, std::span<float> data) override { queue_.download(from, data); }
  std::unique_ptr<plan::Executable> prepare(plan::Program program) override {
    return std::make_unique<Executable>(plan::make_plan(std::move(program), queue_.hardware.limits()), queue_);
  }
  void wait() override { queue_.finish(); }
  std::uint64_t compilations() const override { return queue_.compilations(); }

 private:
  Queue queue_;
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(std::shared_ptr<Connection> connection, const Hardware &hardware) {
  return std::make_unique<Backend>(std::move(connection), hardware);
}

}  // namespace primitiv::devices::opengl
