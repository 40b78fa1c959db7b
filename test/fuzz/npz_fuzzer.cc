// NumPy's archives.
#include "primitiv/data/npz.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  std::map<std::string, io::Array> arrays;
  if (!succeeds([&] { arrays = data::read_npz(write_file(scratch("input"), input), 1 << 20); })) return;
  for (const auto &[name, array] : arrays) check_array(array);
}
