// Allocates OpenGL buffers, caches shader programs, and submits runs to the context's thread.
#include "primitiv/devices/opengl/queue.h"

#include <cstring>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"

namespace primitiv::devices::opengl {
namespace {

constexpr std::size_t KEPT_PROGRAMS = 1024;
/// A longer upload is waited for instead of copied, and a longer download comes in pieces.
constexpr std::size_t PIECE_FLOATS = 1 << 20;

GLsizeiptr bytes(std::size_t floats) { return static_cast<GLsizeiptr>(floats * sizeof(float)); }

}  // namespace

Memory::~Memory() {
  connection->post([&gl = connection->gl, name = name] { gl.DeleteBuffers(1, &name); });
}

Queue::Queue(std::shared_ptr<Connection> connection, const Hardware &limits)
    : hardware(limits), connection_(std::move(connection)), gl_(connection_->gl) {
  connection_->call("making buffers", [&] {
    for (Frame &frame : frames_) gl_.GenBuffers(1, &frame.words);
    gl_.GenBuffers(1, &download_);
    gl_.BindBuffer(GL_COPY_WRITE_BUFFER, download_);
    gl_.BufferData(GL_COPY_WRITE_BUFFER, bytes(PIECE_FLOATS), nullptr, GL_STREAM_READ);
  });
}

// The remaining objects go with the context.
Queue::~Queue() { connection_->await(last_ticket_); }

std::unique_ptr<Memory> Queue::allocate(std::size_t floats) {
  if (floats > hardware.buffer_bytes / sizeof(float)) return nullptr;
  GLuint name = 0;
  connection_->call("allocating", [&] {
    gl_.GenBuffers(1, &name);
    gl_.BindBuffer(GL_COPY_WRITE_BUFFER, name);
    gl_.BufferData(GL_COPY_WRITE_BUFFER, bytes(floats), nullptr, GL_DYNAMIC_DRAW);
    if (gl_.GetError() == GL_NO_ERROR) return;
    gl_.DeleteBuffers(1, &name);
    name = 0;
  });
  return name == 0 ? nullptr : std::make_unique<Memory>(connection_, name, floats);
}

Memory &Queue::workspace(std::size_t floats) {
  if (workspace_ != nullptr && workspace_->floats >= floats) return *workspace_;
  std::unique_ptr<Memory> larger = allocate(floats);
  if (larger == nullptr) {
    release_idle();
    larger = allocate(floats);
  }
  PRIMITIV_REQUIRE(larger != nullptr, "out of memory: {} cannot allocate {} bytes for a product", connection_->renderer,
                   bytes(floats));
  return *(workspace_ = std::move(larger));
}

void Queue::upload(plan::Region to, std::span<const float> data) {
  const auto write = [&gl = gl_, name = Memory::of(to).name, offset = to.offset](std::span<const float> floats) {
    gl.BindBuffer(GL_COPY_WRITE_BUFFER, name);
    gl.BufferSubData(GL_COPY_WRITE_BUFFER, bytes(offset), bytes(floats.size()), floats.data());
  };
  if (data.size() > PIECE_FLOATS) return connection_->call("an upload", [&] { write(data); });
  connection_->post([write, copy = std::vector(data.begin(), data.end())] { write(copy); });
}

// Through a buffer of its own, since drivers move one that is mapped for reading out of the GPU's memory.
void Queue::download(plan::Region from, std::span<float> data) {
  connection_->call("a download", [&] {
    gl_.BindBuffer(GL_COPY_READ_BUFFER, Memory::of(from).name);
    gl_.BindBuffer(GL_COPY_WRITE_BUFFER, download_);
    for (std::size_t done = 0; done < data.size(); done += PIECE_FLOATS) {
      const GLsizeiptr size = bytes(std::min(PIECE_FLOATS, data.size() - done));
      gl_.CopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, bytes(from.offset + done), 0, size);
      const void *mapped = gl_.MapBufferRange(GL_COPY_WRITE_BUFFER, 0, size, GL_MAP_READ_BIT);
      if (mapped != nullptr) std::memcpy(&data[done], mapped, size);
      PRIMITIV_REQUIRE(mapped != nullptr && gl_.UnmapBuffer(GL_COPY_WRITE_BUFFER),
                       "OpenGL: a download failed on {}: error {:#x}", connection_->renderer, gl_.GetError());
    }
  });
  connection_->finished_runs = std::max(connection_->finished_runs.load(), Memory::of(from).last_run);
}

