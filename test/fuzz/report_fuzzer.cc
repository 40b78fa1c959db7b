// The logs and the checkpoints that a report draws.
#include <algorithm>

#include "primitiv/train/html_report.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  nn::HtmlReport report;
  if (!succeeds([&] { report.add_run(write_file(scratch("input"), input)); })) return;
  const std::string page = report.html();
  expect(std::ranges::count(page, '<') == std::ranges::count(page, '>'), "names stay text");
  expect(page.find("'Mnan") == page.npos && page.find(" nanL") == page.npos, "coordinates are numbers");
}
