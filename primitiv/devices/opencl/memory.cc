#include "primitiv/devices/opencl/memory.h"

#include <cstring>

namespace primitiv::devices::opencl {
namespace {

std::size_t cells_for(std::size_t bytes) { return (bytes + sizeof(std::uint64_t) - 1) / sizeof(std::uint64_t); }

}  // namespace

std::byte *Arguments::append(std::size_t size) {
  cells_.push_back(size);
  cells_.resize(cells_.size() + cells_for(size));
  return reinterpret_cast<std::byte *>(&cells_[cells_.size() - cells_for(size)]);
}

void Arguments::add(const void *bytes, std::size_t size) { std::memcpy(append(size), bytes, size); }

void Arguments::add(const Memory *memory) {
  cl_mem handle = memory != nullptr ? memory->handle.get() : nullptr;
  add(&handle, sizeof(cl_mem));
}

void Arguments::add_buffers(const gpu::LoopSource &loop, std::span<const plan::Region> slots) {
  // Each buffer costs NVIDIA's driver half a microsecond, even a repeated one. Null costs nothing.
  const Memory *previous = nullptr;
  for (const u32 slot : loop.buffers) {
    const Memory *memory = &Memory::of(slots[slot]);
    add(memory != previous ? memory : nullptr);
    previous = memory;
  }
}

void Arguments::add_words(const gpu::LoopSource &loop, std::span<const plan::Region> slots,
                          std::span<const u32> arguments) {
  std::byte *next = append(loop.words.size() * sizeof(u32));
  for (const gpu::Word &word : loop.words) {
    const u32 value = word.resolve(slots, arguments);
    std::memcpy(next, &value, sizeof value);
    next += sizeof value;
  }
}

void Arguments::apply(cl_kernel kernel) const {
  cl_uint index = 0;
  for (std::size_t i = 0; i < cells_.size(); i += 1 + cells_for(cells_[i])) {
    check(clSetKernelArg(kernel, index++, cells_[i], &cells_[i + 1]), "setting a kernel's argument");
  }
}

}  // namespace primitiv::devices::opencl
