// Reading a file from start to end, without trusting the sizes that it claims.
#pragma once

#include <cstdio>
#include <memory>
#include <new>
#include <optional>

#include "primitiv/base/require.h"
#include "primitiv/io/layout.h"

struct gzFile_s;

namespace primitiv::io {

/// Errors give only the cause; `naming_file` adds the path.
class InputFile {
 public:
  enum class Gzip { LEAVE, UNPACK };

  explicit InputFile(const std::string &path, Gzip gzip = Gzip::LEAVE);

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

 private:
  std::size_t fetch(void *destination, std::size_t count);
  std::size_t take(std::uint8_t *destination, std::size_t count);

  std::unique_ptr<std::FILE, int (*)(std::FILE *)> plain_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s *)> packed_;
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
