// The method of every benchmark, the same as torch_peer.py's.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>

namespace bench {

/// The median time of `step` over five windows of about `seconds`, after a warm-up. `drain` ends each window.
/// With 0 seconds, it takes the mean of exactly two steps, so that the work does not depend on the clock.
inline double median_microseconds(const std::function<void()> &step, const std::function<void()> &drain,
                                  double seconds = 0.3) {
  const auto window = [&](int count) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) step();
    drain();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / count;
  };
  if (seconds == 0) return window(2);
  window(3);
  const int count = std::max(1, static_cast<int>(1e6 * seconds / window(3)));
  std::array<double, 5> times{};
  for (double &time : times) time = window(count);
  std::ranges::sort(times);
  return times[2];
}

}  // namespace bench
