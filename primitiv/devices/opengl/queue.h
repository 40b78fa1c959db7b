// The memory of an OpenGL device and the order of its work.
#pragma once

#include <unordered_map>

#include "primitiv/devices/opengl/shader.h"

namespace primitiv::devices::opengl {

/// A context, and how many of its runs are known to have ended.
struct Connection : Context {
  using Context::Context;
  std::atomic<std::uint64_t> finished_runs{0};
};

struct Memory : plan::Buffer {
  Memory(std::shared_ptr<Connection> of, GLuint buffer, std::size_t size)
      : connection(std::move(of)), name(buffer), floats(size) {}
  ~Memory() override;
  /// OpenGL would order an upload after the work, but might stall for it.
  bool is_busy() override { return last_run > connection->finished_runs; }
  static Memory &of(plan::Region region) { return static_cast<Memory &>(*region.buffer); }

  const std::shared_ptr<Connection> connection;
  const GLuint name;
  const std::size_t floats;
  std::uint64_t last_run = 0;
};

/// All that the context's thread needs for one run of a plan.
struct Submission {
  struct Dispatch {
    GLuint program;
    u32 groups;
    u32 first_word, words;  ///< Its uniform block.
    u32 first_buffer, buffers;
    bool follows;  ///< It must wait for the dispatches before it.
    bool resumes;  ///< It goes on with a long one, and is submitted apart from it.
  };

  std::vector<u32> words;       ///< The host data, then the uniform blocks.
  std::vector<GLuint> buffers;  ///< 0 stands for the one that holds `words`.
  std::vector<Dispatch> dispatches;
};

class Queue {
 public:
  using Times = std::vector<std::chrono::steady_clock::time_point>;

  Queue(std::shared_ptr<Connection> connection, const Hardware &limits);
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  ~Queue();

  /// Null if memory is short.
  std::unique_ptr<Memory> allocate(std::size_t floats);
  /// Room for a product's partial sums, which the next product may overwrite. Throws if memory is short.
  Memory &workspace(std::size_t floats);
  void upload(plan::Region to, std::span<const float> data);
  void download(plan::Region from, std::span<float> data);
  /// The shader's program, which lives at least as long as a copy of this pointer.
  std::shared_ptr<const GLuint> program(const Shader &shader);

  /// Queues a run that touches `slots`, once few enough are in flight. If `times` is set, it waits for each dispatch,
  /// and appends when the first began and when each ended.
  void submit(Submission run, std::span<const plan::Region> slots, Times *times);
  void finish();

  std::uint64_t compilations() const { return compilations_; }
  Context &context() const { return *connection_; }
  const Hardware hardware;
  std::function<void()> release_idle = [] {};

 private:
  static constexpr std::size_t FRAMES = 3;

  /// Of a run in flight. It belongs to the context's thread.
  struct Frame {
    GLuint words = 0;
    std::size_t bytes = 0;
    GLsync end = nullptr;
  };

  void execute(const Submission &run, std::uint64_t number, Times *times);

  std::shared_ptr<Connection> connection_;
  const Gl &gl_;
  std::unique_ptr<Memory> workspace_;
  GLuint download_ = 0;
  std::unordered_map<std::string, std::shared_ptr<const GLuint>> programs_;
  std::uint64_t compilations_ = 0, runs_ = 0, last_ticket_ = 0;
  bool has_new_program_ = false;
  std::array<Frame, FRAMES> frames_;
};

}  // namespace primitiv::devices::opengl
