#include "primitiv/devices/gpu/memory.h"

namespace primitiv::devices::gpu {

void add_buffers(Arguments &list, const LoopSource &loop, std::span<const plan::Region> slots) {
  // Each buffer costs NVIDIA's OpenCL half a microsecond, even a repeated one. Null costs nothing.
  void *previous = NO_BUFFER;
  for (const u32 slot : loop.buffers) {
    void *buffer = Memory::of(slots[slot]).buffer();
    list.add(buffer != previous ? buffer : NO_BUFFER);
    previous = buffer;
  }
}

void add_words(Arguments &list, const LoopSource &loop, std::span<const plan::Region> slots,
               std::span<const u32> arguments) {
  std::byte *next = list.append(loop.words.size() * sizeof(u32));
  for (const Word &word : loop.words) {
    const u32 value = word.resolve(slots, arguments);
    std::memcpy(next, &value, sizeof value);
    next += sizeof value;
  }
}

}  // namespace primitiv::devices::gpu
