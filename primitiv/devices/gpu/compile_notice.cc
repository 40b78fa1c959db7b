// Prints the notice about compilation from a thread that watches the clock.
#include "primitiv/devices/gpu/compile_notice.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "primitiv/base/log.h"

namespace primitiv::devices::gpu {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds PATIENCE{2000};
std::atomic<milliseconds::rep> spent{0};
std::atomic<bool> said{false};

}  // namespace

CompileNotice::CompileNotice(const std::string &device) {
  if (said || isatty(STDERR_FILENO) == 0 || !logging::enabled(logging::Level::WARN)) return;
  watcher_ = std::async([device, end = end_.get_future()] {
    if (end.wait_for(PATIENCE - milliseconds(spent)) == std::future_status::ready || said.exchange(true)) return;
    std::fprintf(stderr, "primitiv: compiling kernels for %s; later runs will find them cached\n", device.c_str());
  });
}

CompileNotice::~CompileNotice() {
  end_.set_value();
  spent += std::chrono::duration_cast<milliseconds>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace primitiv::devices::gpu
