// A record is a TFRecord around one Event of TensorBoard's event.proto. The few fields are encoded here, so that the
// library needs no protobuf.
#include "primitiv/io/event_file.h"

#include <bit>

namespace primitiv::io {

namespace {

enum WireType { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
enum EventField { WALL_TIME = 1, STEP = 2, FILE_VERSION = 3, SUMMARY = 5, SESSION_LOG = 7 };
constexpr unsigned SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SIMPLE_VALUE = 2, SESSION_STATUS = 1, STATUS_START = 1;

template <typename Word>
std::string little_endian(Word word) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof word; ++i) bytes += static_cast<char>(word >> 8 * i);
  return bytes;
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes += static_cast<char>(number);
}

std::string field(unsigned number, WireType type, std::string_view contents) {
  std::string bytes = varint(number << 3 | type);
  if (type == BYTES) bytes += varint(contents.size());
  return bytes += contents;
}

/// CRC-32C, which is not zlib's, rotated and offset as TFRecord prescribes.
std::string checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
  }
  return little_endian(std::rotr(~crc, 15) + 0xa282ead8U);
}

std::string record(double time, std::uint64_t step, EventField kind, std::string_view contents) {
  const std::string event = field(WALL_TIME, FIXED64, little_endian(std::bit_cast<std::uint64_t>(time))) +
                            (step != 0 ? field(STEP, VARINT, varint(step)) : "") + field(kind, BYTES, contents);
  const std::string size = little_endian<std::uint64_t>(event.size());
  return size + checksum(size) + event + checksum(event);
}

}  // namespace

std::string opening_events(double time, std::uint64_t first_step) {
  return record(time, 0, FILE_VERSION, "brain.Event:2") +
         record(time, first_step, SESSION_LOG, field(SESSION_STATUS, VARINT, varint(STATUS_START)));
}

std::string scalar_event(double time, std::uint64_t step, std::string_view name, float value) {
  const std::string entry = field(VALUE_TAG, BYTES, name) +
                            field(VALUE_SIMPLE_VALUE, FIXED32, little_endian(std::bit_cast<std::uint32_t>(value)));
  return record(time, step, SUMMARY, field(SUMMARY_VALUE, BYTES, entry));
}

}  // namespace primitiv::io
