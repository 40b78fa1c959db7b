// Notes when the process begins to exit, after which no driver may be called.
#include "primitiv/devices/gpu/driver.h"

#include <cstdlib>

#include "primitiv/devices/gpu/submitter.h"

namespace primitiv::devices::gpu {
namespace {

std::atomic<bool> exiting{false};

}  // namespace

void watch_for_exit() {
  // Registered after the driver's own handlers, so it runs before them.
  std::atexit([] {
    Submitter::await_everyone();
    exiting = true;
  });
}

bool is_exiting() { return exiting; }

}  // namespace primitiv::devices::gpu
