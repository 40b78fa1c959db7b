#include "output_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <stdexcept>

namespace {

namespace fs = std::filesystem;

bool is_real_folder(const Path &path) { return is_directory(symlink_status(path)); }

// An absolute path that ends in the folder's own name, and has no link before that.
Path resolve_parent(Path path) {
  path = absolute(path);
  while (path.has_relative_path() && (path.filename().empty() || path.filename() == ".")) path = path.parent_path();
  if (path.filename() == ".." || !path.has_relative_path()) return canonical(path);
  return weakly_canonical(path.parent_path()) / path.filename();
}

bool is_mount_point(const Path &folder) {
  struct statx own {};
  struct statx parent {};
  statx(AT_FDCWD, folder.c_str(), 0, STATX_TYPE, &own);
  statx(AT_FDCWD, folder.parent_path().c_str(), 0, STATX_TYPE, &parent);
  return (own.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 || own.stx_dev_major != parent.stx_dev_major ||
         own.stx_dev_minor != parent.stx_dev_minor;
}

// Whether the way to `path` leads through the folder or link `place`. Paths in `seen` are known not to.
bool leads_through(const Path &path, const struct stat &place, std::set<std::string> &seen) {
  for (Path part = absolute(path); seen.insert(part.string()).second; part = part.parent_path()) {
    struct stat found {};
    if (lstat(part.c_str(), &found) != 0) continue;
    if (found.st_dev == place.st_dev && found.st_ino == place.st_ino) return true;
    if (S_ISLNK(found.st_mode) && leads_through(canonical(part.parent_path()) / read_symlink(part), place, seen))
      return true;
  }
  return false;
}

std::vector<Path> entries_of(const Path &folder) { return {fs::directory_iterator(folder), fs::directory_iterator()}; }

// Some file systems cannot sync a folder, which is no failure to write.
void sync_folder(const Path &folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

OutputFolder::OutputFolder(const Path &path, bool overwrites, const FileOptions &inputs, std::uintmax_t bytes)
    : name_(path), overwrites_(overwrites) {
  if (path.empty()) refuse("needs the name of a folder");
  path_ = resolve_parent(path);
  holds_run_ = !overwrites && !checkpoint().empty();
  if (is_symlink(path_) || exists(path_)) require_replaceable(inputs);
  is_fixed_ = is_real_folder(path_) &&
              (is_mount_point(path_) || equivalent(path_, ".") || access(path_.parent_path().c_str(), W_OK) != 0);
  const Path trial = make_staging_folder();
  std::error_code unknown;
  const fs::space_info disk = space(trial, unknown);
  remove(trial);
  // Some network file systems report no size at all.
  if (!unknown && disk.capacity > 0 && disk.available < bytes) {
    refuse("needs " + std::to_string(bytes) + " bytes, but its disk has only " + std::to_string(disk.available) +
           " free");
  }
}

void OutputFolder::write(const std::function<void(const Path &)> &fill) const {
  const Path staging = make_staging_folder();
  try {
    fill(staging);
  } catch (const std::exception &error) {
    std::error_code ignored;
    remove_all(staging, ignored);
    refuse(std::string("is unchanged: ") + error.what());
  }
  sync_folder(staging);
  try {
    if (holds_run_ && !checkpoint().empty()) return update_contents(staging);
    is_fixed_ ? replace_contents(staging) : replace_folder(staging);
  } catch (const std::system_error &error) {
    refuse("cannot be replaced: " + error.code().message() + "; the new model is in " + staging.string());
  }
  sync_folder(staging.parent_path());
}

Path OutputFolder::checkpoint() const {
  std::error_code absent;
  return is_real_folder(path_) && exists(path_ / CHECKPOINT_NAME, absent) ? path_ / CHECKPOINT_NAME : Path();
}

void OutputFolder::write_checkpoint(const std::function<void(const Path &)> &save) {
  if (overwrites_ && is_symlink(path_)) remove(path_);
  create_directories(path_);
  if (!overwrites_ && !holds_run_ && !(is_real_folder(path_) && fs::is_empty(path_))) refuse("is no longer empty");
  if (is_symlink(path_ / CHECKPOINT_NAME)) remove(path_ / CHECKPOINT_NAME);
  save(path_ / CHECKPOINT_NAME);
  holds_run_ = !overwrites_;
}

bool OutputFolder::contains(const Path &other) const {
  const Path folder = weakly_canonical(path_), whole = weakly_canonical(absolute(other));
  return std::mismatch(folder.begin(), folder.end(), whole.begin(), whole.end()).first == folder.end();
}

void OutputFolder::refuse(const std::string &cause) const { throw std::runtime_error("--save " + name_ + " " + cause); }

void OutputFolder::require_replaceable(const FileOptions &inputs) const {
  const bool is_link = is_symlink(path_);
  if (!is_link && !is_directory(path_)) refuse("is a file, and must be a folder");
  if (!is_link && access(path_.c_str(), W_OK) != 0) refuse("is a folder that may not be written");
  if (!is_link && fs::is_empty(path_)) return;

  struct stat place {};
  lstat(path_.c_str(), &place);
  std::set<std::string> seen;
  std::error_code absent;
  for (const auto &[option, input] : inputs) {
    if (input.empty() || !(leads_through(input, place, seen) || (is_link && equivalent(input, path_, absent))))
      continue;
    refuse("would overwrite " + input.string() + ", which belongs to " + option + "; name another folder");
  }
  if (holds_run_) return;
  const char *home = std::getenv("HOME");
  if (leads_through(fs::current_path(), place, seen) || (home && *home && leads_through(home, place, seen)))
    refuse("holds the working or the home folder, and is not empty; name another folder");
  if (overwrites_) return;
  refuse(is_link ? "is a symbolic link; name its target, or give --overwrite to replace the link"
                 : "is not empty; name a new folder, or give --overwrite to replace all that it holds");
}

Path OutputFolder::make_staging_folder() const {
  const Path staging = unused_path_in(is_fixed_ ? path_ : path_.parent_path());
  std::error_code error;
  if (!create_directories(staging, error)) refuse("cannot be written: " + error.message());
  return staging;
}

void OutputFolder::replace_folder(const Path &staging) const {
  std::error_code ignored;
  if (is_real_folder(path_)) permissions(staging, status(path_).permissions(), ignored);
  // A plain rename takes the place of an empty folder alone, so it spares what has appeared there during training.
  if (!overwrites_ || !exists(symlink_status(path_))) return rename(staging, path_);
  Path old = staging;
  if (renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
    // NFS, for one, cannot exchange two names at once.
    old = unused_path_in(path_.parent_path());
    rename(path_, old);
    rename(staging, path_);
  }
  remove_all(old, ignored);
}

void OutputFolder::replace_contents(const Path &staging) const {
  std::vector<Path> old_entries = entries_of(path_);
  std::erase(old_entries, staging);
  if (!overwrites_ && !old_entries.empty()) throw std::system_error(make_error_code(std::errc::directory_not_empty));
  const Path old = unused_path_in(path_);
  create_directory(old);
  for (const Path &entry : old_entries) rename(entry, old / entry.filename());
  for (const Path &entry : entries_of(staging)) rename(entry, path_ / entry.filename());
  std::error_code ignored;
  remove(staging, ignored);
  remove_all(old, ignored);
}

// The checkpoint is replaced or removed last, so that a run which is killed here can still be finished.
void OutputFolder::update_contents(const Path &staging) const {
  const std::vector<Path> entries = {fs::recursive_directory_iterator(staging), fs::recursive_directory_iterator()};
  for (const Path &entry : entries) {
    const Path target = path_ / entry.lexically_relative(staging);
    if (is_directory(entry)) {
      if (is_symlink(target)) remove(target);
      create_directory(target);
    } else if (entry.filename() != CHECKPOINT_NAME) {
      rename(entry, target);
    }
  }
  sync_folder(path_);
  if (exists(staging / CHECKPOINT_NAME)) {
    rename(staging / CHECKPOINT_NAME, path_ / CHECKPOINT_NAME);
  } else {
    remove(path_ / CHECKPOINT_NAME);
  }
  std::error_code ignored;
  remove_all(staging, ignored);
}
