// Builds a CUDA graph for each repeated sequence of kernels, and updates its nodes before each replay.
#include "primitiv/devices/cuda/replay.h"

#include <algorithm>

namespace primitiv::devices::cuda {
namespace {

// A node takes a few kilobytes on the device.
constexpr std::size_t MIN_LAUNCHES = 2, MAX_LAUNCHES = 1 << 15, MAX_REPLAYS = 512;
// A programmatic dependent launch: the next kernel may start as this one's groups end, and waits for their writes
// itself.
constexpr Edge OVERLAPPING{.from_port = 1, .to_port = 0, .type = 1, .reserved = {}};

class Parameters : public NodeParameters {
 public:
  explicit Parameters(const gpu::Launch &launch)
      : NodeParameters{launch.kernel->handle.get(),
                       {static_cast<unsigned>(launch.groups), 1, 1},
                       {launch.group_size, 1, 1},
                       launch.kernel->dynamic_bytes,
                       nullptr,
                       nullptr} {
    values_.reserve(32);
    launch.arguments.for_each([&](const void *value, std::size_t) { values_.push_back(const_cast<void *>(value)); });
    arguments = values_.data();
  }

 private:
  std::vector<void *> values_;
};

}  // namespace

void launch_alone(const gpu::Launch &launch, void *stream) {
  const Parameters p(launch);
  check(api().cuLaunchKernel(p.function, p.groups[0], 1, 1, p.items[0], 1, 1, p.shared_bytes, stream, p.arguments,
                             nullptr),
        "launching a kernel");
}

void Replayer::launch(std::span<const gpu::Launch> launches, void *stream) {
  const auto one_by_one = [&] {
    for (const gpu::Launch &launch : launches) launch_alone(launch, stream);
  };
  if (launches.size() < MIN_LAUNCHES || launches.size() > MAX_LAUNCHES) return one_by_one();
  Kernels kernels(launches.size());
  std::ranges::transform(launches, kernels.begin(), &gpu::Launch::kernel);
  const auto found = replays_.find(kernels);
  if (found == replays_.end()) {
    make_room(launches.size());
    replays_[std::move(kernels)].last_use = ++uses_;
    return one_by_one();
  }

  Replay &replay = found->second;
  replay.last_use = ++uses_;
  if (replay.executable == nullptr && !build(replay, launches)) return one_by_one();
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (replay.launches[i] == launches[i]) continue;
    const Parameters parameters(launches[i]);
    check(api().cuGraphExecKernelNodeSetParams(replay.executable.get(), replay.nodes[i], &parameters),
          "updating a graph");
    replay.launches[i] = launches[i];
  }
  check(api().cuGraphLaunch(replay.executable.get(), stream), "launching a graph");
}

// False if memory is short.
bool Replayer::build(Replay &replay, std::span<const gpu::Launch> launches) const {
  const Api &cu = api();
  void *graph = nullptr, *executable = nullptr;
  check(cu.cuGraphCreate(&graph, 0), "creating a graph");
  replay.graph = own(context_, graph, cu.cuGraphDestroy);
  replay.nodes.assign(launches.size(), nullptr);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const Parameters parameters(launches[i]);
    void **node = &replay.nodes[i];
    const bool waits = i > 0 && !overlaps_;
    check(cu.cuGraphAddKernelNode(node, graph, waits ? node - 1 : nullptr, waits ? 1 : 0, &parameters),
          "creating a graph");
    if (i > 0 && overlaps_)
      check(cu.cuGraphAddDependencies_v2(graph, node - 1, node, &OVERLAPPING, 1), "creating a graph");
  }
  const Status status = cu.cuGraphInstantiateWithFlags(&executable, graph, 0);
  if (status == OUT_OF_MEMORY) return false;
  check(status, "creating a graph");
  replay.launches.assign(launches.begin(), launches.end());
  replay.executable = own(context_, executable, cu.cuGraphExecDestroy);
  return true;
}

void Replayer::make_room(std::size_t launches) {
  kept_launches_ += launches;
  while (kept_launches_ > MAX_LAUNCHES || replays_.size() >= MAX_REPLAYS) {
    const auto oldest = std::ranges::min_element(replays_, {}, [](const auto &entry) { return entry.second.last_use; });
    kept_launches_ -= oldest->first.size();
    replays_.erase(oldest);
  }
}

}  // namespace primitiv::devices::cuda
