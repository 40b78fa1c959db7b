// The entry point and the helpers that all fuzzers share.
#include "test/fuzz/harness.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "primitiv/io/checkpoint.h"

namespace primitiv::fuzz {

namespace fs = std::filesystem;

void expect(bool holds, const char *rule) {
  if (holds) return;
  std::fprintf(stderr, "broken rule: %s\n", rule);
  std::abort();
}

bool succeeds(const std::function<void()> &action) {
  try {
    action();
    return true;
  } catch (const Error &) {
    return false;
  }
}

std::string scratch(const std::string &name) {
  static const struct Folder {
    Folder() { fs::create_directory(path); }
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / ("primitiv-fuzz-" + std::to_string(getpid()));
  } folder;
  return folder.path / name;
}

std::string write_file(const std::string &path, std::string_view bytes) {
  expect((std::ofstream(path, std::ios::binary) << bytes << std::flush).good(), "the scratch folder takes files");
  return path;
}

std::string contents_of(const std::string &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::size_t take_byte(std::string_view &input) {
  return input.empty() ? 0 : static_cast<std::uint8_t>(take(input, 1)[0]);
}

std::string_view take(std::string_view &input, std::size_t count) {
  const std::string_view taken = input.substr(0, count);
  input.remove_prefix(taken.size());
  return taken;
}

void check_array(const io::Array &array) {
  std::size_t count = 1;
  for (const std::size_t size : array.shape) count *= size;
  expect(array.to_floats().size() == count, "an array has as many elements as its shape says");
  succeeds([&] { expect(array.to_ids().size() == count, "each element gives an id"); });
  if (array.shape.empty() || count == 0) return;
  const auto last_row = static_cast<std::uint32_t>(array.shape[0] - 1);
  expect(array.to_floats({last_row}).size() == count / array.shape[0], "the last row is whole");
}

void check_checkpoint(const std::string &path) {
  for (const char *part : {io::PARAMETER_PART, io::MODEL_PART, io::OPTIMIZER_PART, io::RUN_PART}) {
    io::Checkpoint checkpoint;
    if (!succeeds([&] { checkpoint = io::read_checkpoint(path, part); })) continue;
    const auto arrays = io::arrays_of(checkpoint);
    for (const auto &[key, array] : arrays) check_array(array);
    io::write_checkpoint(scratch("copy"), checkpoint);
    const io::Checkpoint copy = io::read_checkpoint(scratch("copy"), part);
    expect(copy.parts == checkpoint.parts && io::arrays_of(copy) == arrays, "a checkpoint survives being saved");
    expect(copy.parameters.size() == checkpoint.parameters.size(), "no two paths share a key");
    for (const auto &[names, parameter] : checkpoint.parameters) {
      expect(copy.parameters.contains(names), "a path survives being saved");
    }
    return;
  }
}

}  // namespace primitiv::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
  primitiv::fuzz::try_input({reinterpret_cast<const char *>(data), size});
  return 0;
}
