// Memory for the devices that compute on the host.
#pragma once

#include <cstring>

#include "primitiv/runtime/backend.h"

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

  /// Also returns null if the buffers of all host devices would exceed what the process can have, since a system that
  /// overcommits would grant them and kill the process later.
  std::unique_ptr<plan::Buffer> allocate(std::size_t floats) override;

  void upload(plan::Region to, std::span<const float> data) override {
    std::memcpy(pointer(to), data.data(), data.size_bytes());
  }

  void download(plan::Region from, std::span<float> data) override {
    std::memcpy(data.data(), pointer(from), data.size_bytes());
  }

 private:
  struct HostBuffer : plan::Buffer {
    ~HostBuffer() override;
    float *data = nullptr;
    std::size_t bytes = 0;
  };
};

}  // namespace primitiv::devices
