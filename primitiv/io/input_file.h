// Reading a file from start to end, without trusting the sizes that it claims.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <new>
#include <optional>

#include "primitiv/base/require.h"
#include "primitiv/io/layout.h"

struct gzFile_s;

namespace primitiv::io {

/// At best, deflate spends two bits on 258 bytes.
inline constexpr std::size_t MAX_DEFLATE_RATIO = 1032;

/// Its errors do not name the file; `naming_file` adds the path.
class InputFile {
 public:
  enum class Gzip { LEAVE, UNPACK };

  explicit InputFile(const std::string &path, Gzip gzip = Gzip::LEAVE);
  /// A member of an archive. `source` gives as many bytes as are asked for, and fewer only at the end.
  using Source = std::function<std::size_t(void *destination, std::size_t count)>;
  InputFile(Source source, std::size_t size);

  /// The first few dozen bytes, or all of a shorter file, wherever reading stands.
  std::string_view head() const { return head_; }
  /// Throws that this is not `expected`, such as "an IDX file", and says what it looks like.
  [[noreturn]] void refuse(std::string_view expected) const;

  /// The next bytes; throws if there are too few. Memory is taken only for bytes that are really there.
  Bytes read(std::size_t count);
  std::string read_text(std::size_t count);
  std::uint64_t read_unsigned(std::size_t count, std::endian order);
  /// Throws if the file's size shows that fewer bytes are left.
  void expect_at_least(std::size_t count) const;
  /// Throws unless all has been read.
  void expect_end();
  /// All that is left. Throws if the whole is longer than `limit`.
  std::string read_rest(std::size_t limit);

  /// Only a plain file can be read out of order.
  bool can_seek() const { return plain_ && size_; }
  std::size_t position() const { return position_; }
  void seek(std::size_t position);

 private:
  void read_head();
  std::size_t fetch(void *destination, std::size_t count);
  std::size_t take(std::uint8_t *destination, std::size_t count);

  std::unique_ptr<std::FILE, int (*)(std::FILE *)> plain_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s *)> packed_;
  Source source_;
  std::optional<std::size_t> size_, packed_size_;  ///< A pipe has neither, and another file one.
  std::string head_;
  std::size_t position_ = 0;
};

/// Returns `action()`. What that throws becomes an Error like `cannot read "path": cause`.
template <typename Action>
auto naming_file(const char *verb, const std::string &path, const Action &action) {
  try {
    return action();
  } catch (const std::bad_alloc &) {
    PRIMITIV_FAIL("cannot {} \"{}\": out of memory", verb, path);
  } catch (const std::exception &error) {
    PRIMITIV_FAIL("cannot {} \"{}\": {}", verb, path, detail::message_of(error));
  }
}

/// The system's words for errno.
std::string system_cause();

}  // namespace primitiv::io
