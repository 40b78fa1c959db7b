// Prints how many images of a folder the loader decodes and augments in a second. peer_images.py does the same work.
#include <chrono>
#include <cstdio>

#include "primitiv/data.h"

using namespace primitiv;

int main(int argc, char **argv) {
  constexpr unsigned SIZE = 224, BATCH = 64, EPOCHS = 3;
  if (argc != 2) return std::fputs("usage: primitiv-bench-loader FOLDER\n", stderr), 2;
  const auto augment = [](const data::Image &image, data::Random &random) {
    const data::Image part = data::random_crop(image, SIZE, SIZE, random);
    return random.below(2) == 1 ? data::flip(part) : part;
  };
  const data::ImageFiles files = data::list_images(argv[1]);
  nn::Batches batches(files.paths.size(), BATCH, 1);
  data::ImageLoader loader(files, batches, {.transform = augment});
  for (unsigned i = 0; i < batches.per_epoch(); ++i) loader.next();
  const auto start = std::chrono::steady_clock::now();
  double count = 0;
  for (unsigned i = 0; i < EPOCHS * batches.per_epoch(); ++i) count += loader.next().labels.size();
  std::printf("%.1f images/s\n",
              count / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
