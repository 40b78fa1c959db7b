// A signal only sets a flag. The save comes between two steps, once all ranks have agreed on it.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <mutex>

#include "primitiv/base/require.h"
#include "primitiv/train/run.h"

namespace primitiv::nn {

namespace {

using Clock = std::chrono::steady_clock;

/// While any of these lives, in any thread, the signals are noted instead of handled as before.
class SignalWatch {
 public:
  SignalWatch() {
    const std::lock_guard lock(mutex_);
    if (watchers_++ > 0) return;
    received_ = 0;
    struct sigaction note {};
    note.sa_handler = [](int signal) { received_ = signal; };
    note.sa_flags = SA_RESTART;
    sigaction(SIGINT, &note, &on_interrupt_);
    sigaction(SIGTERM, &note, &on_terminate_);
    // A launcher passes this one on without killing the job soon after.
    sigaction(SIGUSR1, nullptr, &on_user_);
    if (on_user_.sa_handler == SIG_DFL) sigaction(SIGUSR1, &note, nullptr);
  }
  SignalWatch(const SignalWatch &) = delete;
  SignalWatch &operator=(const SignalWatch &) = delete;
  ~SignalWatch() {
    const std::lock_guard lock(mutex_);
    if (--watchers_ > 0) return;
    sigaction(SIGINT, &on_interrupt_, nullptr);
    sigaction(SIGTERM, &on_terminate_, nullptr);
    if (on_user_.sa_handler == SIG_DFL) sigaction(SIGUSR1, &on_user_, nullptr);
  }

  static int received() { return received_; }

 private:
  static inline std::mutex mutex_;
  static inline int watchers_ = 0;
  static inline std::atomic<int> received_ = 0;
  static inline struct sigaction on_interrupt_, on_terminate_, on_user_;
};

}  // namespace

struct Autosave::State {
  State(Run &run, std::string path, double interval) : run(run), path(std::move(path)), interval(interval) {}

  Run &run;
  std::string path;
  std::chrono::duration<double> interval;
  Clock::time_point last_save = Clock::now();
  SignalWatch watch;
};

Autosave::Autosave(Run &run, const std::string &path, double interval_in_seconds) {
  if (path.empty()) return;
  PRIMITIV_REQUIRE(interval_in_seconds >= 0, "Autosave: the interval must not be negative, got {}",
                   interval_in_seconds);
  state_ = std::make_unique<State>(run, path, interval_in_seconds);
  // A file that cannot be examined counts as present, so that it is reported and not replaced.
  std::error_code unknown;
  const bool exists = std::filesystem::exists(path, unknown) || unknown;
  const std::vector<Team::Payload> all = run.team_.rendezvous(Team::Call::AUTOSAVE, {exists});
  PRIMITIV_REQUIRE(std::ranges::min(all) == std::ranges::max(all),
                   "Autosave: only some ranks see \"{}\"; it must be on a file system that all share", path);
  if (exists) {
    run.load(path);
  } else {
    run.save(path);
  }
}

Autosave::~Autosave() = default;

int Autosave::after_step(bool save_now) {
  if (!state_) return 0;
  const bool is_due = save_now || Clock::now() - state_->last_save >= state_->interval;
  const auto [signal, any_is_due] = std::ranges::max(state_->run.team_.rendezvous(
      Team::Call::AUTOSAVE, {static_cast<std::uint64_t>(SignalWatch::received()), is_due}));
  if (signal != 0 || any_is_due != 0) {
    state_->run.save(state_->path);
    state_->last_save = Clock::now();
  }
  return static_cast<int>(signal);
}

}  // namespace primitiv::nn
