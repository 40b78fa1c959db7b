// A ring of commands between the thread that posts them and the thread that calls the driver.
#include "primitiv/devices/gpu/submitter.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

namespace primitiv::devices::gpu {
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
  if (thread_.joinable()) {
    post(nullptr);
    thread_.join();
  }
  const std::lock_guard lock(registry().mutex);
  registry().submitters.erase(this);
}

void Submitter::await_everyone() {
  const std::lock_guard lock(registry().mutex);
  for (Submitter *submitter : registry().submitters) submitter->await_all();
}

void Submitter::Progress::advance() {
  if (++value_ < alarm_) return;
  const std::lock_guard lock(mutex_);
  alarm_ = NEVER;
  reached_.notify_all();
}

void Submitter::Progress::await(std::uint64_t target) {
  if (value_ >= target) return;
  for (const auto end = std::chrono::steady_clock::now() + SPIN; std::chrono::steady_clock::now() < end;) {
    if (value_ >= target) return;
#ifdef __x86_64__
    // The two threads may share a core.
    for (int i = 0; i < 8; ++i) __builtin_ia32_pause();
#endif
  }
  std::unique_lock lock(mutex_);
  reached_.wait(lock, [&] {
    alarm_ = std::min(alarm_.load(), target);
    return value_ >= target;
  });
}

std::uint64_t Submitter::post(std::function<void()> command) {
  if (!thread_.joinable()) {
    command();
    return 0;
  }
  const std::uint64_t before = posted_.value();
  if (before - done_.value() == commands_.size()) await(before - commands_.size() / 2);
  commands_[before % commands_.size()] = std::move(command);
  posted_.advance();
  return before + 1;
}

void Submitter::check_health() const {
  if (failed_ != 0) std::rethrow_exception(failure_);
}

void Submitter::serve() {
  for (bool more = true; more; done_.advance()) {
    posted_.await(done_.value() + 1);
    const std::function<void()> command = std::exchange(commands_[done_.value() % commands_.size()], nullptr);
    more = command != nullptr;
    try {
      if (more && failed_ == 0) command();
    } catch (...) {
      failure_ = std::current_exception();
      failed_ = done_.value() + 1;
    }
  }
}

}  // namespace primitiv::devices::gpu
