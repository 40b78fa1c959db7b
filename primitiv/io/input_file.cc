// Plain files go through stdio and gzipped ones through zlib.
#include "primitiv/io/input_file.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace primitiv::io {

namespace {

using namespace std::string_view_literals;

constexpr std::size_t HEAD_BYTES = 64;
constexpr std::size_t FIRST_BLOCK = 1 << 20;

/// The openings of files that are given to a reader by mistake.
constexpr std::pair<std::string_view, const char *> OPENINGS[] = {
    {"\x93NUMPY", "a .npy file"},
    {"\xce\0\0\0\0\xce"sv, "a file of primitiv 0.4"},
    {"\0\0\x08"sv, "an IDX file"},
    {"\x1f\x8b", "gzipped data; unpack it first"},
    {"PK\x03\x04", "a zip archive, as .npz and PyTorch's own files are"},
    {"\x89HDF", "an HDF5 file"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the file with git lfs pull"}};

const char *likeness(std::string_view head) {
  for (const auto &[opening, name] : OPENINGS) {
    if (head.starts_with(opening)) return name;
  }
  if (head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv) return "a safetensors file";
  const std::size_t first = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != head.npos && head[first] == '<' ? "HTML, as a failed download leaves" : nullptr;
}

[[noreturn]] void cut_off(std::size_t size, std::size_t needed) {
  PRIMITIV_FAIL("it is cut off: it ends after {} bytes, where at least {} are needed", size, needed);
}

}  // namespace

std::string system_cause() { return std::generic_category().message(errno); }

InputFile::InputFile(const std::string &path, Gzip gzip)
    : plain_(gzip == Gzip::LEAVE ? std::fopen(path.c_str(), "rbe") : nullptr, std::fclose),
      packed_(gzip == Gzip::UNPACK ? gzopen(path.c_str(), "rbe") : nullptr, gzclose) {
  PRIMITIV_REQUIRE(plain_ || packed_, "{}", system_cause());
  read_head();
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
    (plain_ || gzdirect(packed_.get()) != 0 ? size_ : packed_size_) = status.st_size;
  }
}

InputFile::InputFile(Source source, std::size_t size)
    : plain_(nullptr, std::fclose), packed_(nullptr, gzclose), source_(std::move(source)), size_(size) {
  read_head();
}

void InputFile::read_head() {
  head_.resize(HEAD_BYTES);
  head_.resize(fetch(head_.data(), head_.size()));
  PRIMITIV_REQUIRE(!head_.empty(), "the file is empty");
}

void InputFile::refuse(std::string_view expected) const {
  if (const char *name = likeness(head_)) PRIMITIV_FAIL("it is not {}: it looks like {}", expected, name);
  PRIMITIV_REQUIRE(head_.size() == HEAD_BYTES, "it is cut off after {} bytes, or is not {}", head_.size(), expected);
  PRIMITIV_FAIL("it is not {}", expected);
}

std::size_t InputFile::fetch(void *destination, std::size_t count) {
  if (source_) return source_(destination, count);
  if (plain_) {
    const std::size_t got = std::fread(destination, 1, count, plain_.get());
    PRIMITIV_REQUIRE(std::ferror(plain_.get()) == 0, "{}", system_cause());
    return got;
  }
  const std::size_t got = gzfread(destination, 1, count, packed_.get());
  int code = Z_OK;
  gzerror(packed_.get(), &code);
  PRIMITIV_REQUIRE(code != Z_ERRNO, "{}", system_cause());
  PRIMITIV_REQUIRE(code != Z_BUF_ERROR, "it is cut off within its gzipped data");
  PRIMITIV_REQUIRE(code == Z_OK, "its gzipped data is damaged");
  return got;
}

std::size_t InputFile::take(std::uint8_t *destination, std::size_t count) {
  std::size_t got = position_ < head_.size() ? head_.copy(reinterpret_cast<char *>(destination), count, position_) : 0;
  if (got < count) got += fetch(destination + got, count - got);
  position_ += got;
  return got;
}

void InputFile::expect_at_least(std::size_t count) const {
  const std::size_t end = position_ + count;
  if (size_ && end > *size_) cut_off(*size_, end);
  PRIMITIV_REQUIRE(!packed_size_ || end / MAX_DEFLATE_RATIO <= *packed_size_,
                   "it is cut off: {} gzipped bytes cannot hold the {} that are needed", *packed_size_, end);
}

Bytes InputFile::read(std::size_t count) {
  expect_at_least(count);
  const std::size_t end = position_ + count;
  Bytes bytes;
  while (bytes.size() < count) {
    const std::size_t have = bytes.size(), goal = size_ ? count : std::min(count, std::max(FIRST_BLOCK, 2 * have));
    bytes.reserve(goal);
    bytes.resize(goal);
    if (take(&bytes[have], goal - have) < goal - have) cut_off(position_, end);
  }
  return bytes;
}

std::string InputFile::read_text(std::size_t count) {
  const Bytes bytes = read(count);
  return {bytes.begin(), bytes.end()};
}

std::uint64_t InputFile::read_unsigned(std::size_t count, std::endian order) {
  Bytes bytes = read(count);
  if (order == std::endian::little) std::ranges::reverse(bytes);
  std::uint64_t number = 0;
  for (const std::uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

void InputFile::expect_end() {
  std::uint8_t byte = 0;
  PRIMITIV_REQUIRE(take(&byte, 1) == 0, "it goes on after the {} bytes that its header describes", position_ - 1);
}

std::string InputFile::read_rest(std::size_t limit) {
  std::string text;
  // A byte beyond the size finds the end in the same read.
  for (std::size_t block = size_ ? *size_ + 1 : FIRST_BLOCK;; block = std::min(text.size(), limit - text.size() + 1)) {
    PRIMITIV_REQUIRE(std::max(position_, size_.value_or(0)) <= limit, "it may take at most {} bytes, and has more",
                     limit);
    const std::size_t have = text.size();
    text.resize(have + block);
    text.resize(have + take(reinterpret_cast<std::uint8_t *>(&text[have]), block));
    if (text.size() < have + block && position_ <= limit) return text;
  }
}

void InputFile::seek(std::size_t position) {
  const auto offset = static_cast<off_t>(std::max(position, head_.size()));
  PRIMITIV_REQUIRE(fseeko(plain_.get(), offset, SEEK_SET) == 0, "{}", system_cause());
  position_ = position;
}

}  // namespace primitiv::io
