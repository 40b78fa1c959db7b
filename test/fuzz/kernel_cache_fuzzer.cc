// One entry of the kernel cache. A driver may crash on a damaged binary, so only a whole entry may be loaded.
#include <filesystem>

#include "primitiv/devices/gpu/disk_cache.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::string folder = scratch("kernels");
  std::filesystem::remove_all(folder);
  const devices::gpu::DiskCache cache(folder, 2048);
  const std::string_view source = take(input, take_byte(input)), binary = take(input, take_byte(input));
  cache.store(source, binary);
  const std::string path = std::filesystem::directory_iterator(folder)->path(), whole = contents_of(path);

  // The rest of the input replaces stretches of the file.
  std::string entry = whole;
  while (!input.empty()) {
    const std::size_t start = take_byte(input) * entry.size() / 255, removed = take_byte(input);
    entry.replace(start, removed, take(input, take_byte(input)));
  }
  write_file(path, entry);
  const auto loaded = cache.load(source);
  expect(entry != whole || loaded == binary, "a whole entry is loaded");
  // The fuzzer learns checksums from comparisons, and so can write another entry that is whole.
  if (loaded) cache.store(source, *loaded);
  expect(contents_of(path) == entry, "what is loaded comes from a file just as `store` writes it");
  cache.store(source, binary);
  expect(cache.load(source) == binary, "a damaged entry can be replaced");
}
