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
           "\n,,\nname , x , y\n\nRé, 1.5 ,-2\n  \nb,\"1,250.00\",0.25\n,,\n",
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
  EXPECT_ERROR(x_of("Sales, 2020\nx,y\n1,2\n"), "or header_line to the line with the names");
  EXPECT_ERROR(x_of("Sales, by day\nx,y\n1,2\n"), "line 2 has that name, so set the option header_line");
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
  EXPECT_ERROR(read("x,y\n1,2\n\"3,4\n5,\"6\"\n"), "line 3 is never closed");
  EXPECT_ERROR(x_of("x,x\n1,2\n"), "but 2 are");
  EXPECT_ERROR(x_of("a,b\n1,2\n"), "the names in line 1 are [\"a\", \"b\"]");
  EXPECT_ERROR(read("\n,\n"), "no header");
  EXPECT_ERROR(read("PK\x03\x04"), "not a CSV file");
  EXPECT_ERROR(read("x\n", {.encoding = "none"}), "no encoding");
}

TEST_F(Tables, AFileWithoutAHeaderKeepsItsFirstRowOrNamesTheOption) {
  for (const char *text : {"5.1,3\n4.9,2\n", "5.1,3,setosa\n4.9,2,virginica\n", "5,1;3;a\n4,9;2;b\n",
                           "5.1\t3\t\n4.9\t2\tx\n", "5.1,3,?\n4.9,2,7\n", "Some flowers\n5.1,3,\n4.9,2,\n"}) {
    SCOPED_TRACE(text);
    EXPECT_ERROR(read(text), "set the option has_header to false");
    const data::Table table = read(text, {.has_header = false});
    EXPECT_EQ(table.numbers_at({1, 0}), (Floats{3, 5.1, 2, 4.9}));
    EXPECT_EQ(table.numbers({"1"}), (Floats{3, 2}));
  }
  for (const char *text :
       {"p,x\ne,y\ne,x\n", "1.png,cat\n2.png,dog\n", "2020-01-01,rain\n2020-01-02,sun\n", "ann,1990\nbo,3\n"})
    EXPECT_ERROR(read(text), "line 1, the first with 2 cells, is like the rows below it");
  EXPECT_EQ(read("Some flowers,\n,\n5.1,3\n4.9,2\n", {.has_header = false}).numbers_at({1}), (Floats{3, 2}));
  EXPECT_ERROR(x_of("yes,oui\nno,non\n"), "has_header");

  const data::Table table = read("a,1\nb,2\n", {.has_header = false});
  EXPECT_EQ(table.names(), (Names{"0", "1"}));
  EXPECT_EQ(table.text_at(0), (Names{"a", "b"}));
  EXPECT_ERROR(table.text_at(2), "must be below 2, got 2");
  EXPECT_ERROR(table.numbers_at({1, 5}), "must be below 2, got 5");
  EXPECT_ERROR(read("1,2\n3,4,5\n6,7\n", {.has_header = false}), "line 2 has 3");
  EXPECT_ERROR(read("1,2\n", {.header_line = 1, .has_header = false}), "no header_line");
}

TEST_F(Tables, NamesMayBeYearsOrBlank) {
  EXPECT_EQ(read("land,1990,2000\nA,5,6\nB,7,8\n").numbers({"2000"}), (Floats{6, 8}));
  EXPECT_EQ(read("label,0,1,2\n7,0,0,9\n3,1,1,8\n").numbers({"2"}), (Floats{9, 8}));
  for (const char *text :
       {"a,b,\n1,2,x\n3,4,y\n", "Title,,\na,b,\n1,2,x\n3,4,y\n", "a,b,\nc,d,x\ne,f,y\n", "a,b,\n\n1,,x\n3,4,y\n"}) {
    SCOPED_TRACE(text);
    EXPECT_EQ(read(text).names(), (Names{"a", "b", ""}));
    EXPECT_EQ(read(text).text_at(2), (Names{"x", "y"}));
  }
  EXPECT_EQ(x_of("x,\n1,5\n2,6\n"), (Floats{1, 2}));
  EXPECT_EQ(x_of("x,\n1,a\n2,b\n"), (Floats{1, 2}));
  EXPECT_EQ(x_of("x,y,\n1,2,\n3,4,a\n5,6,b\n7,8,c\n"), (Floats{1, 3, 5, 7}));
  EXPECT_EQ(x_of("Who,Sizes,\nname,x,y\na,1,2\nb,3,4\n"), (Floats{1, 3}));
  EXPECT_EQ(read("Title,,\na,b,c\nd,e,f\n").text("c"), Names{"f"});
  EXPECT_ERROR(read("x,y,\n1,2,\n3,4,5,\n6,7,\n"), "line 3 has 4");
}

TEST_F(Tables, AnotherColumnOnlyConfirmsTheUsualDecimalMark) {
  for (const char *text : {"t;x\n1,2;1.250\n", "t,x\n\"1,2\",1.250\n", "t;x\n1.2;1,250\n", "t,x\n\"1,2\",\"1,250\"\n",
                           "t\tx\n1,2\t1.250\n", "t\tx\n1.2\t1,250\n"})
    EXPECT_ERROR(x_of(text), "may have decimals or thousands");
  EXPECT_EQ(x_of("t;x\n1.2;1.250\n"), Floats{1.25});
  EXPECT_EQ(x_of("t,x\n0.5,\"1,250\"\n"), Floats{1250});
  EXPECT_EQ(x_of("t;x\n1,2;1.250e1\n"), Floats{12.5});
}

