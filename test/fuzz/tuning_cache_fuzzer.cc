// A folder of tuning results, in which files are swapped, damaged and evicted. A result is only ever compared with the
// names of settings, so it cannot do harm as long as it is its own problem's.
#include <filesystem>
#include <set>

#include "primitiv/devices/gpu/disk_cache.h"
#include "test/fuzz/harness.h"

namespace fs = std::filesystem;

void primitiv::fuzz::try_input(std::string_view input) {
  constexpr std::size_t CAPACITY = 400, PROBLEMS = 6, MAX_ACTIONS = 16;
  const std::string folder = scratch("tuning");
  fs::remove_all(folder);
  fs::create_directory(folder);
  const devices::gpu::DiskCache cache(folder, CAPACITY);
  const auto paths = [&] { return std::set<fs::path>(fs::directory_iterator(folder), {}); };
  const auto any_path = [&] {
    std::set<fs::path> all = paths();
    all.insert(folder + "/stray");
    return *std::next(all.begin(), static_cast<std::ptrdiff_t>(take_byte(input) % all.size()));
  };
  // Each key begins the next, so that an entry could be mistaken for another.
  const auto key = [](std::size_t problem) { return std::string(problem, '1'); };

  std::set<std::string, std::less<>> stored[PROBLEMS];
  for (std::size_t i = 0; i < MAX_ACTIONS && !input.empty(); ++i) {
    if (const std::size_t action = take_byte(input) % 5; action < 2) {
      const std::size_t problem = take_byte(input) % PROBLEMS;
      cache.store(key(problem), *stored[problem].emplace(take(input, take_byte(input))).first);
      std::uintmax_t total = 0;
      for (const fs::path &path : paths()) total += fs::is_regular_file(path) ? fs::file_size(path) : 0;
      expect(total <= CAPACITY, "the folder stays within its capacity");
    } else {
      const fs::path target = any_path(), other = any_path();
      std::string bytes = fs::is_regular_file(other) ? contents_of(other) : "";
      fs::remove(target);
      if (action == 2) bytes.replace(take_byte(input) * bytes.size() / 255, 1, take(input, 1));
      if (action == 3) fs::create_directory(target);
      if (action != 3) write_file(target, bytes);
    }
  }
  for (std::size_t problem = 0; problem < PROBLEMS; ++problem) {
    const auto loaded = cache.load(key(problem));
    expect(!loaded || stored[problem].contains(*loaded), "a result is one that was stored for its problem");
    const auto unverified = cache.load(key(problem), devices::gpu::DiskCache::Checksum::IGNORE);
    expect(!loaded || unverified == loaded, "a whole entry reads the same without its checksum");
  }
}
