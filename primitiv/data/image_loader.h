// Batches of images, decoded and augmented on threads while the step before runs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "primitiv/data/transforms.h"
#include "primitiv/train/batches.h"

namespace primitiv::data {

/// Images of one size with their labels, ready for `functions::input_bytes`.
struct ImageBatch {
  Shape shape;                       ///< {width, height, channels}, with a sample for each image.
  std::vector<std::uint8_t> pixels;  ///< The pixels of each image in turn, as in Image.
  /// One for each image. Like the pixels, it is empty if every image was skipped.
  std::vector<std::uint32_t> labels;
};

/// How an ImageLoader reads and prepares its images.
struct LoaderOptions {
  /// Applied to each image, to resize or augment it. Several threads call it at once. Its random numbers depend only on
  /// the seed of the batches, the epoch and the sample.
  std::function<Image(const Image &image, Random &random)> transform = {};
  std::uint32_t threads = 0;  ///< How many threads decode; 0 means one for each core.
  bool skip_damaged = false;  ///< Leave a file that cannot be read out of its batch, instead of throwing.
  ImageOptions image = {};    ///< Passed to `read_image`.
};

/// Decodes batches of images on background threads, in the order of an `nn::Batches`, which must outlive it. It has no
/// other state, so an `nn::Run` that restores the batches continues the images exactly. The number of threads changes
/// no result.
class PRIMITIV_DATA_API ImageLoader {
 public:
  /// Throws unless there are as many paths, labels and samples in `batches`, and at most 1024 threads.
  ImageLoader(ImageFiles files, nn::Batches &batches, LoaderOptions options = {});
  ImageLoader(const ImageLoader &) = delete;
  ImageLoader &operator=(const ImageLoader &) = delete;
  ~ImageLoader();

  /// The images of `batches.next()`. Throws, naming the file and leaving the batches where they were, if one cannot be
  /// read or their sizes differ. What the transform throws arrives here likewise.
  ImageBatch next();
  /// The message for each file that has been skipped, by its path.
  const std::map<std::string, std::string> &skipped() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace primitiv::data
