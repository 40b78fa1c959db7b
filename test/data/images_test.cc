// Image files against Pillow's reading of them, folders, transforms and the loader.
#include <algorithm>
#include <filesystem>
#include <set>

#include "primitiv/data.h"
#include "primitiv/primitiv.h"
#include "test/io/files.h"

namespace primitiv::test {
namespace {

using data::Image;
using Names = std::vector<std::string>;

class Images : public InFolder {
 protected:
  static std::string sample(const std::string &name) { return fixture_path("data/" + name); }

  std::string put(const std::string &name, const std::string &bytes) const {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    return write_file(folder / name, bytes);
  }

  /// Each file's label is its index.
  static data::ImageFiles ten_files() {
    data::ImageFiles files;
    for (std::uint32_t i = 0; i < 10; ++i) {
      files.paths.push_back(sample(i % 2 == 0 ? "RGB.png" : "turned_6.jpg"));
      files.labels.push_back(i);
    }
    return files;
  }
};

/// `expected` is [channels, height, width].
void expect_pixels(const Image &image, const io::Array &expected, int tolerance) {
  ASSERT_EQ((std::vector<std::size_t>{image.channels, image.height, image.width}), expected.shape);
  int largest = 0;
  for (std::size_t i = 0; i < image.pixels.size(); ++i)
    largest = std::max(largest, std::abs(image.pixels[i] - expected.bytes[i]));
  EXPECT_LE(largest, tolerance);
}

Image augment(const Image &image, data::Random &random) { return data::random_crop(image, 4, 4, random); }

std::vector<std::uint8_t> next_pixels(data::ImageLoader &loader, int batches) {
  std::vector<std::uint8_t> pixels;
  for (int i = 0; i < batches; ++i) std::ranges::copy(loader.next().pixels, std::back_inserter(pixels));
  return pixels;
}

TEST_F(Images, EachKindOfFileGivesPillowsPixels) {
  const auto decoded = data::read_npz(sample("decoded.npz"));
  ASSERT_EQ(decoded.size(), 38);
  for (const auto &[name, rgba] : decoded) {
    SCOPED_TRACE(name);
    expect_pixels(data::read_image(sample(name), {.channels = 4}), rgba, name.ends_with(".png") ? 0 : 1);
  }
  EXPECT_EQ(data::read_image(sample("RGB.png"), {.channels = 1}), data::read_image(sample("L.png"), {.channels = 1}));
  EXPECT_EQ(data::read_image(sample("L.jpg")).shape(), Shape({13, 9, 3}));
}

TEST_F(Images, TransparentPartsShowABackground) {
  using Bytes = std::vector<std::uint8_t>;
  for (const auto &[name, rgb] : data::read_npz(sample("blended.npz")))
    expect_pixels(data::read_image(sample(name)), rgb, 0);
  EXPECT_EQ(data::read_image(sample("black_drawing.png"), {.channels = 1}).pixels, (Bytes{255, 191, 0}));
  EXPECT_EQ(data::read_image(sample("white_drawing.png"), {.channels = 1}).pixels, (Bytes{0, 64, 255}));
  EXPECT_EQ(data::read_image(sample("colour_key.png"), {.channels = 1}).pixels, (Bytes{255, 7, 255}));
  EXPECT_EQ(data::read_image(sample("black_drawing.png"), {.background = {{255, 0, 51}}}).pixels,
            (Bytes{255, 191, 0, 0, 0, 0, 51, 38, 0}));
}

TEST_F(Images, WhatFollowsAnImageDoesNotMatter) {
  for (const char *name : {"RGB.jpg", "progressive.JPG", "RGB.png", "lossy.webp"}) {
    for (const std::string &trailer : {std::string("video\xff\xda video"), contents_of(sample("turned_6.jpg"))})
      EXPECT_EQ(data::read_image(write_file(file, contents_of(sample(name)) + trailer)),
                data::read_image(sample(name)));
  }
}

TEST_F(Images, AJpegFileMayHaveHarmlessFlawsButMustHaveAllItsData) {
  const std::string end_marker = "\xff\xd9";
  for (const char *name : {"RGB.jpg", "progressive.JPG"}) {
    std::string flawed = contents_of(sample(name));
    flawed.insert(flawed.find("\xff\xdb"), "stray bytes");
    flawed.resize(flawed.size() - end_marker.size());
    for (const std::string &end : {end_marker, end_marker + "\xff\xda", std::string()})
      EXPECT_EQ(data::read_image(write_file(file, flawed + end)), data::read_image(sample(name)));
    // This also cuts the progressive file between its scans.
    for (std::size_t size = flawed.find("\xff\xda"); size + end_marker.size() < flawed.size(); ++size) {
      EXPECT_ERROR(data::read_image(write_file(file, flawed.substr(0, size))), "damaged");
      EXPECT_ERROR(data::read_image(write_file(file, flawed.substr(0, size) + end_marker)), "damaged");
    }
  }
}

TEST_F(Images, ADamagedOrHugeFileIsAnErrorThatNamesIt) {
  for (const char *name : {"RGB.png", "RGB.jpg", "progressive.JPG", "lossy.webp", "lossless.webp", "animated.webp"}) {
    const std::string whole = contents_of(sample(name));
    for (std::size_t size = 0; size + 20 < whole.size(); size += 7)
      EXPECT_ERROR(data::read_image(write_file(file, whole.substr(0, size))), file);
    EXPECT_ERROR(data::read_image(sample(name), {.max_pixels = 116}), "at most 116 pixels (max_pixels), got 13 x 9");
  }
  std::string huge = contents_of(sample("RGB.jpg"));
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\xf0\x01\xf0\x02");
  EXPECT_ERROR(data::read_image(write_file(file, huge)), "got 61442 x 61441");
  EXPECT_ERROR(data::read_image(write_file(file, "<html>")), "HTML");
  EXPECT_ERROR(data::read_image(write_file(file, "GIF89a")), "its format is GIF");
  EXPECT_ERROR(data::read_image(sample("RGB.png"), {.channels = 2}), "1, 3 or 4");
}

TEST_F(Images, AFolderHasASubfolderForEachClass) {
  EXPECT_ERROR(data::list_images(folder.path()), "a subfolder for each class");
  for (const char *name : {"dog/b.PNG", "dog/more/a.jpeg", "dog/._b.PNG", "dog/Thumbs.db", "café 1/a.JPG", "top.png",
                           ".git/a.png", "__MACOSX/dog/b.png", "dog/.ipynb_checkpoints/b.png"})
    put(name, "x");
  std::filesystem::create_directory_symlink("..", folder / "dog/more/loop");
  const data::ImageFiles files = data::list_images(folder.path() + "/");
  EXPECT_EQ(files.classes, (Names{"café 1", "dog"}));
  EXPECT_EQ(files.paths, (Names{folder / "café 1/a.JPG", folder / "dog/b.PNG", folder / "dog/more/a.jpeg"}));
  EXPECT_EQ(files.labels, (Ids{0, 1, 1}));
  put("empty/notes.txt", "x");
  EXPECT_ERROR(data::list_images(folder.path()), "empty\" has none");
  EXPECT_ERROR(data::list_images(folder / "absent"), "No such file");
}

TEST_F(Images, NoImageOfAFolderIsPassedOver) {
  const std::string png = contents_of(sample("RGB.png"));
  const Names paths = {put("a/0", png), put("a/1.jpg?w=2", contents_of(sample("RGB.jpg"))), put("a/2.jxl", "x"),
                       put("a/3.dat", "GIF89a"), put("b/4.img", contents_of(sample("lossy.webp")))};
  put("a/empty", "");
  put("a/labels.xml", "<a/>");
  EXPECT_EQ(data::list_images(folder.path()).paths, paths);

  const std::string cover = put("cover.png", png);
  EXPECT_EQ(data::find_images(folder.path()), (Names{paths[0], paths[1], paths[2], paths[3], paths[4], cover}));
  EXPECT_ERROR(data::list_images(folder.path()), "cover.png\" is in no subfolder");
  const data::ImageFiles files = data::list_images(folder.path(), {"b", "a"});
  EXPECT_EQ(files.paths, (Names{paths[4], paths[0], paths[1], paths[2], paths[3]}));
  EXPECT_EQ(files.labels, (Ids{0, 1, 1, 1, 1}));
  EXPECT_ERROR(data::list_images(folder.path(), {"a", "a"}), "\"a\" twice");
  EXPECT_ERROR(data::list_images(folder.path(), {"c"}), "no subfolder \"c\"");
}

TEST_F(Images, TheSplitsOfADataSetAreNoClasses) {
  const auto root_of = [&](const Names &subfolders) {
    const std::string root = ::testing::PrintToString(subfolders);
    for (const std::string &name : subfolders) put(root + "/" + name + "/cat/1.png", "x");
    return folder / root;
  };
  for (const Names &splits : std::vector<Names>{{"train", "val"},
                                                {"Test", "Training", "extra"},
                                                {"seg_test", "seg_train"},
                                                {"train2017", "val2017"},
                                                {"train"}}) {
    EXPECT_ERROR(data::list_images(root_of(splits)), "are the splits of a data set");
    EXPECT_EQ(data::list_images(root_of(splits), splits).classes, splits);
  }
  for (const Names &classes : std::vector<Names>{{"bus", "train"}, {"test_tube", "train_station"}, {"control", "test"}})
    EXPECT_EQ(data::list_images(root_of(classes)).classes, classes);
}

TEST_F(Images, ResizingIsPillowsUpToItsRoundingBetweenThePasses) {
  const Image image = data::read_image(sample("RGB.png"));
  for (const auto &[name, rgb] : data::read_npz(sample("resized.npz")))
    expect_pixels(data::resize(image, rgb.shape[2], rgb.shape[1]), rgb, 1);
  EXPECT_EQ(data::resize(image, 13, 9), image);
  EXPECT_ERROR(data::resize(image, 0, 1), "resize: the result");
  EXPECT_ERROR(data::resize({2, 2, 1, {1}}, 1, 1), "a byte for each");
}

TEST_F(Images, BicubicResizingIsPillowsAndClampsItsOvershoot) {
  const Image row = {6, 1, 1, {0, 0, 255, 255, 100, 40}};
  EXPECT_EQ(data::resize(row, 9, 1, data::Resampling::BICUBIC),
            (Image{9, 1, 1, {0, 0, 31, 224, 255, 237, 122, 59, 36}}));
  EXPECT_EQ(data::resize(row, 4, 1, data::Resampling::BICUBIC), (Image{4, 1, 1, {0, 176, 216, 53}}));
}

TEST_F(Images, CropFlipAndNormalize) {
  const Image image = {3, 2, 2, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}};
  EXPECT_EQ(data::crop(image, 1, 1, 2, 1), (Image{2, 1, 2, {5, 6, 11, 12}}));
  EXPECT_EQ(data::flip(image), (Image{3, 2, 2, {3, 2, 1, 6, 5, 4, 9, 8, 7, 12, 11, 10}}));
  EXPECT_EQ(data::center_crop(image, 1, 2), (Image{1, 2, 2, {2, 5, 8, 11}}));
  EXPECT_ERROR(data::crop(image, 2, 0, 2, 1), "within the image of 3 x 2");
  EXPECT_ERROR(data::center_crop(image, 1, 1, 2), "(0, 1]");
  const Tensor pixels = functions::input_bytes<Tensor>(Shape({1, 1, 2}, 2), {0, 51, 255, 102});
  EXPECT_TRUE(near(data::normalize(pixels, {0.5, 0.2}, {0.25, 2}), {-2, 0, 2, 0.1}));
  EXPECT_ERROR(data::normalize(pixels, {0}, {1}), "C means");
}

TEST_F(Images, RandomCropsHaveTheAreasAndProportionsAskedFor) {
  // The planes hold each pixel's x and y, so the corners of a crop tell where it was.
  Image ramps = {100, 100, 2, {}};
  for (int i = 0; i < 20000; ++i) ramps.pixels.push_back(i < 10000 ? i % 100 : i / 100 - 100);
  data::Random random(1);
  std::set<int> lefts;
  for (int i = 0; i < 30; ++i) {
    const std::vector<std::uint8_t> part = data::random_crop(ramps, 100, 100, random, 0.5).pixels;
    const double width = part[99] - part[0] + 1, height = part[19999] - part[10000] + 1;
    EXPECT_GE((width + 0.5) * (height + 0.5), 5000);
    EXPECT_LE((std::max(width, height) - 0.5) / (std::min(width, height) + 0.5), 4.0 / 3);
    lefts.insert(part[0]);
  }
  EXPECT_GT(lefts.size(), 5);
}

TEST_F(Images, TheLoaderGivesOneResultForAnyNumberOfThreads) {
  const data::ImageFiles files = ten_files();
  for (const std::uint32_t threads : {1, 2, 7}) {
    nn::Batches batches(10, 4, 5), order = batches;
    data::ImageLoader loader(files, batches, {.transform = augment, .threads = threads});
    for (std::uint32_t step = 0; step < 7; ++step) {
      const Ids ids = order.next();
      std::vector<std::uint8_t> pixels;
      for (const std::uint32_t id : ids) {
        data::Random random(5, step / 3, id);
        std::ranges::copy(augment(data::read_image(files.paths[id]), random).pixels, std::back_inserter(pixels));
      }
      const data::ImageBatch batch = loader.next();
      EXPECT_EQ(batch.shape, Shape({4, 4, 3}, ids.size()));
      EXPECT_EQ(batch.labels, ids);
      EXPECT_EQ(batch.pixels, pixels);
    }
  }
  EXPECT_NE(data::Random(5, 0, 1).uniform(), data::Random(5, 1, 1).uniform());
}

TEST_F(Images, ALoadedRunContinuesExactly) {
  nn::Linear model(1, 1);
  optimizers::SGD optimizer;
  optimizer.add(model);
  nn::Batches batches(10, 4, 5), other(10, 4, 6);
  data::ImageLoader loader(ten_files(), batches, {.transform = augment}), resumed(ten_files(), other, {augment, 3});
  next_pixels(loader, 4);
  nn::Run(model, optimizer, &batches).save(file);
  resumed.next();
  nn::Run(model, optimizer, &other).load(file);
  EXPECT_EQ(next_pixels(resumed, 5), next_pixels(loader, 5));
}

TEST_F(Images, TheLoaderReportsOrSkipsADamagedFile) {
  data::ImageFiles files = ten_files();
  files.paths[2] = put("bad.png", contents_of(sample("RGB.png")).substr(0, 100));
  nn::Batches batches(10, 4);
  EXPECT_ERROR(data::ImageLoader(files, batches, {.transform = augment}).next(), "bad.png");
  EXPECT_ERROR(data::ImageLoader(files, batches).next(), "turned_6.jpg\" gives [9,13,3]x1 after [13,9,3]x1");
  const auto too_large = [](const Image &image, data::Random &) { return data::crop(image, 0, 0, 50, 50); };
  EXPECT_ERROR(data::ImageLoader(files, batches, {.transform = too_large, .skip_damaged = true}).next(),
               "transform of");
  EXPECT_EQ(batches.position(), 0);

  data::ImageLoader loader(files, batches, {.transform = augment, .skip_damaged = true});
  EXPECT_EQ(loader.next().labels, (Ids{0, 1, 3}));
  next_pixels(loader, 5);
  ASSERT_EQ(loader.skipped().size(), 1);
  EXPECT_CONTAINS(loader.skipped().at(files.paths[2]), "damaged PNG");
  files.labels.pop_back();
  EXPECT_ERROR(data::ImageLoader(files, batches), "10, 9 and 10");
}

}  // namespace
}  // namespace primitiv::test
