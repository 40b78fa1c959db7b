// A short number that tells whether some data is the same as before.
#pragma once

#include <cstddef>
#include <cstdint>

// FNV-1a in 32 bits, which a run's history holds exactly.
class Checksum {
 public:
  void add(const void *data, std::size_t size) {
    const auto *bytes = static_cast<const unsigned char *>(data);
    for (std::size_t i = 0; i < size; ++i) hash_ = (hash_ ^ bytes[i]) * 16777619U;
  }
  std::uint32_t value() const { return hash_; }

 private:
  std::uint32_t hash_ = 2166136261U;
};
