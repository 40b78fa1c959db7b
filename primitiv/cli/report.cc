// `primitiv report`, which draws the curves of stored runs.
#include <filesystem>

#include "primitiv/base/require.h"
#include "primitiv/cli/commands.h"
#include "primitiv/train/html_report.h"

namespace primitiv::cli {

void report(const std::vector<std::string> &runs, const std::string &page) {
  // This also keeps a slip such as `--output run.safetensors` from destroying a run.
  const std::filesystem::path extension = std::filesystem::path(page).extension();
  PRIMITIV_REQUIRE(extension == ".html" || extension == ".htm", "report: the output must end in .html, got \"{}\"",
                   page);
  nn::HtmlReport report;
  for (const std::string &run : runs) report.add_run(run);
  report.save(page);
}

}  // namespace primitiv::cli
