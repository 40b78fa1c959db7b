// Finding the images of a folder that has a subfolder for each class.
#include <algorithm>
#include <filesystem>
#include <set>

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

/// Formats that cannot be read are listed too, so that their files are reported and not silently missed.
bool is_image(const fs::path &path) {
  static const std::set<std::string> EXTENSIONS = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".avif", ".bmp",
                                                   ".gif", ".heic", ".pgm", ".ppm",  ".tif", ".tiff", ".webp"};
  return EXTENSIONS.contains(lower_case(path.extension().native()));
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

/// Follows links, but to no folder twice and not back to the root.
std::vector<std::string> images_below(const std::string &folder, const std::string &root) {
  std::vector<std::string> images, folders = {folder};
  std::set<fs::path> seen = {fs::canonical(root)};
  for (std::size_t i = 0; i < folders.size(); ++i) {
    if (!seen.insert(fs::canonical(folders[i])).second) continue;
    const Entries contents = contents_of(folders[i]);
    images.insert(images.end(), contents.images.begin(), contents.images.end());
    folders.insert(folders.end(), contents.folders.begin(), contents.folders.end());
  }
  std::ranges::sort(images);
  return images;
}

}  // namespace

ImageFiles list_images(const std::string &folder) {
  return io::naming_file("list the images of", folder, [&] {
    ImageFiles files;
    for (const std::string &subfolder : contents_of(folder).folders) {
      const std::vector<std::string> images = images_below(subfolder, folder);
      PRIMITIV_REQUIRE(!images.empty(), "each subfolder is a class and needs an image, but \"{}\" has none", subfolder);
      files.paths.insert(files.paths.end(), images.begin(), images.end());
      files.labels.resize(files.paths.size(), files.classes.size());
      files.classes.push_back(fs::path(subfolder).filename());
    }
    PRIMITIV_REQUIRE(!files.classes.empty(), "it needs a subfolder for each class, and has none");
    return files;
  });
}

}  // namespace primitiv::data
