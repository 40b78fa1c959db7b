// Calls into the driver from a thread of its own. A launch takes the driver 4 to 9 microseconds, which for a small
// model is most of a step; meanwhile the user's thread records the next one.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace primitiv::devices::opencl {

/// Runs commands in the order of their posting. One thread at a time may post; any may wait.
class Submitter {
 public:
  /// Without a thread, `post` runs its command at once, and passes on what that throws.
  explicit Submitter(bool threaded);
  Submitter(const Submitter &) = delete;
  Submitter &operator=(const Submitter &) = delete;
  ~Submitter();

  /// Returns a ticket, which counts the commands so far.
  std::uint64_t post(std::function<void()> command);
  /// Waits until the commands up to a ticket have run.
  void await(std::uint64_t ticket);
  void await_all() { await(posted_); }
  /// Once a command has thrown in the thread, later ones are dropped and this throws for good: what they were to
  /// compute is unknown.
  void check_health() const;

  /// Waits for every submitter of the process.
  static void await_everyone();

 private:
  void serve();
  void wake();
  template <typename Condition>
  void wait_until(const Condition &condition);

  std::array<std::function<void()>, 1024> commands_;
  std::atomic<std::uint64_t> posted_{0}, done_{0};
  std::atomic<bool> stopping_{false}, failed_{false};
  std::exception_ptr failure_;
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace primitiv::devices::opencl
