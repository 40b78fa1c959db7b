// Letting a training run finish its step and save when it is told to end.
#pragma once

#include <atomic>
#include <csignal>
#include <map>

// While one lives, Ctrl-C, SIGTERM and the closing of the terminal ask for a stop instead of ending the process.
class StopRequest {
 public:
  StopRequest() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) handle(number, [](int received) { received_ = received; });
    if (previous_[SIGHUP] == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // As under nohup.
    // Ctrl-C also ends a `tee` that reads the output. That, or a limit on the size of files, must only fail a write.
    for (const int number : {SIGPIPE, SIGXFSZ}) handle(number, SIG_IGN);
  }
  StopRequest(const StopRequest &) = delete;
  StopRequest &operator=(const StopRequest &) = delete;
  ~StopRequest() {
    for (const auto &[number, handler] : previous_) std::signal(number, handler);
  }

  static bool has_come() { return received_ != 0; }
  // 128 plus the signal's number, as a shell reports it, or 0 if none has come.
  static int exit_status() { return has_come() ? 128 + received_ : 0; }

 private:
  using Handler = void (*)(int);

  void handle(int number, Handler handler) { previous_[number] = std::signal(number, handler); }

  static inline std::atomic<int> received_ = 0;
  std::map<int, Handler> previous_;
};
