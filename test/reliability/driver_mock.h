// Stands between the library and the OpenCL driver in this program, to show faults that a healthy driver never has.
#pragma once

#include <atomic>
#include <string>

namespace primitiv::test {

/// Its faults apply while it lives. Only one may live at a time.
struct DriverMock {
  DriverMock();
  DriverMock(const DriverMock &) = delete;
  DriverMock &operator=(const DriverMock &) = delete;
  ~DriverMock();

  /// How many of the next calls report a lack of memory: launches, and the first uses of new buffers.
  std::atomic<int> refused_launches{0}, refused_buffers{0};
  /// How many of the next waits for an event report that its work failed.
  std::atomic<int> failed_waits{0};
  /// How many of the next events say that their command was killed, though the wait for it succeeded.
  std::atomic<int> killed_commands{0};
  /// Launches wait while this is set, so that a test can queue work behind one.
  std::atomic<bool> stalls{false};
  /// Put before the source of each kernel.
  std::string injected_source;
  /// Lists a platform with no devices before the real ones.
  bool has_empty_platform = false;

  int programs = 0;  ///< Made from source.
  std::string last_build_options;
};

}  // namespace primitiv::test
