// Calls into the driver from a thread of its own. A launch takes the driver 4 to 9 microseconds, which for a small
// model is most of a step; meanwhile the user's thread records the next one.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace primitiv::devices::gpu {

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
  void await(std::uint64_t ticket) { done_.await(ticket); }
  void await_all() { await(ticket()); }
  std::uint64_t ticket() const { return posted_.value(); }
  /// Once a command has thrown in the thread, later ones are dropped and this throws, until `resume`.
  void check_health() const;
  /// The ticket of that command, or 0.
  std::uint64_t failed_ticket() const { return failed_; }
  void resume() {
    await_all();
    failed_ = 0;
  }

  /// Waits for every submitter of the process.
  static void await_everyone();

 private:
  /// A count that one thread raises and others wait for.
  class Progress {
   public:
    std::uint64_t value() const { return value_; }
    void advance();
    void await(std::uint64_t target);

   private:
    static constexpr std::uint64_t NEVER = ~std::uint64_t{0};

    alignas(64) std::atomic<std::uint64_t> value_{0};
    std::atomic<std::uint64_t> alarm_{NEVER};  ///< The least value that a sleeper waits for.
    std::mutex mutex_;
    std::condition_variable reached_;
  };

  void serve();

  std::array<std::function<void()>, 1024> commands_;  ///< An empty one ends the thread.
  Progress posted_, done_;
  std::atomic<std::uint64_t> failed_{0};
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace primitiv::devices::gpu
