// An entry is a line with its checksum and the length of its key, then the key, then the value.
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

constexpr std::size_t HEADER_BYTES = 34;

std::size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

// The checksum of release 0.5.0 leaves out the key's length. Its tuning results still serve.
std::string first_header(std::string_view body, std::size_t key_bytes) {
  return fmt::format("{:016x} {:016x}\n", hash_of(body), key_bytes);
}

std::string header(std::string_view body, std::size_t key_bytes) {
  return fmt::format("{:016x} {:016x}\n", hash_of(first_header(body, key_bytes)), key_bytes);
}

}  // namespace

fs::path DiskCache::user_folder(std::string_view name) {
  const char *cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && fs::path(cache).is_absolute()) return fs::path(cache) / "primitiv" / name;
  const char *home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? fs::path(home) / ".cache" / "primitiv" / name : fs::path();
}

fs::path DiskCache::path_of(std::string_view key) const { return folder_ / fmt::format("{:016x}", hash_of(key)); }

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (folder_.empty()) return {};
  const fs::path path = path_of(key);
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error || size < HEADER_BYTES + key.size() || size > capacity_) return {};
  std::string entry(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(entry.data(), static_cast<std::streamsize>(size))) return {};
  const std::string_view body = std::string_view(entry).substr(HEADER_BYTES);
  const bool is_whole =
      entry.starts_with(header(body, key.size())) || entry.starts_with(first_header(body, key.size()));
  if (!is_whole || !body.starts_with(key)) return {};
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return std::string(body.substr(key.size()));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  const std::string body = std::string(key).append(value);
  const fs::path path = path_of(key), draft = fmt::format("{}.{:08x}", path.string(), std::random_device()());
  std::error_code error;
  fs::create_directories(folder_, error);
  std::ofstream file(draft, std::ios::binary);
  file << header(body, key.size()) << body;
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
