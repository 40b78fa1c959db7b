// Results that are slow to make, kept between processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace primitiv::devices::gpu {

/// A folder with a file for each key. Any number of processes may share it. An entry that is damaged, or cannot be
/// read or written, counts as absent; nothing here throws for it.
class DiskCache {
 public:
  /// IGNORE is for a caller that can tell a valid value by itself. The key is compared in either case.
  enum class Checksum { VERIFY, IGNORE };

  /// Above about `capacity` bytes, the entries unused for longest go. An empty `folder` keeps nothing.
  DiskCache(std::filesystem::path folder, std::uintmax_t capacity) : folder_(std::move(folder)), capacity_(capacity) {}

  /// primitiv/`name` under XDG_CACHE_HOME or ~/.cache; empty if neither is known.
  static std::filesystem::path user_folder(std::string_view name);

  std::optional<std::string> load(std::string_view key, Checksum checksum = Checksum::VERIFY) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void evict() const;

  std::filesystem::path folder_;
  std::uintmax_t capacity_;
};

}  // namespace primitiv::devices::gpu
