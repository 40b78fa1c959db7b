// IDX files, plain or gzipped.
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  io::Array array;
  if (!succeeds([&] { array = io::read_idx(write_file(scratch("input"), input)); })) return;
  check_array(array);
  expect(input.starts_with("\x1f\x8b") || input.size() == 4 + 4 * array.shape.size() + array.bytes.size(),
         "a plain file is its header and its elements");
}
