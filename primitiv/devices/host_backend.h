// Memory for the devices that compute on the host.
#pragma once

#include <cstdlib>
#include <cstring>

#include "primitiv/plan/backend.h"

namespace primitiv::devices {

class HostBackend : public plan::Backend {
 public:
  static float *pointer(plan::Region region) { return static_cast<HostBuffer *>(region.buffer)->data + region.offset; }

  /// The start of each slot of a run. Steps never write to slot 0.
  static std::vector<float *> pointers(const plan::Bindings &bindings) {
    std::vector<float *> starts{const_cast<float *>(bindings.host_data.data())};
    for (const plan::Region &region : bindings.slots.subspan(1)) starts.push_back(pointer(region));
    return starts;
  }

  std::unique_ptr<plan::Buffer> allocate(std::size_t floats) override {
    constexpr std::size_t LINE = 64;
    auto buffer = std::make_unique<HostBuffer>();
    buffer->data = static_cast<float *>(std::aligned_alloc(LINE, (floats * sizeof(float) + LINE - 1) / LINE * LINE));
    if (buffer->data == nullptr) return nullptr;
    return buffer;
  }

  void upload(plan::Region to, std::span<const float> data) override {
    std::memcpy(pointer(to), data.data(), data.size_bytes());
  }

  void download(plan::Region from, std::span<float> data) override {
    std::memcpy(data.data(), pointer(from), data.size_bytes());
  }

 private:
  struct HostBuffer : plan::Buffer {
    ~HostBuffer() override { std::free(data); }
    float *data = nullptr;
  };
};

}  // namespace primitiv::devices
