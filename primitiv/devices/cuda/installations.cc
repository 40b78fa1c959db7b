// Lists the folders in which pip, conda and the CUDA toolkit install libraries.
#include "primitiv/devices/cuda/installations.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace primitiv::devices::cuda {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

void append(Paths &paths, const Paths &more) { paths.insert(paths.end(), more.begin(), more.end()); }

/// The folders that a variable lists. Relative ones are left out, so that the working folder supplies no code.
Paths folders_in(const char *variable) {
  const char *value = std::getenv(variable);
  std::istringstream list(value != nullptr ? value : "");
  Paths folders;
  for (std::string entry; std::getline(list, entry, ':');) {
    if (entry.starts_with('/')) folders.emplace_back(entry);
  }
  return folders;
}

/// The entries of a folder whose names start so, in reverse order of their names. None if it cannot be read.
Paths entries_of(const fs::path &folder, std::string_view start) {
  Paths entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(start)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries, std::greater());
  return entries;
}

/// The folders that hold a `lib`, of Python's environments and of toolkits.
Paths prefixes() {
  Paths found;
  for (const char *variable : {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "PYTHONUSERBASE"})
    append(found, folders_in(variable));
  for (const fs::path &home : folders_in("HOME")) found.push_back(home / ".local");
  for (const fs::path &folder : folders_in("PATH")) {
    std::error_code absent;
    if (fs::exists(folder / "python3", absent) || fs::exists(folder / "nvcc", absent)) found.push_back(folder / "..");
  }
  append(found, {"/usr/local", "/usr", "/usr/local/cuda", "/opt/cuda"});
  append(found, entries_of("/usr/local", "cuda-"));
  return found;
}

/// Wheels have nvidia/cuda_nvrtc/lib up to CUDA 12, and nvidia/cu13/lib from then on.
void add_wheels(Paths &folders, const fs::path &packages) {
  for (const fs::path &wheel : entries_of(packages / "nvidia", "cu")) folders.push_back(wheel / "lib");
}

}  // namespace

Paths find_installed(const std::string &name) {
  Paths folders;
  for (const fs::path &packages : folders_in("PYTHONPATH")) add_wheels(folders, packages);
  for (const fs::path &prefix : prefixes()) {
    for (const char *libraries : {"lib", "lib64"}) {
      folders.push_back(prefix / libraries);
      for (const fs::path &python : entries_of(prefix / libraries, "python3")) {
        for (const char *packages : {"site-packages", "dist-packages"}) add_wheels(folders, python / packages);
      }
    }
  }
  Paths files;
  for (const fs::path &folder : folders) {
    std::error_code absent;
    const fs::path file = fs::canonical(folder, absent) / name;
    if (!absent && fs::exists(file, absent) && std::ranges::find(files, file) == files.end()) files.push_back(file);
  }
  return files;
}

}  // namespace primitiv::devices::cuda
