// NumPy's .npy files.
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  io::Array array;
  if (!succeeds([&] { array = io::read_npy(write_file(scratch("input"), input)); })) return;
  check_array(array);
  io::write_npy(scratch("copy"), array);
  expect(io::read_npy(scratch("copy")) == array, "an array survives being written");
}
