// Where the system allows, the temporary file has no name until it is complete, so that a kill leaves nothing behind.
#include "primitiv/io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>

#include "primitiv/io/input_file.h"

namespace primitiv::io {

namespace {

namespace fs = std::filesystem;

void check(bool succeeded) { PRIMITIV_REQUIRE(succeeded, "{}", system_cause()); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  operator int() const { return number_; }

 private:
  int number_;
};

void write_all(int file, const std::function<void(const Sink &)> &produce) {
  produce([file](std::span<const std::uint8_t> rest) {
    while (!rest.empty()) {
      const ssize_t written = write(file, rest.data(), rest.size());
      if (written < 0 && errno == EINTR) continue;
      check(written > 0);
      rest = rest.subspan(written);
    }
  });
}

/// A file in `folder` that can be given a name later, or -1.
int open_unnamed([[maybe_unused]] const fs::path &folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
  return -1;
}

}  // namespace

void write_atomically(const std::string &path, const std::vector<std::span<const std::uint8_t>> &pieces) {
  write_atomically(path, [&](const Sink &write) { std::ranges::for_each(pieces, write); });
}

void write_atomically(const std::string &path, const std::function<void(const Sink &)> &produce, Link link) {
  struct stat old {};
  const bool replaces_link = link == Link::REPLACE && lstat(path.c_str(), &old) == 0 && S_ISLNK(old.st_mode);
  const bool exists = !replaces_link && stat(path.c_str(), &old) == 0;
  if (!replaces_link) check(exists ? access(path.c_str(), W_OK) == 0 : errno == ENOENT && !path.empty());
  if (exists && !S_ISREG(old.st_mode)) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    check(file >= 0);
    return write_all(file, produce);
  }

  fs::path target = fs::absolute(path);
  while (!replaces_link && fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  const fs::path folder = target.parent_path();
  const fs::path temporary = folder / fmt::format(".primitiv-{}-{:08x}.tmp", getpid(), std::random_device()());

  const int unnamed = open_unnamed(folder);
  const Descriptor file(unnamed >= 0 ? unnamed
                                     : open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  check(file >= 0);
  try {
    // Some file systems have no permissions, and some cannot sync a folder: neither is a failure to write.
    if (exists) fchmod(file, old.st_mode & 0777);
    write_all(file, produce);
    check(fsync(file) == 0);
    if (unnamed >= 0) {
      const std::string source = fmt::format("/proc/self/fd/{}", unnamed);
      check(linkat(AT_FDCWD, source.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) == 0);
    }
    check(rename(temporary.c_str(), target.c_str()) == 0);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  fsync(Descriptor(open(folder.c_str(), O_RDONLY | O_CLOEXEC)));
}

}  // namespace primitiv::io
