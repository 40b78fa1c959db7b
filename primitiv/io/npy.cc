// NumPy's .npy files: a magic string, a version, and a Python dict that describes the elements after it.
#include "primitiv/io/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "primitiv/io/output_file.h"

namespace primitiv::io {

namespace {

constexpr std::string_view MAGIC = "\x93NUMPY";
constexpr std::size_t MAX_HEADER_BYTES = 65535;
constexpr std::size_t ALIGNMENT = 64;

/// The few Python literals that a header has.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    PRIMITIV_REQUIRE(accept(token), "its header is damaged: {} is missing", token);
  }

  std::string_view string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const std::string_view quote = single ? "'" : "\"", text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Sizes tuple() {
    Sizes sizes;
    each_item("(", ")", [&] {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      PRIMITIV_REQUIRE(error == std::errc(), "its header is damaged: a size is no 64-bit whole number");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // As Python 2 wrote them.
    });
    return sizes;
  }

  template <typename ReadItem>
  void each_item(std::string_view open, std::string_view close, const ReadItem &read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

 private:
  std::string_view rest_;
};

struct Header {
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Sizes> shape;
};

Header read_header(InputFile &file) {
  if (!file.head().starts_with(MAGIC)) file.refuse("a .npy file");
  const Bytes start = file.read(MAGIC.size() + 2);
  const int major = start[MAGIC.size()], minor = start.back();
  PRIMITIV_REQUIRE(major >= 1 && major <= 3 && minor == 0, "its version must be 1.0, 2.0 or 3.0, got {}.{}", major,
                   minor);
  const std::size_t length = file.read_unsigned(major == 1 ? 2 : 4, std::endian::little);
  PRIMITIV_REQUIRE(length <= MAX_HEADER_BYTES, "its header may take at most {} bytes, got {}", MAX_HEADER_BYTES,
                   length);
  const std::string text = file.read_text(length);

  Literals literals(text);
  Header header;
  literals.each_item("{", "}", [&] {
    const std::string_view key = literals.string();
    literals.expect(":");
    if (key == "descr") {
      if (literals.accept("[")) throw UnsupportedElements("it holds records, not numbers; save each field as an array");
      header.descr = literals.string();
    } else if (key == "fortran_order") {
      header.fortran_order = literals.boolean();
    } else {
      PRIMITIV_REQUIRE(key == "shape", "its header is damaged: it has the key {:?}", key);
      header.shape = literals.tuple();
    }
  });
  PRIMITIV_REQUIRE(header.descr && header.fortran_order && header.shape,
                   "its header is damaged: it needs descr, fortran_order and shape");
  return header;
}

}  // namespace

Array parse_npy(InputFile &file) {
  const Header header = read_header(file);
  std::string_view code = *header.descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const TypeInfo *type = find_type(&TypeInfo::numpy_code, code);
  if (type == nullptr) {
    throw UnsupportedElements(fmt::format(
        "its elements must be booleans, or integers or floats of up to 64 bits, got \"{}\"", *header.descr));
  }
  Array array = {type->type, *header.shape, {}};
  array.bytes = file.read(byte_count(array));
  if (header.descr->starts_with('>')) swap_byte_order(array);
  if (*header.fortran_order) {
    array.bytes = to_column_major(array.bytes, {array.shape.rbegin(), array.shape.rend()}, type->size);
  }
  return array;
}

Array read_npy(const std::string &path) {
  return naming_file("read", path, [&] {
    InputFile file(path);
    return parse_npy(file);
  });
}

void write_npy(const std::string &path, const Array &array) {
  naming_file("write", path, [&] {
    check_bytes(array);
    const TypeInfo &type = info(array.type);
    PRIMITIV_REQUIRE(!type.numpy_code.empty(), "NumPy has no type {}", type.name);
    std::string header =
        fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", type.size == 1 ? '|' : '<',
                    type.numpy_code, fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
    // The magic string, two bytes of version, two of length, the dict and a newline end on a boundary.
    while ((MAGIC.size() + 4 + header.size() + 1) % ALIGNMENT != 0) header += ' ';
    header += '\n';
    const Bytes version_and_length = {1, 0, static_cast<std::uint8_t>(header.size()),
                                      static_cast<std::uint8_t>(header.size() >> 8)};
    write_atomically(path, {bytes_of(MAGIC), version_and_length, bytes_of(header), array.bytes});
  });
}

}  // namespace primitiv::io
