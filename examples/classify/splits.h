// Finding the folders of a data set of images that comes divided into splits.
#pragma once

#include <algorithm>
#include <cctype>
#include <map>
#include <stdexcept>

#include "../common/files.h"

// The subfolders by their names in lower case, without those that systems and editors leave behind.
inline std::map<std::string, Path> subfolders_of(const Path &folder) {
  std::map<std::string, Path> subfolders;
  std::error_code ignored;
  for (const auto &entry : std::filesystem::directory_iterator(folder, ignored)) {
    std::string name = entry.path().filename();
    for (char &c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const bool is_hidden = name.starts_with('.') || name == "__macosx" || name == "@eadir" || name == "$recycle.bin";
    if (!is_hidden && entry.is_directory(ignored)) subfolders[name] = entry.path();
  }
  return subfolders;
}

// The data to train on and that to test on, which may be none.
struct Splits {
  Path training, held_out;
};

inline bool has_classes(const Path &folder) { return !subfolders_of(folder).empty(); }

// The folders that are named like `name` with another split for its "train", as test_set is for training_set.
inline std::vector<Path> other_splits(const std::string &name, const std::map<std::string, Path> &subfolders) {
  const std::size_t start = name.find("train"), length = name.find("training") == start ? 8 : 5;
  std::vector<Path> paths;
  for (const char *word : {"val", "valid", "validation", "dev", "eval", "test", "testing"}) {
    const auto found = subfolders.find(std::string(name).replace(start, length, word));
    if (found != subfolders.end()) paths.push_back(found->second);
  }
  return paths;
}

// A data set may come divided, as in train/cats and val/cats. Otherwise its subfolders are the classes, and "train" may
// well be one of those.
inline Splits find_splits(const Path &folder) {
  const std::map<std::string, Path> subfolders = subfolders_of(folder);
  for (const auto &[name, training] : subfolders) {
    if (name.find("train") == std::string::npos) continue;
    const std::vector<Path> others = other_splits(name, subfolders);
    const bool has_only_splits = others.size() + 1 == subfolders.size();
    if (has_only_splits && !has_classes(training))
      throw std::runtime_error(training.string() + " is the training split, so it needs a subfolder for each class");
    if (!has_only_splits && (others.empty() || !has_classes(training))) continue;
    // The test images of a competition have no classes.
    const auto held_out = std::ranges::find_if(others, has_classes);
    return {training, held_out != others.end() ? *held_out : Path()};
  }
  return {folder, {}};
}
