// Launches kernels. A sequence that comes again becomes a CUDA graph, which starts with one call and leaves less time
// between its kernels. Before each replay every launch is compared with its node, so that none is ever stale.
#pragma once

#include <map>

#include "primitiv/devices/cuda/context.h"

namespace primitiv::devices::cuda {

/// This and a Replayer need the context to be current.
void launch_alone(const gpu::Launch &launch, void *stream);

class Replayer {
 public:
  /// With `overlaps`, a kernel is started while the one before it ends; see FOLLOW_EARLIER_KERNELS in dialects/cuda.cu.
  Replayer(void *context, bool overlaps) : context_(context), overlaps_(overlaps) {}

  void launch(std::span<const gpu::Launch> launches, void *stream);

 private:
  using Kernels = std::vector<std::shared_ptr<gpu::Kernel>>;

  struct Replay {
    std::uint64_t last_use = 0;
    gpu::Handle graph, executable;  ///< Null until the sequence comes again.
    std::vector<void *> nodes;
    std::vector<gpu::Launch> launches;  ///< As the executable holds them.
  };

  bool build(Replay &replay, std::span<const gpu::Launch> launches) const;
  void make_room(std::size_t launches);

  void *context_;
  bool overlaps_;
  std::map<Kernels, Replay> replays_;
  std::size_t kept_launches_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace primitiv::devices::cuda
