// Arrays, and the IDX, .npy and safetensors readers on good and bad files.
#include "primitiv/tensor/arrays.h"

#include <zlib.h>

#include <filesystem>

#include "test/io/files.h"

namespace primitiv::test {
namespace {

using namespace std::string_literals;
using io::Array;
using io::ElementType;
using Sizes = std::vector<std::size_t>;

std::string idx_file(char type, const Ids &sizes, const std::string &data) {
  std::string bytes = {0, 0, type, static_cast<char>(sizes.size())};
  for (const std::uint32_t size : sizes) bytes += little_endian(__builtin_bswap32(size), 4);
  return bytes + data;
}

std::string npy_file(const std::string &header, const std::string &data = "") {
  return "\x93NUMPY\1\0"s + little_endian(header.size(), 2) + header + data;
}

std::string write_gzipped(const std::string &path, const std::string &bytes) {
  gzFile out = gzopen(path.c_str(), "wb");
  gzwrite(out, bytes.data(), bytes.size());
  gzclose(out);
  return path;
}

using Arrays = InFolder;

TEST_F(Arrays, GiveRowsAndIds) {
  const Array array = {ElementType::I8, {3, 2}, {1, 2, 3, 4, 5, 0xff}};
  EXPECT_EQ(array.to_floats({2, 0, 2}), Floats({5, -1, 1, 2, 5, -1}));
  EXPECT_ERROR(array.to_floats({3}), "no row 3");
  EXPECT_ERROR(array.to_ids(), "got -1 at 5");
  EXPECT_EQ((Array{ElementType::U32, {}, {0xff, 0xff, 0xff, 0xff}}.to_ids()), Ids({0xffffffff}));
  EXPECT_ERROR((Array{ElementType::F16, {}, {0, 0x38}}.to_ids()), "got 0.5");
  EXPECT_ERROR((Array{ElementType::F32, {2}, {1, 2}}.to_floats()), "needs 8 bytes, got 2");
}

TEST_F(Arrays, KeepTheirIndicesAsTensors) {
  const Array array = {ElementType::U8, {2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}};
  const Tensor whole = io::to_tensor(array), batch = io::to_batch(array);
  EXPECT_EQ(whole.shape(), Shape({2, 2, 3}));
  EXPECT_EQ(whole.to_vector(), Floats({1, 7, 4, 10, 2, 8, 5, 11, 3, 9, 6, 12}));
  EXPECT_EQ(batch.shape(), Shape({2, 3}, 2));
  EXPECT_EQ(batch.to_vector(), Floats({1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12}));
  for (const Tensor &x : {whole, batch}) {
    EXPECT_EQ(io::to_array(x).shape, array.shape);
    EXPECT_EQ(io::to_array(x).to_floats(), counting(12));
  }
  EXPECT_ERROR(io::to_tensor({ElementType::U8, {2, 0}, {}}), "[2, 0]");
  EXPECT_ERROR(io::to_tensor({ElementType::U8, {1, 1, 1, 1, 1, 1, 1, 1, 2}, {1, 2}}), "at most 8 dims");
  EXPECT_ERROR(io::to_batch({ElementType::U8, {}, {1}}), "scalar");
}

using Idx = InFolder;

TEST_F(Idx, ReadsBigEndianElements) {
  const Array array = io::read_idx(write_file(file, idx_file(0x0b, {1, 2}, "\1\2\xff\xfe")));
  EXPECT_EQ(array.shape, Sizes({1, 2}));
  EXPECT_EQ(array.to_floats(), Floats({258, -2}));
}

TEST_F(Idx, ReadsGzippedDataOfSeveralBlocks) {
  std::string data;
  for (const std::uint32_t byte : random_ids(2'500'000, 1, 256)) data += static_cast<char>(byte);
  const Array array = io::read_idx(write_gzipped(file, idx_file(8, {2500, 1000}, data)));
  EXPECT_TRUE(std::string(array.bytes.begin(), array.bytes.end()) == data);
}

TEST_F(Idx, ReadsDataThatIsPackedAsTightlyAsCanBe) {
  write_gzipped(file, idx_file(8, {1 << 24}, std::string(1 << 24, '\0')));
  ASSERT_LT(std::filesystem::file_size(file), (1 << 24) / 1020);
  EXPECT_EQ(io::read_idx(file).bytes.size(), 1 << 24);
}

TEST_F(Idx, NamesTheFileAndTheCause) {
  EXPECT_ERROR(io::read_idx(file), file + "\": No such file");
  EXPECT_ERROR(io::read_idx(folder.path()), "directory");
  const std::pair<std::string, const char *> cases[] = {{"", "empty"},
                                                        {"\n<!DOCTYPE html><html>", "HTML"},
                                                        {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
                                                        {idx_file(8, {3}, "ab"), "cut off"},
                                                        {idx_file(8, {3}, "").substr(0, 6), "cut off"},
                                                        {idx_file(8, {3}, "abcd"), "goes on after"},
                                                        {idx_file(7, {3}, "abc"), "not an IDX file"},
                                                        {idx_file(8, {1 << 20, 1 << 19}, "ab"), "cut off"},
                                                        {idx_file(8, {~0u, ~0u, ~0u}, ""), "at most 1 TiB"},
                                                        {idx_file(8, Ids(33, 1), "a"), "at most 32 axes"}};
  for (const auto &[bytes, cause] : cases) {
    EXPECT_ERROR(io::read_idx(write_file(file, bytes)), cause);
    EXPECT_ERROR(io::read_idx(write_gzipped(file, bytes)), cause);
  }
}

TEST_F(Idx, NoticesDamageToGzippedData) {
  std::string packed = contents_of(write_gzipped(file, idx_file(8, {100}, std::string(100, 'x'))));
  for (std::size_t size = 1; size < packed.size(); ++size) {
    EXPECT_ERROR(io::read_idx(write_file(file, packed.substr(0, size))), "cut off");
  }
  packed[packed.size() - 5] ^= 1;
  EXPECT_ERROR(io::read_idx(write_file(file, packed)), "damaged");
}

TEST_F(Idx, MnistTakesEachSpellingAndChecksThatFilesFit) {
  std::filesystem::create_directory(folder / "train-images-idx3-ubyte");
  write_file(folder / "train-images.idx3-ubyte", idx_file(8, {2, 1, 3}, "\1\2\3\4\5\6"));
  write_gzipped(folder / "train-labels-idx1-ubyte.gz", idx_file(8, {2}, "\7\1"));
  const std::string images = write_gzipped(folder / "t10k-images.idx3-ubyte.gz", idx_file(8, {1, 1, 3}, "abc"));
  const std::string labels = folder / "t10k-labels-idx1-ubyte";
  EXPECT_ERROR(io::read_mnist(folder.path()), labels + "\": the file is missing");
  write_file(labels, idx_file(8, {1}, "\3"));
  const io::MnistData data = io::read_mnist(folder.path());
  EXPECT_EQ(data.train.images, (Array{ElementType::U8, {2, 1, 3}, {1, 2, 3, 4, 5, 6}}));
  EXPECT_EQ(data.train.labels, Ids({7, 1}));
  EXPECT_EQ(data.test.labels, Ids({3}));

  const std::pair<std::string, const char *> cases[] = {{idx_file(8, {2, 1, 3}, "abcdef"), "1 labels for the 2 images"},
                                                        {idx_file(8, {1, 3, 1}, "abc"), "are 3x1"},
                                                        {idx_file(8, {0, 1, 3}, ""), "no images"},
                                                        {idx_file(8, {1}, "a"), "magic number 2051"}};
  for (const auto &[bytes, cause] : cases) {
    write_file(images, bytes);
    EXPECT_ERROR(io::read_mnist(folder.path()), cause);
  }
}

using Npy = InFolder;

TEST_F(Npy, TakesHeadersAsOtherWritersSpellThem) {
  write_file(file, npy_file(R"({"shape":(2L,3L,),"fortran_order":True,"descr":"u1"})", "\1\4\2\5\3\6"));
  EXPECT_EQ(io::read_npy(file), (Array{ElementType::U8, {2, 3}, {1, 2, 3, 4, 5, 6}}));
}

TEST_F(Npy, NamesTheCause) {
  const auto with = [](const std::string &descr, const std::string &shape) {
    return npy_file("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}");
  };
  const std::pair<std::string, const char *> cases[] = {
      {"PK\3\4 and more", ".npz"},
      {with("'<c8'", "(1,)"), "<c8"},
      {with("'|O'", "(1,)"), "|O"},
      {with("[('x', '<f4')]", "(1,)"), "records"},
      {with("'<f4'", "(-1,)"), "damaged"},
      {with("'<f4'", std::string(60000, '(')), "damaged"},
      {with("'<f4'", "(100000000000,)"), "cut off"},
      {with("'<f4'", "(4294967296, 4294967296)"), "at most 1 TiB"},
      {npy_file("{'descr': '<f4'}"), "needs descr, fortran_order and shape"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "at most 65535 bytes"},
      {"\x93NUMPY\4\0\0\0"s, "got 4.0"}};
  for (const auto &[bytes, cause] : cases) EXPECT_ERROR(io::read_npy(write_file(file, bytes)), cause);
  EXPECT_ERROR(io::write_npy(file, {ElementType::BF16, {}, {0, 0}}), "BF16");
}

using Safetensors = InFolder;

TEST_F(Safetensors, ReadsBfloat16) {
  write_file(file, safetensors_file(R"({"x":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})", "\xc0\x3f\x20\xc1"));
  EXPECT_EQ(io::read_tensors(file).at("x").to_vector(), Floats({1.5, -10}));
}

TEST_F(Safetensors, SkipsWhatOtherWritersAdd) {
  const char *header = R"({"__metadata__":{"dtype":"F64","shape":["a"],"b":{"primitiv.version":"2"}},
      "x":{"more":{"dtype":"F64","shape":7},"dtype":"U8","strides":[-1],"shape":[1],"data_offsets":[0,1],"n":null}})";
  write_file(file, safetensors_file(header, "\7"));
  EXPECT_EQ(io::read_safetensors(file), (std::map<std::string, Array>{{"x", {ElementType::U8, {1}, {7}}}}));
}

TEST_F(Safetensors, NamesStayText) {
  const std::map<std::string, Array> arrays = {{"\"},[[[[\\\n\0é"s, {ElementType::U8, {}, {1}}}, {"", {{}, {0}, {}}}};
  io::write_safetensors(file, arrays);
  EXPECT_ERROR(io::write_safetensors(file, {{"\xff", arrays.at("")}}), "UTF-8");
  EXPECT_ERROR(io::write_safetensors(file, {{"__metadata__", arrays.at("")}}), "__metadata__");
  EXPECT_EQ(io::read_safetensors(file), arrays);
}

TEST_F(Safetensors, NamesTheCause) {
  const auto with = [](const std::string &dtype, const std::string &shape, const std::string &offsets) {
    return safetensors_file(
        R"({"x":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", "abcd");
  };
  const std::pair<std::string, const char *> cases[] = {
      {npy_file("{}"), "looks like a .npy file"},
      {little_endian(~0ull, 8) + "{}", "at most 16777216 bytes"},
      {little_endian(1 << 20, 8) + "{}", "cut off"},
      {safetensors_file(R"({"x":)" + std::string(1 << 20, '[')), "at most 3 deep"},
      {safetensors_file("{,}"), "not valid JSON"},
      {safetensors_file(R"({"x":3})"), "dtype"},
      {safetensors_file(R"({"__metadata__":{"primitiv.version":"2"}})"), "version is \"2\""},
      {with("F8_E4M3", "[4]", "[0,4]"), "F8_E4M3"},
      {with("F32", "[-1]", "[0,4]"), "whole numbers"},
      {with("F32", "[1.0]", "[0,4]"), "whole numbers"},
      {with("F32", "1", "[0,4]"), "lists for its shape"},
      {with("F32", "[[1]]", "[0,4]"), "at most 3 deep"},
      {with("F32", "[2]", "[0,4]"), "must span the 8 bytes"},
      {with("U8", "[2]", "[2,4]"), "must start at 0"},
      {with("U8", "[2]", "[0,2]"), "goes on after"},
      {with("U8", "[500000000000]", "[0,500000000000]"), "cut off"},
      {with("U8", "[4294967296,4294967296]", "[0,0]"), "at most 1 TiB"}};
  for (const auto &[bytes, cause] : cases) EXPECT_ERROR(io::read_safetensors(write_file(file, bytes)), cause);
}

}  // namespace
}  // namespace primitiv::test
