// CSV files as spreadsheets save them, and NumPy's archives.
#include "primitiv/data/csv.h"
#include "primitiv/data/npz.h"
#include "test/io/files.h"

namespace primitiv::test {
namespace {

using Names = std::vector<std::string>;

class Tables : public InFolder {
 protected:
  data::Table read(const std::string &text, const data::CsvOptions &options = {}) const {
    return data::read_csv(write_file(file, text), options);
  }
  Floats x_of(const std::string &text, const data::CsvOptions &options = {}) const {
    return read(text, options).numbers({"x"});
  }
};

TEST_F(Tables, EachWayOfSavingGivesTheCleanFilesResult) {
  for (const char *text : {
           "name,x,y\nRé,1.5,-2\nb,1250,0.25\n",
           "\ufeffname,x,y\r\nRé,1.5,-2\r\nb,1250,0.25",
           "Name,X,Y\rRé,1.5,-2\rb,1250,0.25\r",
           "name;x;y\nRé;1,5;-2\nb;1.250;0,25\n",
           "name\tx\ty\nRé\t1.5\t\u22122\nb\t1\u00a0250\t2.5E-1\n",
           "sep=|\nname|x|y\nRé|+1.5|-2\nb|1'250|.25\n",
           "\"name\",\"x\",\"y\"\n\"Ré\",\"1,5\",\"-2\"\n\"b\",\"1250\",\"0,25\"\n",
           "\n,,\nname , x , y\n\nRé, 1.5 ,-2\n,,\n  \nb,\"1,250.00\",0.25\n,,\n",
           "Sales, by name\nThird quarter\n\nname,x,y\nRé,1.5,-2\nb,1250,0.25\n",
           "Sales, in euros;;;\n;;;\nname;x;y;\nRé;1,5;-2;\nb;1250;0,25;\n",
           ",y,name,x\n0,-2,Ré,1.5\n1,0.25,b,1250\n",
       }) {
    SCOPED_TRACE(text);
    const data::Table table = read(text);
    EXPECT_EQ(table.rows(), 2);
    EXPECT_EQ(table.text("name"), (Names{"Ré", "b"}));
    EXPECT_EQ(table.numbers({"y", "x"}), (Floats{-2, 1.5, 0.25, 1250}));
  }
}

TEST_F(Tables, QuotesHoldSeparatorsAndLinesAndOneColumnNeedsNoSeparator) {
  const data::Table table = read("t,x\r\n\"a,\"\"b\"\"\r\n\r\nc\",1\r\nd,two\r\n");
  EXPECT_EQ(table.text("t"), (Names{"a,\"b\"\n\nc", "d"}));
  EXPECT_ERROR(table.numbers({"x"}), "the file\": line 5, column 2 (\"x\"): \"two\" is no number");
  EXPECT_EQ(x_of("x\n1,5\n2,5\n"), (Floats{1.5, 2.5}));
  EXPECT_EQ(x_of("x\n1\n2,5\n3\n"), (Floats{1, 2.5, 3}));
  EXPECT_EQ(read("t\na\nb;c\nd\n").text("t"), (Names{"a", "b;c", "d"}));
  EXPECT_EQ(read("w, kg;h, cm\n1,5;2,5\n").names(), (Names{"w, kg", "h, cm"}));
  EXPECT_EQ(read("x,y\n").rows(), 0);
}

TEST_F(Tables, WhatIsAmbiguousNamesItsCauseAndAnOptionSettlesIt) {
  EXPECT_ERROR(x_of("x;y\n1,250;1\n"), "\"1,250\" may have decimals or thousands; set the option decimal");
  EXPECT_ERROR(x_of("x,y\n\"1,250\",1\n"), "decimals or thousands");
  EXPECT_EQ(x_of("x;y\n1,250;1\n", {.decimal = '.'}), Floats{1250});
  EXPECT_EQ(x_of("x;y\n1,250;0,5\n"), Floats{1.25});
  EXPECT_EQ(x_of("x,y\n1.250,1\n"), Floats{1.25});
  EXPECT_ERROR(x_of("x;y\n1,5;1\n2.5;1\n"), "line 3, column 1 (\"x\"): \"2.5\" has another decimal mark");

  EXPECT_ERROR(read("a,b;c\nd,e;f\n"), "both ',' and ';' could separate");
  EXPECT_EQ(read("a,b;c\nd,e;f\n", {.separator = ';'}).text("c"), Names{"f"});
  EXPECT_ERROR(x_of("Sales, 2020\nx,y\n1,2\n"), "line 2 has that name, so set the option header_line");
  EXPECT_EQ(x_of("Sales, 2020\nx,y\n1,2\n", {.header_line = 2}), Floats{1});
  const std::string with_totals = "t,x\na,1\nb,2\nTotal:,3\n";
  EXPECT_ERROR(read(with_totals), "line 4 seems to hold totals");
  EXPECT_EQ(x_of(with_totals, {.footer_rows = 1}), (Floats{1, 2}));
  EXPECT_EQ(x_of(with_totals, {.footer_rows = 0}), (Floats{1, 2, 3}));
  EXPECT_EQ(x_of("X,x\n1,2\n"), Floats{2});
  EXPECT_ERROR(read("1,2\n3,4\n"), "has only numbers");
  EXPECT_ERROR(read("t\nR\xe9\n"), "line 2 is not UTF-8 text");
  EXPECT_EQ(read("t\nR\xe9\n", {.encoding = "WINDOWS-1252"}).text("t"), Names{"Ré"});
  const std::string wide(
      "\xff\xfex\0\n\0"
      "7\0",
      8);
  EXPECT_ERROR(read(wide), "set the option encoding");
  EXPECT_EQ(x_of(wide, {.encoding = "UTF-16"}), Floats{7});
}

TEST_F(Tables, WhatIsWrongIsRefusedWithItsLine) {
  for (const std::string cell : {"1.2.3", "12 34", "5%", "0x10", "1e", "-", "inf", "--1", "2020-01-02"})
    EXPECT_ERROR(x_of("x,y\n1,1\n" + cell + ",1\n"), "line 3, column 1 (\"x\"): \"" + cell + "\" is no number");
  EXPECT_ERROR(x_of("x\n1e39\n"), "too large");
  EXPECT_ERROR(x_of("x,y\n,1\n"), "missing cells");
  EXPECT_EQ(read("x,y\nNA,1\n2,\n").numbers({"x", "y"}, -1), (Floats{-1, 1, 2, -1}));
  EXPECT_ERROR(read("x,y\n1,2\n3\n"), "line 3 has 1");
  EXPECT_ERROR(read("x,y\n1,2\n3,4,5\n"), "line 3 has 3");
  EXPECT_ERROR(read("x,y\n1,2\n\"3,4\n5,6\n"), "line 3 is never closed");
  EXPECT_ERROR(read("x,y\n1,2\n3\",4\n"), "line 3 has a stray quote");
  EXPECT_ERROR(x_of("x,x\n1,2\n"), "but 2 are");
  EXPECT_ERROR(x_of("a,b\n1,2\n"), "the names in line 1 are [\"a\", \"b\"]");
  EXPECT_ERROR(read("\n,\n"), "no header");
  EXPECT_ERROR(read("PK\x03\x04"), "not a CSV file");
  EXPECT_ERROR(read("x\n", {.encoding = "none"}), "no encoding");
}

TEST_F(Tables, AnArchiveGivesItsArraysOrNamesItsFault) {
  const std::string path = fixture_path("data/plain.npz");
  const auto arrays = data::read_npz(path);
  EXPECT_EQ(arrays.size(), 2);
  EXPECT_EQ(arrays.at("x").shape, (std::vector<std::size_t>{3, 2}));
  EXPECT_EQ(arrays.at("x").to_floats(), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(arrays.at("y.z").to_ids(), Ids{7});
  EXPECT_ERROR(data::read_npz(path, 200), "at most 200 bytes");

  std::string bytes = contents_of(path);
  EXPECT_ERROR(data::read_npz(write_file(file, bytes.substr(0, 300))), "cut off or damaged");
  ++bytes[bytes.find('\n', bytes.find("shape")) + 1];
  EXPECT_ERROR(data::read_npz(write_file(file, bytes)), "cannot unpack \"x\": it is damaged");
  EXPECT_ERROR(data::read_npz(write_file(file, "\x93NUMPY")), "it looks like a .npy file");
}

}  // namespace
}  // namespace primitiv::test
