// Safetensors files, as plain arrays and as checkpoints.
#include "primitiv/io/safetensors.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::string path = write_file(scratch("input"), input);
  std::map<std::string, io::Array> arrays;
  // Below read_safetensors, which would turn a stray exception of the JSON library into an Error.
  const auto read = [&] {
    io::InputFile file(path);
    arrays = io::parse_safetensors(file).arrays;
  };
  if (!succeeds(read)) return;
  for (const auto &[key, array] : arrays) check_array(array);
  io::write_safetensors(scratch("copy"), arrays);
  expect(io::read_safetensors(scratch("copy")) == arrays, "arrays survive being written");
  check_checkpoint(path);
}
