#include "primitiv/devices/opencl/submitter.h"

#include <chrono>
#include <set>
#include <utility>

namespace primitiv::devices::opencl {
namespace {

// Waking a thread takes as long as several launches, so a wait spins at first.
constexpr std::chrono::microseconds SPIN{200};

struct Registry {
  std::mutex mutex;
  std::set<Submitter *> submitters;
};

// Never destroyed, since a global tensor may keep a submitter alive.
Registry &registry() {
  static auto &only = *new Registry;
  return only;
}

}  // namespace

Submitter::Submitter(bool threaded) {
  if (threaded) thread_ = std::thread([this] { serve(); });
  const std::lock_guard lock(registry().mutex);
  registry().submitters.insert(this);
}

Submitter::~Submitter() {
  stopping_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(registry().mutex);
  registry().submitters.erase(this);
}

void Submitter::await_everyone() {
  const std::lock_guard lock(registry().mutex);
  for (Submitter *submitter : registry().submitters) submitter->await_all();
}

template <typename Condition>
void Submitter::wait_until(const Condition &condition) {
  if (condition()) return;
  for (const auto end = std::chrono::steady_clock::now() + SPIN; std::chrono::steady_clock::now() < end;) {
    if (condition()) return;
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, condition);
  --sleepers_;
}

void Submitter::wake() {
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

std::uint64_t Submitter::post(std::function<void()> command) {
  if (!thread_.joinable()) {
    command();
    return 0;
  }
  if (posted_ - done_ == commands_.size()) await(posted_ - commands_.size() / 2);
  commands_[posted_ % commands_.size()] = std::move(command);
  const std::uint64_t ticket = ++posted_;
  wake();
  return ticket;
}

void Submitter::await(std::uint64_t ticket) {
  wait_until([&] { return done_ >= ticket; });
}

void Submitter::check_health() const {
  if (failed_) std::rethrow_exception(failure_);
}

void Submitter::serve() {
  while (true) {
    wait_until([&] { return done_ < posted_ || stopping_; });
    if (done_ == posted_) return;
    try {
      const std::function<void()> command = std::exchange(commands_[done_ % commands_.size()], nullptr);
      if (!failed_) command();
    } catch (...) {
      failure_ = std::current_exception();
      failed_ = true;
    }
    ++done_;
    wake();
  }
}

}  // namespace primitiv::devices::opencl
