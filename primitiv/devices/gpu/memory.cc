// Adds the buffers and scalar arguments of a generated loop to a launch.
#include "primitiv/devices/gpu/memory.h"

namespace primitiv::devices::gpu {

void add_buffers(Arguments &list, const LoopSource &loop, std::span<const plan::Region> slots) {
  // Each buffer argument costs NVIDIA's OpenCL half a microsecond, even a repeated one, but null costs nothing. So a
  // repeated buffer is passed as null, and the kernel's SHARE_BUFFERS fills it in.
  void *previous = NO_BUFFER;
  for (const u32 slot : loop.buffers) {
    void *buffer = Memory::of(slots[slot]).buffer();
    list.add(buffer != previous ? buffer : NO_BUFFER);
    previous = buffer;
  }
}

void add_scalars(Arguments &list, const LoopSource &loop, std::span<const plan::Region> slots,
                 std::span<const u32> arguments) {
  std::byte *next = list.append(loop.scalars.size() * sizeof(u32));
  for (const ScalarArgument &scalar : loop.scalars) {
    const u32 value = scalar.resolve(slots, arguments);
    std::memcpy(next, &value, sizeof value);
    next += sizeof value;
  }
}

}  // namespace primitiv::devices::gpu
