// The progress line, the log of scalars and the report.
#include <pty.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "primitiv/io/event_file.h"
#include "primitiv/io/scalar_table.h"
#include "primitiv/train/html_report.h"
#include "primitiv/train/initializers.h"
#include "primitiv/train/optimizers.h"
#include "primitiv/train/progress_line.h"
#include "primitiv/train/progress_text.h"
#include "primitiv/train/run.h"
#include "primitiv/train/scalar_log.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace fs = std::filesystem;
using Rows = std::vector<std::tuple<std::uint64_t, std::string, double>>;

std::string text_in(const fs::path &path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Rows rows_in(const std::string &path) {
  Rows rows;
  io::read_scalars(path, [&](const io::Scalar &scalar) { rows.emplace_back(scalar.step, scalar.name, scalar.value); });
  return rows;
}

std::size_t occurrences(const std::string &text, const std::string &part) {
  std::size_t count = 0;
  for (std::size_t place = text.find(part); place != text.npos; place = text.find(part, place + 1)) ++count;
  return count;
}

std::string hexadecimal(const std::string &bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  return digits;
}

TEST(ProgressLine, GivesTheRateAndTheTimeLeft) {
  EXPECT_EQ(nn::progress_text("step", 120, 500, 8), "step 120/500  24%  8.00 step/s  0:48 left");
  EXPECT_EQ(nn::progress_text("step", 1, 200, 0.05), "step 1/200  0%  20.0 s/step  1:06:20 left");
  EXPECT_EQ(nn::progress_text("image", 7, 7, 1234.4), "image 7/7  100%  1234 image/s");
  EXPECT_EQ(nn::progress_text("token", 7, 0, 0), "token 7");
}

TEST(ProgressLine, IsPlainInAFileAndAsksForAStatusOnlyWhenItIsDue) {
  const std::string shown = warnings_of([] {
    nn::ProgressLine each(10, 4, {.interval = 0}), seldom(10, 0, {.interval = 1e9}),
        hidden(10, 0, {"step", nullptr, 0});
    each.update(5, [] { return "loss\n\x1b[2J"; });
    each.clear();
    each.update(6);
    for (nn::ProgressLine *line : {&seldom, &hidden}) line->update(1, []() -> std::string { throw Error("asked"); });
  });
  EXPECT_TRUE(shown.starts_with("step 5/10  50%")) << shown;
  EXPECT_CONTAINS(shown, "  loss \\x1b[2J\nstep 6/10  60%");
  EXPECT_EQ(occurrences(shown, "\n"), 2);
  EXPECT_EQ(shown.find_first_of("\r\x1b"), shown.npos);
}

TEST(ProgressLine, IsRedrawnWithinTheWidthOfATerminalAndErasedAtTheEnd) {
  int reader = -1, writer = -1;
  const winsize window = {24, 10, 0, 0};
  ASSERT_EQ(openpty(&reader, &writer, nullptr, nullptr, &window), 0);
  std::FILE *terminal = fdopen(writer, "w");
  setenv("TERM", "xterm", 1);
  {
    nn::ProgressLine progress(20, 0, {.stream = terminal, .interval = 0});
    progress.update(1);
    progress.update(2);
  }
  std::fclose(terminal);
  std::string shown;
  for (char byte = 0; read(reader, &byte, 1) == 1;) shown += byte;
  close(reader);
  EXPECT_EQ(shown, "\rstep 1/20\x1b[K\rstep 2/20\x1b[K\r\x1b[K");
}

// The expected bytes were made with TensorBoard's own writer.
TEST(ScalarLog, WritesTheRecordsThatTensorBoardWrites) {
  EXPECT_EQ(hexadecimal(io::scalar_event(1.5, 300, "loss", 0.25f)),
            "1b000000000000001a0d9e1309000000000000f83f10ac022a0d0a0b0a046c6f7373150000803e9908deed");
  EXPECT_EQ(hexadecimal(io::opening_events(1.5, 301)),
            "1800000000000000a37f4b2209000000000000f83f1a0d627261696e2e4576656e743a322a28646c"
            "100000000000000095fbfe1809000000000000f83f10ad023a020801d17949d4");
}

TEST(ScalarLog, AResumedRunReplacesTheStepsThatItRepeats) {
  const TemporaryFolder folder;
  const std::string path = folder / "new/log", table = path + "/scalars.csv", odd = "a,\"b\" é";
  {
    nn::ScalarLog log(path);
    for (unsigned step = 1; step <= 3; ++step) log.add("loss", step, 0.1 * step);
    log.add(odd, 2, -INFINITY);
    EXPECT_EQ(rows_in(table).size(), 4);
    EXPECT_ERROR(nn::ScalarLog{path}, "another log has it open");
  }
  std::ofstream(table, std::ios::app) << "4,lo";
  nn::ScalarLog(path, 2).add("loss", 3, 7);
  const Rows resumed = {{1, "loss", 0.1}, {2, "loss", 0.2}, {2, odd, -INFINITY}, {3, "loss", 7}};
  EXPECT_EQ(rows_in(table), resumed);
  EXPECT_CONTAINS(text_in(table), "\n2,\"a,\"\"b\"\" é\",-inf,");

  nn::ScalarLog(path).add("loss", 1, 9);
  EXPECT_EQ(rows_in(table), (Rows{{1, "loss", 9}}));
  EXPECT_EQ(rows_in(path + "/scalars-1.csv"), resumed);
  EXPECT_EQ(std::distance(fs::directory_iterator(path), {}), 5);  // With an event file for each of the three runs.
}

TEST(ScalarLog, RefusesBadNamesAndFilesThatAreNotItsOwn) {
  const TemporaryFolder folder;
  const std::string table = folder / "scalars.csv";
  for (const char *name : {"", "=1+1", "a\nb", "a\x1b", "\xff"})
    EXPECT_ERROR(nn::ScalarLog("").add(name, 1, 0), "a name");
  std::ofstream(table) << "precious";
  EXPECT_ERROR(nn::ScalarLog(folder.path()), "it is not a log");
  EXPECT_ERROR(nn::ScalarLog{table}, "cannot log to");
  EXPECT_EQ(text_in(table), "precious");
  std::ofstream(table) << "\xef\xbb\xbfstep,name,value,wall_time\r\n1,\"x\",2E-1,0\r\n,,,\r\n";
  EXPECT_EQ(rows_in(table), (Rows{{1, "x", 0.2}}));
  std::ofstream(table, std::ios::app) << "2,x,0,5,0\n";
  EXPECT_ERROR(nn::ScalarLog(folder.path(), 1), "line 4 must be");
}

TEST(HtmlReport, RunsShareAChartAndNamesStayText) {
  const TemporaryFolder folder;
  nn::HtmlReport report("<b>");
  for (const char *run : {"a", "b"}) {
    nn::ScalarLog log(folder / run);
    for (unsigned step = 1; step <= 3; ++step) log.add("x'<script>", step, step == 2 ? NAN : step);
    report.add_run(folder / run);
  }
  report.save(folder / "page.html");
  const std::string page = text_in(folder / "page.html");
  EXPECT_EQ(occurrences(page, "<svg"), 1);
  EXPECT_EQ(occurrences(page, "<circle"), 4);
  EXPECT_EQ(occurrences(page, "last 3, least 1, greatest 3, 1 not finite"), 2);
  EXPECT_CONTAINS(page, "x&#39;&#60;script&#62;");
  EXPECT_EQ(occurrences(page, "<script") + occurrences(page, "<b>"), 0);
  EXPECT_ERROR(report.add_run(folder / "page.html"), "it is not a log");
  EXPECT_ERROR(report.add_run(folder.path()), "scalars.csv");
  EXPECT_EQ(report.html(), page);
}

TEST(HtmlReport, DrawsAnyValuesOnASmallPage) {
  const std::vector<std::vector<double>> curves = {
      {0}, {5, 5}, {1e-9, 1}, {-1e299, 1e299}, {5e-324, 0}, std::vector<double>(100000, 2)};
  for (const std::vector<double> &values : curves) {
    nn::HtmlReport report;
    report.add_curve("y", values, "x");
    const std::string page = report.html();
    EXPECT_EQ(occurrences(page, "nan") + occurrences(page, "inf"), 0) << page;
    EXPECT_GE(occurrences(page, "<text"), 4);
    EXPECT_EQ(occurrences(page, "logarithmic"), values[0] == 1e-9 ? 1 : 0);
    EXPECT_LT(page.size(), 20000);
  }
}

TEST(HtmlReport, ShowsTheHistoryAndTheSettingsOfACheckpoint) {
  const TemporaryFolder folder;
  Device::set_default(shared_device("naive"));
  Parameter weight({2}, initializers::Constant(1));
  Model model;
  model.add("weight", weight);
  optimizers::SGD optimizer;
  optimizer.add(model);
  nn::Run run(model, optimizer);
  run.history = {{"held.out", {3, 1, 2}}, {"none", {}}};
  run.settings["heads"] = 4;
  run.save(folder / "run");
  model.save(folder / "model");
  nn::HtmlReport report;
  report.add_run(folder / "run");
  EXPECT_CONTAINS(report.html(), "<h3>held.out</h3>");
  EXPECT_CONTAINS(report.html(), "last 2, least 1, greatest 3");
  EXPECT_CONTAINS(report.html(), "<td>heads<td>4");
  EXPECT_ERROR(report.add_run(folder / "model"), "it holds no run");
}

}  // namespace
}  // namespace primitiv::test
