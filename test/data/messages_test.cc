// The names and contents of files reach errors and the log as text that cannot steer a terminal.
#include <filesystem>

#include "primitiv/data.h"
#include "test/io/files.h"

namespace primitiv::test {
namespace {

using Messages = InFolder;

TEST_F(Messages, AnErrorEscapesControlCharactersAndKeepsLetters) {
  const std::pair<std::string, std::string> shown[] = {
      {"\x1b]0;title\x07", R"(\x1b]0;title\x07)"}, {"a\r\nb\x7f", R"(a\r\nb\x7f)"}, {"\u009b2J", R"(\x9b2J)"},
      {"\xe2\x80\xaegnp", R"(\u202egnp)"},         {"caf\xe9", R"(caf\xe9)"},       {"café 猫\\", "café 猫\\"}};
  for (const auto &[name, escaped] : shown)
    EXPECT_ERROR(data::read_image(folder / name), "/" + escaped + "\": No such file");
  EXPECT_ERROR(data::read_csv(write_file(file, "x\n\x1b[2J\n")).numbers({"x"}), R"("\x1b[2J" is no number)");
}

TEST_F(Messages, ALongCellMayBeCutWithinACharacter) {
  const data::Table table = data::read_csv(write_file(file, "x\n" + std::string(59, 'a') + "猫\n"));
  EXPECT_ERROR(table.numbers({"x"}), R"(aaa\xe7" is no number)");
}

TEST_F(Messages, AnErrorKeepsItsOwnLines) {
  EXPECT_STREQ(Error("f", 1, std::string("\"a\":\n\tb\0c \"\n", 12)).what(), "f: 1: \"a\":\n\tb\\x00c \"\n");
}

TEST_F(Messages, TheLogEscapesThemToo) {
  const std::string path = folder / "\x1b[2J.npz";
  std::filesystem::copy_file(fixture_path("data/mixed.npz"), path);
  ::testing::internal::CaptureStderr();
  data::read_npz(path);
  EXPECT_CONTAINS(::testing::internal::GetCapturedStderr(), R"(/\x1b[2J.npz" is left out)");
}

}  // namespace
}  // namespace primitiv::test
