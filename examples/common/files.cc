#include "files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <memory>
#include <random>
#include <stdexcept>

namespace {

namespace fs = std::filesystem;

// Where writing to the path would put a file. A link is followed even if its target does not exist yet.
Path destination_of(const Path &path) {
  constexpr int MOST_LINKS = 40;
  Path destination = fs::weakly_canonical(fs::absolute(path));
  for (int links = 0; links < MOST_LINKS && is_symlink(destination); ++links)
    destination = weakly_canonical(destination.parent_path() / read_symlink(destination));
  return destination;
}

// Writing to a device or a pipe, such as /dev/null, replaces nothing.
bool would_replace(const Path &output, const Path &other) {
  if (output.empty() || other.empty()) return false;
  std::error_code absent;
  if (exists(output)) return is_regular_file(output) && equivalent(output, other, absent);
  return !exists(other) && destination_of(output) == destination_of(other);
}

void write_and_sync(const Path &path, const char *mode, const std::string &bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE *)> file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0 ||
      (is_regular_file(path) && fsync(fileno(file.get())) != 0)) {
    throw std::system_error(errno, std::generic_category());
  }
}

}  // namespace

std::string read_file(const Path &path, std::size_t most_mebibytes) {
  std::ifstream file(path, std::ios::binary);
  if (!file || is_directory(path)) throw std::runtime_error("cannot read the file " + path.string());
  const std::size_t size = is_regular_file(path) ? file_size(path) : 0;
  std::string bytes, block(1 << 16, 0);
  while (std::max(size, bytes.size()) <= most_mebibytes << 20) {
    if (file.bad()) throw std::runtime_error("cannot read the file " + path.string() + " to its end");
    if (!file) return bytes;
    bytes.append(block, 0, file.read(block.data(), block.size()).gcount());
  }
  throw std::runtime_error(path.string() + " is larger than the limit of " + std::to_string(most_mebibytes) + " MiB");
}

void write_file(const Path &path, const std::string &bytes) {
  Path temporary;
  std::error_code ignored;
  try {
    if (exists(path) && !is_regular_file(path)) return write_and_sync(path, "wb", bytes);
    if (exists(path) && access(path.c_str(), W_OK) != 0) throw std::system_error(errno, std::generic_category());
    const Path destination = destination_of(path);
    temporary = unused_path_in(destination.parent_path());
    write_and_sync(temporary, "wbx", bytes);
    if (exists(destination)) permissions(temporary, status(destination).permissions(), ignored);
    rename(temporary, destination);
  } catch (const std::system_error &error) {
    remove(temporary, ignored);
    throw std::runtime_error("cannot write the file " + path.string() + ": " + error.code().message());
  }
}

FileOptions files_in(const FileOption &folder) {
  FileOptions files;
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder.path, ignored)) {
    if (entry.is_regular_file(ignored)) files.push_back({folder.option, entry.path()});
  }
  return files;
}

void require_separate_files(const FileOptions &inputs, const FileOptions &outputs) {
  FileOptions others = inputs;
  for (const FileOption &output : outputs) {
    for (const FileOption &other : others) {
      if (!would_replace(output.path, other.path)) continue;
      throw std::runtime_error(output.option + " " + output.path.string() + " would overwrite " + other.path.string() +
                               ", which belongs to " + other.option + "; name another file");
    }
    others.push_back(output);
  }
}

Path unused_path_in(const Path &folder) {
  return folder / ("primitiv-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()()));
}
