// Finding the images of a folder that has a subfolder for each class.
#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "primitiv/data/codecs.h"
#include "primitiv/data/image.h"
#include "primitiv/data/lower_case.h"
#include "primitiv/io/input_file.h"

namespace primitiv::data {
namespace {

namespace fs = std::filesystem;

/// macOS, Synology's servers and Windows leave the last three, with thumbnails and the like in them.
bool is_hidden(const std::string &name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "$RECYCLE.BIN";
}

bool has_image_contents(const fs::path &path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;  // Opening a pipe would wait.
  std::array<char, 16> head = {};
  std::ifstream(path, std::ios::binary).read(head.data(), head.size());
  return format_of({head.data(), head.size()}) != nullptr;
}

/// Damaged files and formats that cannot be read are listed too, so that they are reported and not silently missed.
bool is_image(const fs::path &path) {
  static const std::set<std::string> EXTENSIONS = {
      ".apng", ".arw",  ".avif", ".bmp",  ".cr2", ".cr3", ".dcm",  ".dib", ".dng", ".exr",  ".gif",
      ".heic", ".heif", ".j2k",  ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl", ".nef",  ".pbm",
      ".pcx",  ".pgm",  ".png",  ".pnm",  ".ppm", ".qoi", ".svg",  ".tga", ".tif", ".tiff", ".webp"};
  return EXTENSIONS.contains(lower_case(path.extension().native())) || has_image_contents(path);
}

struct Entries {
  std::vector<std::string> folders, images;
};

Entries contents_of(const std::string &folder) {
  Entries contents;
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  PRIMITIV_REQUIRE(!error, "\"{}\": {}", folder, error.message());
  for (const fs::directory_entry &entry : entries) {
    if (is_hidden(entry.path().filename())) continue;
    if (entry.is_directory(error)) {
      contents.folders.push_back(entry.path());
    } else if (is_image(entry.path())) {
      contents.images.push_back(entry.path());
    }
  }
  std::ranges::sort(contents.folders);
  return contents;
}

/// Follows links, but to no folder twice and not back to the root, if there is one.
std::vector<std::string> images_below(const std::string &folder, const std::string &root) {
  std::vector<std::string> images, folders = {folder};
  std::set<fs::path> seen;
  if (!root.empty()) seen.insert(fs::canonical(root));
  for (std::size_t i = 0; i < folders.size(); ++i) {
    if (!seen.insert(fs::canonical(folders[i])).second) continue;
    const Entries contents = contents_of(folders[i]);
    images.insert(images.end(), contents.images.begin(), contents.images.end());
    folders.insert(folders.end(), contents.folders.begin(), contents.folders.end());
  }
  std::ranges::sort(images);
  return images;
}

/// Throws if most names differ only in words such as "train" and "val", as do seg_train and seg_test. Among other
/// names, "train" may well be a class.
void refuse_splits(const std::vector<std::string> &names) {
  constexpr std::string_view WORDS[] = {"training", "trainval",   "train",  "validation", "validate",
                                        "valid",    "evaluation", "eval",   "val",        "testing",
                                        "test",     "dev",        "holdout"};
  std::map<std::string, std::map<std::string_view, std::string>> splits;  // By the other letters, then by the word.
  for (const std::string &name : names) {
    std::string letters = lower_case(name);
    std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
    const auto *word = std::ranges::find_if(WORDS, [&](auto each) { return letters.find(each) != std::string::npos; });
    if (word != std::end(WORDS)) splits[letters.erase(letters.find(*word), word->size())].emplace(*word, name);
  }
  for (const auto &[other_letters, alike] : splits) {
    const bool are_splits =
        alike.size() > 1 ? 2 * alike.size() >= names.size() : names.size() == 1 && other_letters.empty();
    PRIMITIV_REQUIRE(!are_splits,
                     "its subfolders, such as \"{}\", are the splits of a data set and not classes; list each split by "
                     "itself, or name the classes in the second argument of list_images",
                     alike.begin()->second);
  }
}

ImageFiles images_of_classes(const std::string &folder, const std::vector<std::string> &classes) {
  ImageFiles files;
  for (const std::string &name : classes) {
    const std::string subfolder = fs::path(folder) / name;
    const std::vector<std::string> images = images_below(subfolder, folder);
    PRIMITIV_REQUIRE(!images.empty(), "each subfolder is a class and needs an image, but \"{}\" has none", subfolder);
    files.paths.insert(files.paths.end(), images.begin(), images.end());
    files.labels.resize(files.paths.size(), files.classes.size());
    files.classes.push_back(name);
  }
  return files;
}

}  // namespace

ImageFiles list_images(const std::string &folder) {
  return io::naming_file("list the images of", folder, [&] {
    const Entries contents = contents_of(folder);
    std::vector<std::string> classes(contents.folders.size());
    std::ranges::transform(contents.folders, classes.begin(), [](const fs::path &path) { return path.filename(); });
    PRIMITIV_REQUIRE(!classes.empty(), "it needs a subfolder for each class, and has none");
    refuse_splits(classes);
    for (const std::string &image : contents.images) {
      PRIMITIV_REQUIRE(
          !has_image_contents(image),
          "an image needs a class, but \"{}\" is in no subfolder; move it, or name the classes in the second "
          "argument of list_images",
          image);
    }
    return images_of_classes(folder, classes);
  });
}

ImageFiles list_images(const std::string &folder, const std::vector<std::string> &classes) {
  return io::naming_file("list the images of", folder, [&] {
    PRIMITIV_REQUIRE(!classes.empty(), "there must be a class, got none");
    std::set<std::string> seen;
    for (const std::string &name : classes) {
      PRIMITIV_REQUIRE(seen.insert(name).second, "the classes must differ, got \"{}\" twice", name);
      PRIMITIV_REQUIRE(fs::is_directory(fs::path(folder) / name), "it has no subfolder \"{}\"", name);
    }
    return images_of_classes(folder, classes);
  });
}

std::vector<std::string> find_images(const std::string &folder) {
  return io::naming_file("list the images of", folder, [&] { return images_below(folder, {}); });
}

}  // namespace primitiv::data