TEST_F(Tables, ARowOfMissingValuesIsARow) {
  const std::string text = "x,y\n,\n1,2\n,\n\n3,4\n,\n,\n";
  EXPECT_EQ(read(text).numbers({"y"}, -1), (Floats{-1, 2, -1, 4}));
  EXPECT_ERROR(x_of(text), "line 2, column 1 (\"x\"): \"\" is in a row without values");
  EXPECT_EQ(x_of(text, {.skip_empty_rows = true}), (Floats{1, 3}));
  EXPECT_EQ(read("x\ty\n1\t2\n\t\n3\t4\n").rows(), 3);
  EXPECT_EQ(read("x\n1\n\"\"\n2\n\"\"\n").numbers({"x"}, -1), (Floats{1, -1, 2, -1}));
  EXPECT_EQ(x_of("x,y\n1,2\n,\nSource: us\n", {.footer_rows = 1}), Floats{1});
}

TEST_F(Tables, SummaryRowsAreNoData) {
  const std::string table = "t,x,y\na,1,10\nb,2,20\nc,4,70\n";
  for (const char *footer :
       {"Average,2.33,33.3\n", "Total sales,7,100\n", ",7,\n", "Yhteensä,7,100\n", "Max,4,70\n", ",,\nSUM,7,\n"}) {
    EXPECT_ERROR(read(table + footer), "set the option footer_rows to 1");
    EXPECT_EQ(x_of(table + footer, {.footer_rows = 1}), (Floats{1, 2, 4}));
  }
  EXPECT_ERROR(read(table + "Total,7,100\nMean,2.3,33\n", {.footer_rows = 1}), "footer_rows to 2");
  EXPECT_ERROR(read(table + "Total,7,100\nSource: us,,\n"), "line 5 seems to hold totals");
  EXPECT_ERROR(read("t,x\nTotal,7\na,3\nb,4\n"), "skip_lines to {2}");
  const std::string groups = "t,x\na,1\nb,2\nSubtotal,3\nc,4\nd,5\nSubtotal,9\nTotal,12\n";
  EXPECT_ERROR(read(groups), "skip_lines to {4, 7, 8}");
  EXPECT_EQ(x_of(groups, {.skip_lines = {8, 4, 7}}), (Floats{1, 2, 4, 5}));
  EXPECT_EQ(read(groups, {.footer_rows = 0}).rows(), 7);

  for (const char *samples : {"Max,3,15\nd,0,1\n", "Max,4,15\n", "Total Recall,5,5\n", "Total,5,5\nd,0,1\n", "d,7,1\n"})
    EXPECT_GE(read(table + samples).rows(), 4) << samples;
  EXPECT_EQ(x_of("t,x\naverage,1\ngood,5\naverage,2\n"), (Floats{1, 5, 2}));
}

TEST_F(Tables, QuotesKeepTheSpacesInThemAndOtherQuotesAreText) {
  const data::Table table = read("t,\" x \"\n\" a \",\" 1 \"\n \" \" , 2\n24\" screen,3\n\"Big\" Al,4\n");
  EXPECT_EQ(table.text("t"), (Names{" a ", " ", "24\" screen", "\"Big\" Al"}));
  EXPECT_EQ(table.numbers({"x"}), (Floats{1, 2, 3, 4}));
  EXPECT_EQ(read("\"t\";\"u,v\"\n\"a\";\"b,c\"\n").text("u,v"), Names{"b,c"});
  EXPECT_EQ(read("t,x\n\"a,1\n", {.quoting = false}).text("t"), Names{"\"a"});
}

TEST_F(Tables, ATsvFileMayQuoteItsCellsOrNot) {
  EXPECT_EQ(read("t\tx\n\"Hi,\" she said\t1\n\"open\t2\nclose\"\t3\n\"all\"\t4\n").text("t"),
            (Names{"\"Hi,\" she said", "\"open", "close\"", "\"all\""}));
  EXPECT_EQ(read("t\tu\n\"a\tb\"\n").text("u"), Names{"b\""});
  EXPECT_EQ(read("t\tx\n\"a\tb\"\t1\n\"c\nd\"\t2\n\"5\"\"\"\t3\n").text("t"), (Names{"a\tb", "c\nd", "5\""}));
  const std::string either = "t\tx\n\"open\t1\nclose\"\t2\n";
  EXPECT_ERROR(read(either), "line 2 may open a cell of several lines, or be only text; set the option quoting");
  EXPECT_EQ(x_of(either, {.quoting = false}), (Floats{1, 2}));
  EXPECT_EQ(x_of(either, {.quoting = true}), Floats{2});
}

TEST_F(Tables, AnArchiveGivesItsNumbersBesideOtherArrays) {
  const std::string path = fixture_path("data/mixed.npz");
  const auto arrays = data::read_npz(path);
  EXPECT_EQ(arrays.size(), 1);
  EXPECT_EQ(arrays.at("x").to_floats(), (Floats{0, 1, 2}));
  for (const char *name : {"names", "bytes", "objects", "complex", "dates"})
    EXPECT_ERROR(arrays.at(name), "mixed.npz\": its elements must be");
  EXPECT_ERROR(arrays.at("records"), "it holds records");
  EXPECT_ERROR(arrays.at("notes.json"), "not a .npy file");
  EXPECT_ERROR(arrays.at("y"), "no such array; it has [\"x\"]");
  EXPECT_ERROR(data::read_npz(fixture_path("data/strings.npz")), "none of its arrays can be read; as for \"names\"");

  std::string bytes = contents_of(path);
  bytes.replace(bytes.find("<f8"), 3, "<g8");
  EXPECT_ERROR(data::read_npz(write_file(file, bytes)), "cannot unpack \"x\": it is damaged");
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