std::shared_ptr<const GLuint> Queue::program(const Shader &shader) {
  const std::string key = fmt::format("{} {}\n{}", shader.group_size, shader.scalars.size(), shader.text);
  if (const auto found = programs_.find(key); found != programs_.end()) return found->second;
  PRIMITIV_REQUIRE(shader.buffers.size() <= hardware.storage_buffers,
                   "OpenGL: a shader needs {} buffers, of {} allowed", shader.buffers.size(), hardware.storage_buffers);
  const std::string source = prelude(shader, hardware, connection_->es) + shader.text;
  PRIMITIV_LOG(TRACE, "shader:\n{}", source);
  GLuint name = 0;
  connection_->call("building a shader", [&] {
    std::erase_if(programs_, [&, excess = programs_.size() >= KEPT_PROGRAMS](const auto &entry) {
      const bool goes = excess && entry.second.use_count() == 1;
      if (goes) gl_.DeleteProgram(*entry.second);
      return goes;
    });
    name = connection_->link({{GL_COMPUTE_SHADER, source}});
  });
  ++compilations_;
  has_new_program_ = true;
  return programs_[key] = std::make_shared<const GLuint>(name);
}

void Queue::submit(Submission run, std::span<const plan::Region> slots, Times *times) {
  ++runs_;
  for (const plan::Region &slot : slots) {
    if (slot.buffer != nullptr) Memory::of(slot).last_run = runs_;
  }
  // One run may be on its way to the driver while the next is posted.
  const std::uint64_t ticket =
      connection_->post([this, run = std::move(run), number = runs_, times] { execute(run, number, times); });
  connection_->await(std::exchange(last_ticket_, ticket));
  // A driver may compile a shader when it first runs, with a compiler that would not survive `exit`.
  if (std::exchange(has_new_program_, false) || times != nullptr) connection_->call("a run", [] {});
}

void Queue::execute(const Submission &run, std::uint64_t number, Times *times) {
  Frame &frame = frames_[number % FRAMES];
  if (frame.end != nullptr) {
    while (gl_.ClientWaitSync(frame.end, 0, 1'000'000'000) == GL_TIMEOUT_EXPIRED) continue;
    gl_.DeleteSync(frame.end);
    connection_->finished_runs = std::max(connection_->finished_runs.load(), number - FRAMES);
  }
  gl_.BindBuffer(GL_UNIFORM_BUFFER, frame.words);
  if (frame.bytes < run.words.size() * sizeof(u32)) {
    frame.bytes = std::bit_ceil(run.words.size() * sizeof(u32));
    gl_.BufferData(GL_UNIFORM_BUFFER, static_cast<GLsizeiptr>(frame.bytes), nullptr, GL_DYNAMIC_DRAW);
  }
  gl_.BufferSubData(GL_UNIFORM_BUFFER, 0, bytes(run.words.size()), run.words.data());

  const auto mark_time = [&] {
    if (times == nullptr) return;
    gl_.Finish();
    times->push_back(std::chrono::steady_clock::now());
  };
  mark_time();
  for (const Submission::Dispatch &dispatch : run.dispatches) {
    if (dispatch.resumes) gl_.Flush();
    if (dispatch.follows) gl_.MemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT);
    gl_.UseProgram(dispatch.program);
    gl_.BindBufferRange(GL_UNIFORM_BUFFER, 0, frame.words, bytes(dispatch.first_word), bytes(dispatch.words));
    for (u32 i = 0; i < dispatch.buffers; ++i) {
      const GLuint name = run.buffers[dispatch.first_buffer + i];
      gl_.BindBufferBase(GL_SHADER_STORAGE_BUFFER, i, name == 0 ? frame.words : name);
    }
    gl_.DispatchCompute(dispatch.groups, 1, 1);
    mark_time();
  }
  gl_.MemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT);
  frame.end = gl_.FenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
  gl_.Flush();
}

void Queue::finish() {
  connection_->call("waiting", [&] { gl_.Finish(); });
  connection_->finished_runs = runs_;
}

}  // namespace primitiv::devices::opengl
