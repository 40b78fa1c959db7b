// Tells the user why a first run is slow.
#pragma once

#include <chrono>
#include <future>
#include <string>

namespace primitiv::devices::gpu {

/// Lives while kernels are compiled. Once the process has spent two seconds compiling, it prints one line of
/// explanation, if standard error is a terminal.
class CompileNotice {
 public:
  explicit CompileNotice(const std::string &device);
  CompileNotice(const CompileNotice &) = delete;
  CompileNotice &operator=(const CompileNotice &) = delete;
  ~CompileNotice();

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::promise<void> end_;
  std::future<void> watcher_;
};

}  // namespace primitiv::devices::gpu
