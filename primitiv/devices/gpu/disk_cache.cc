// An entry is a file. Its first line holds a checksum of all that follows, and the length of the key. Then come the key
// and the value.
#include "primitiv/devices/gpu/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <tuple>
#include <vector>

#include "primitiv/base/log.h"

namespace primitiv::devices::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t CHECKSUM_BYTES = 16;

std::size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

std::string checksum_of(std::string_view contents) { return fmt::format("{:016x}", hash_of(contents)); }

/// What lies between an entry's checksum and its value.
std::string key_section(std::string_view key) { return fmt::format(" {:016x}\n{}", key.size(), key); }

}  // namespace

fs::path DiskCache::user_folder(std::string_view name) {
  const char *cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && fs::path(cache).is_absolute()) return fs::path(cache) / "primitiv" / name;
  const char *home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? fs::path(home) / ".cache" / "primitiv" / name : fs::path();
}

fs::path DiskCache::path_of(std::string_view key) const { return folder_ / fmt::format("{:016x}", hash_of(key)); }

std::optional<std::string> DiskCache::load(std::string_view key, Checksum checksum) const {
  if (folder_.empty()) return {};
  const fs::path path = path_of(key);
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error || size < CHECKSUM_BYTES || size > capacity_) return {};
  std::string entry(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(entry.data(), static_cast<std::streamsize>(size))) return {};
  const std::string_view body = std::string_view(entry).substr(CHECKSUM_BYTES);
  const std::string expected_start = key_section(key);
  if (!body.starts_with(expected_start)) return {};
  if (checksum == Checksum::VERIFY && !entry.starts_with(checksum_of(body))) return {};
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return std::string(body.substr(expected_start.size()));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  const std::string body = key_section(key).append(value);
  const fs::path path = path_of(key), draft = fmt::format("{}.{:08x}", path.string(), std::random_device()());
  std::error_code error;
  fs::create_directories(folder_, error);
  std::ofstream file(draft, std::ios::binary);
  file << checksum_of(body) << body;
  file.close();
  if (file) fs::rename(draft, path, error);
  if (!file || error) {
    PRIMITIV_LOG(INFO, "cannot write to the cache in {}", folder_.string());
    fs::remove(draft, error);
  }
  // Evicting lists the whole folder, so on average it is done once for each 32nd of the capacity that is stored.
  if (hash_of(body) % (capacity_ / 32 + 1) < body.size()) evict();
}

void DiskCache::evict() const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    const std::uintmax_t size = entry->file_size(error);
    if (error) continue;
    entries.emplace_back(entry->last_write_time(error), size, entry->path());
    total += size;
  }
  std::sort(entries.begin(), entries.end());
  for (const auto &[time, size, path] : entries) {
    if (total <= capacity_) break;
    fs::remove(path, error);
    total -= size;
  }
}

}  // namespace primitiv::devices::gpu
