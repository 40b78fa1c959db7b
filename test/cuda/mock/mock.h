// A libcuda.so.1 with two devices of compute capability 7.5 that run on the host. Its libnvrtc hands the source
// through, and the C++ compiler builds it. Work is done only when something waits for it, so a missing wait gives a
// wrong result.
#pragma once

#include <atomic>

namespace primitiv::test {

struct CudaMock {
  /// How many of the next calls report a lack of memory.
  std::atomic<int> refused_buffers{0}, refused_launches{0}, refused_graphs{0};
  /// How many of the next kernels fail after they were accepted.
  std::atomic<int> killed_kernels{0};
  /// How much dynamic shared memory `cuFuncSetAttribute` grants, and the most that a launch has asked for.
  std::atomic<unsigned> grantable_bytes{64 << 10}, largest_shared_bytes{0};
  std::atomic<int> lone_launches{0}, graphs{0}, replays{0}, updated_nodes{0};
};

CudaMock &cuda_mock();

}  // namespace primitiv::test
