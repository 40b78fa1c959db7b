#include "primitiv/train/scalar_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <chrono>
#include <filesystem>

#include "primitiv/base/log.h"
#include "primitiv/base/printable.h"
#include "primitiv/io/event_file.h"
#include "primitiv/io/input_file.h"
#include "primitiv/io/output_file.h"
#include "primitiv/io/scalar_table.h"

namespace primitiv::nn {

namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

File open_to_append(const fs::path &path) {
  File file(std::fopen(path.c_str(), "abe"), std::fclose);
  PRIMITIV_REQUIRE(file, "{}", io::system_cause());
  return file;
}

bool append(const File &file, std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() && std::fflush(file.get()) == 0;
}

/// Keeps two runs out of one folder. It ends with the process, and a file system without locks goes unguarded.
class FolderLock {
 public:
  explicit FolderLock(const fs::path &folder) : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    close(descriptor_);
    PRIMITIV_FAIL("another log has it open");
  }
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  int descriptor_;
};

/// Leaves the table with its header and the rows of the steps that are done.
void prepare_table(const fs::path &path, std::uint64_t steps_done) {
  std::string kept = std::string(io::SCALARS_HEADER) + '\n';
  bool has_rows = false;
  if (fs::exists(path)) {
    io::naming_file("read", path, [&] {
      io::read_scalars(path, [&](const io::Scalar &scalar) {
        has_rows = true;
        if (steps_done > 0 && scalar.step <= steps_done) kept += io::row_of(scalar);
      });
    });
  }
  for (unsigned number = 1; has_rows && steps_done == 0; ++number) {
    const fs::path earlier = path.parent_path() / fmt::format("scalars-{}.csv", number);
    if (fs::exists(fs::symlink_status(earlier))) continue;
    fs::rename(path, earlier);
    break;
  }
  io::write_atomically(path, {{reinterpret_cast<const std::uint8_t *>(kept.data()), kept.size()}});
}

/// A spreadsheet would run a cell that begins with a sign as a formula.
bool is_valid_name(const std::string &name) {
  if (name.empty() || name.find_first_of("\n\t") != name.npos || detail::printable(name) != name) return false;
  const unsigned char first = name[0];
  return first >= 0x80 || first == '_' || std::isalnum(first) != 0;
}

}  // namespace

struct ScalarLog::State {
  State(const fs::path &path, std::uint64_t steps_done) : folder(path), lock(path) {
    prepare_table(path / io::SCALARS_FILE, steps_done);
    table = open_to_append(path / io::SCALARS_FILE);
    // TensorBoard reads the files in the order of their names.
    events = open_to_append(path / fmt::format("events.out.tfevents.{:.6f}.primitiv", now()));
    PRIMITIV_REQUIRE(append(events, io::opening_events(now(), steps_done > 0 ? steps_done + 1 : 0)), "{}",
                     io::system_cause());
  }

  std::string folder;
  FolderLock lock;
  File table = {nullptr, std::fclose}, events = {nullptr, std::fclose};
};

ScalarLog::ScalarLog(const std::string &folder, std::uint64_t steps_done) {
  if (folder.empty()) return;
  io::naming_file("log to", folder, [&] {
    std::error_code failure;
    fs::create_directories(folder, failure);
    PRIMITIV_REQUIRE(!failure, "{}", failure.message());
    state_ = std::make_unique<State>(folder, steps_done);
  });
}

ScalarLog::~ScalarLog() = default;

void ScalarLog::add(const std::string &name, std::uint64_t step, double value) {
  PRIMITIV_REQUIRE(is_valid_name(name),
                   "ScalarLog::add: a name must be printable and begin with a letter, a digit or '_', got \"{}\"",
                   name);
  if (!state_) return;
  const double time = now();
  if (append(state_->table, io::row_of({step, name, value, time})) &&
      append(state_->events, io::scalar_event(time, step, name, static_cast<float>(value))))
    return;
  PRIMITIV_LOG(WARN, "the log in \"{}\" ends at step {}: {}", state_->folder, step, io::system_cause());
  state_.reset();
}

}  // namespace primitiv::nn
