// The files of primitiv 0.4, and their conversion.
#include "primitiv/io/msgpack.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::string path = write_file(scratch("input"), input);
  const auto read = [&] {
    io::InputFile file(path);
    io::parse_msgpack(file);
  };
  if (succeeds(read)) check_checkpoint(path);
}
