// A file of primitiv 0.4 is a fixed sequence of MessagePack values of six types. Each is read as the type that must
// come next, so nothing nests, and no claimed length is allocated ahead of its data.
#include "primitiv/io/msgpack.h"

namespace primitiv::io {

namespace {

/// A type whose value starts with a number: in the tag's low bits, or in big-endian bytes after one of several tags.
struct Encoding {
  const char *name;
  std::uint8_t first_short_tag, short_tags;
  std::uint8_t first_long_tag, first_width;  ///< Each further tag doubles the width, up to 4 bytes.
};

constexpr Encoding U32 = {"an integer", 0, 0, 0xce, 4}, F32 = {"a float", 0, 0, 0xca, 4},
                   STRING = {"a string", 0xa0, 32, 0xd9, 1}, BINARY = {"data", 0, 0, 0xc4, 1},
                   LIST = {"a list", 0x90, 16, 0xdc, 2}, MAP = {"a map", 0x80, 16, 0xde, 2};

constexpr std::uint32_t PARAMETER_KIND = 0x200, MODEL_KIND = 0x300, OPTIMIZER_KIND = 0x400;
constexpr std::uint32_t MAX_DIMS = 8;

std::uint32_t read_number(InputFile &file, const Encoding &encoding) {
  const std::uint32_t tag = file.read(1)[0];
  if (tag - encoding.first_short_tag < encoding.short_tags) return tag - encoding.first_short_tag;
  for (std::uint32_t long_tag = encoding.first_long_tag, width = encoding.first_width; width <= 4; width *= 2) {
    if (tag == long_tag++) return file.read_unsigned(width, std::endian::big);
  }
  PRIMITIV_FAIL("it is damaged: {} must come next, got the MessagePack tag {:#04x}", encoding.name, tag);
}

std::string read_string(InputFile &file) { return file.read_text(read_number(file, STRING)); }

SavedTensor read_tensor(InputFile &file) {
  const std::uint32_t depth = read_number(file, LIST);
  PRIMITIV_REQUIRE(depth <= MAX_DIMS, "a shape may have at most {} dims, got {}", MAX_DIMS, depth);
  Sizes dims(depth);
  for (std::size_t &size : dims) size = read_number(file, U32);
  const std::uint32_t batch = read_number(file, U32);

  SavedTensor tensor = {{ElementType::F32, dims, {}}, batch != 1};
  Array &array = tensor.array;
  if (tensor.batched) array.shape.insert(array.shape.begin(), batch);
  const std::uint32_t length = read_number(file, BINARY);
  PRIMITIV_REQUIRE(length == byte_count(array) && length > 0, "it is damaged: it has {} bytes for the shape {}x{}",
                   length, to_string(dims), batch);
  array.bytes = to_column_major(file.read(length), {dims.rbegin(), dims.rend()}, sizeof(float));
  return tensor;
}

SavedParameter read_parameter(InputFile &file) {
  SavedTensor value = read_tensor(file);
  PRIMITIV_REQUIRE(!value.batched, "a parameter must have no batch, got one of {}", value.array.shape[0]);
  SavedParameter parameter = {std::move(value.array), {}};
  for (std::uint32_t left = read_number(file, U32); left > 0; --left) {
    const std::string name = read_string(file);
    parameter.stats[name] = read_tensor(file);
  }
  return parameter;
}

void read_model(InputFile &file, Checkpoint &checkpoint) {
  for (std::uint32_t left = read_number(file, U32); left > 0; --left) {
    const std::uint32_t names = read_number(file, LIST);
    PRIMITIV_REQUIRE(names > 0, "it is damaged: a parameter has no name");
    check_path_length(names);
    Path path(names);
    for (std::string &name : path) name = read_string(file);
    checkpoint.parameters[path] = read_parameter(file);
  }
}

template <typename Number>
void read_configs(InputFile &file, const Encoding &encoding, std::map<std::string, Number> &configs) {
  for (std::uint32_t left = read_number(file, MAP); left > 0; --left) {
    const std::string name = read_string(file);
    configs[name] = std::bit_cast<Number>(read_number(file, encoding));
  }
}

}  // namespace

bool is_msgpack(const InputFile &file) {
  const std::string_view head = file.head();
  return head.size() > 5 && head[0] == '\xce' && head[5] == '\xce';
}

Checkpoint parse_msgpack(InputFile &file) {
  const std::uint32_t major = read_number(file, U32), minor = read_number(file, U32);
  PRIMITIV_REQUIRE(major == 0 && minor == 1, "its format version must be 0.1, got {}.{}", major, minor);
  Checkpoint checkpoint;
  switch (const std::uint32_t kind = read_number(file, U32)) {
    case PARAMETER_KIND:
      checkpoint.parts = {PARAMETER_PART};
      checkpoint.parameters[{LONE_PARAMETER}] = read_parameter(file);
      break;
    case MODEL_KIND:
      checkpoint.parts = {MODEL_PART};
      read_model(file, checkpoint);
      break;
    case OPTIMIZER_KIND:
      checkpoint.parts = {OPTIMIZER_PART};
      read_configs(file, U32, checkpoint.uint_configs);
      read_configs(file, F32, checkpoint.float_configs);
      break;
    default: PRIMITIV_FAIL("it is of the unknown kind {:#x}", kind);
  }
  return checkpoint;
}

}  // namespace primitiv::io
