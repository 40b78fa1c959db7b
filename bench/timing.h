// The method of every benchmark, the same as torch_peer.py's.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace bench {

/// The median time of `step` over several windows of about `seconds`, after a warm-up. `drain` ends each window.
/// With 0 seconds, it takes the mean of exactly two steps, so that the work does not depend on the clock.
inline double median_microseconds(const std::function<void()> &step, const std::function<void()> &drain,
                                  double seconds = 0.3, int windows = 5, int warming_steps = 3) {
  const auto window = [&](int count) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) step();
    drain();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / count;
  };
  if (seconds == 0) return window(2);
  window(warming_steps);
  const int count = std::max(1, static_cast<int>(1e6 * seconds / window(warming_steps)));
  std::vector<double> times(windows);
  for (double &time : times) time = window(count);
  std::ranges::sort(times);
  return times[windows / 2];
}

}  // namespace bench
