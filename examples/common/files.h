// Reading and writing whole files, and keeping a command's outputs away from its inputs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

using Path = std::filesystem::path;

// Throws if the file cannot be read or is larger than the limit.
std::string read_file(const Path &path, std::size_t most_mebibytes);

// Writes a new file and renames it into place, so that one already there stays whole if this throws.
void write_file(const Path &path, const std::string &bytes);

// A path with the option that names it. An empty path stands for an option that was not given.
struct FileOption {
  std::string option;
  Path path;
};
using FileOptions = std::vector<FileOption>;

// The files directly in a folder. One that cannot be listed has none.
FileOptions files_in(const FileOption &folder);

// Throws if an output is the same file as an input or another output, under any name or link.
void require_separate_files(const FileOptions &inputs, const FileOptions &outputs);

// A path in the folder that nothing has yet, for work in progress.
Path unused_path_in(const Path &folder);
