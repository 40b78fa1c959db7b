// CSV files. The first byte chooses the options.
#include <cmath>

#include "primitiv/data/csv.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::size_t choice = take_byte(input);
  data::CsvOptions options = {"\0\0; "[choice % 4], "\0\0.,"[choice / 4 % 4], choice / 16 % 4,
                              choice < 192 ? "UTF-8" : "UTF-16"};
  if (options.header_line == 3) {
    options.header_line = 0;
    options.has_header = false;
  }
  std::optional<data::Table> table;
  if (!succeeds([&] { table = data::read_csv(write_file(scratch("input"), input), options); })) return;
  expect(!table->names().empty(), "a table has a column");
  for (const std::string &name : {table->names().front(), table->names().back(), std::string("x")}) {
    succeeds([&] { expect(table->text(name).size() == table->rows(), "each row has a cell"); });
    succeeds([&] {
      for (const float number : table->numbers({name}, 0)) expect(std::isfinite(number), "numbers are finite");
    });
  }
}
