// Errors that only a device can see, such as an id out of range. Kernels note them in a flag, and the host looks at the
// flag when it waits for the device anyway.
#pragma once

#include <map>
#include <string_view>
#include <thread>

#include "primitiv/runtime/tape.h"

namespace primitiv::plan {

/// A rule that a kernel checks. Both strings are never freed.
struct Check {
  std::string_view operation;
  std::string_view rule;  ///< A format string, which may name `{value}` and `{limit}`.
  u32 limit = 0;

  auto operator<=>(const Check &) const = default;
};

/// The outcome of the checks that one thread has recorded since it last read from the device.
struct ErrorFlag {
  /// Two scalars on the device. Both are null while there is nothing new to read.
  struct Status {
    ValuePtr first_failure;  ///< The number of the first check that failed, or 0.
    ValuePtr bad_value;      ///< A value that broke its rule.
  };

  /// Whether the flag may hold a failure that has not been reported to the thread.
  bool is_unreported_to(std::thread::id thread) const {
    if (message.empty()) return status.first_failure != nullptr;
    return std::ranges::count(informed_threads, thread) == 0;
  }

  Status status;
  std::map<Check, u32> numbers;  ///< The number of each check, from 1 on.
  std::string message;           ///< Set once the host has read a failure.
  std::vector<std::thread::id> informed_threads;
};

/// The flags that a thread reads at its next read or wait.
struct WatchedFlags {
  std::shared_ptr<ErrorFlag> own;
  /// The flags of other threads whose results this thread has used.
  std::vector<std::shared_ptr<ErrorFlag>> of_inputs;
};

}  // namespace primitiv::plan
