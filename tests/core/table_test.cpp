#include <random>
#include <stepgrad/core.hpp>
#include <stepgrad/core/io/cell_numbers.hpp>

#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using Names = std::vector<std::string>;

namespace {

Tensor all_numbers(const std::string& text, const TableOptions& options = {}) {
  const Table table("t.csv", text, options);
  return table.numbers(arange(std::ssize(table.columns())).to_vector<int64_t>(), float64);
}

std::vector<double> values_in(const std::string& text, const TableOptions& options = {}) {
  return all_numbers(text, options).to_vector<double>();
}

}  // namespace

TEST_CASE("tables as spreadsheets save them give the clean file's result") {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("a\tb\tkind\r\n1.5\t1200\tx\r\n-2\t0.25\tcaf\xe9\r\n"))
    utf16 += {c, 0};
  const Names files = {
      "a,b,kind\n1.5,1200,x\n-2,0.25,café\n",
      "a,b,kind\r\n1.5,1200,x\r\n-2,0.25,café",
      "a,b,kind\r1.5,1200,x\r-2,0.25,café\r",
      "\xef\xbb\xbf\"a\",\"b\",\"kind\"\n\"1.5\",\"1,200\",\"x\"\n\"-2\",\"0.25\",\"café\"\n",
      "a;b;kind\n1,5;1.200;x\n-2;0,25;café\n",
      "a;b;kind\n1,5;1\u00a0200,0;x\n-2;2,5E-1;café\n",
      "a,b,kind\n\"1,5\",1200,x\n-2,\"0,25\",café\n",
      "a\tb\tkind\n+1.5\t1.2e3\tx\n-2.\t.25\tcafé\n",
      "a | b | kind\n1.5 | 1200 | x\n-2 | 0.25 | café\n",
      "A , B , Kind \n 1.5, 1200, \"x\" \n\n  \n-2, 0.25, café\n\n",
      "Flowers, by size\n\na,b,kind\n1.5,1200,x\n-2,0.25,café\n",
      "\"Iris\" data;;\n;;\na;b;kind\n1,5;1200;x\n;;\n-2;0,25;café\n;;\n",
      "Exported,today\nRows,2\na,b,kind\n1.5,1200,x\n-2,0.25,café\n",
      "sep=;\na;b;kind;\n1.5;1200;x;\n-2;0.25;café;\n",
      ",a,b,kind\n0,1.5,1200,x\n1,-2,0.25,café\n",
      "kind,note,b,a\nx,\"two\r\nlines, \"\"quoted\"\"\",1200,1.5\ncafé,,0.25,-2\n",
      "a\u00a0,\u200bb,KIND\n1.5,1200,x\n\u22122,0.25,café\n",
      utf16};
  for (const std::string& file : files) {
    CAPTURE(file);
    const Table table("t.csv", file);
    CHECK(table.numbers(table.find({"a", "b"})).to_vector() ==
          std::vector<float>{1.5, 1200, -2, 0.25});
    CHECK(table.text(table.find({"kind"})[0]) == Names{"x", "café"});
  }
}

TEST_CASE("a bad cell is named by its line and column") {
  const std::string start = "Title\r\n\r\na,b\r\n1,2\r\n\r\n";
  for (const std::string cell :
       {"n/a", "NaN", "inf", "#DIV/0!", "1e999", "1.2.3", "0x10", "12 kg", "+-1", "--1"}) {
    CHECK_THROWS_WITH(all_numbers(std::string(start).append("3,").append(cell)),
                      mentions("'t.csv', line 6, column 'b'") && mentions(cell));
  }
  CHECK_THROWS_WITH(all_numbers(start + ",4"), mentions("line 6, column 'a': got an empty cell"));
  CHECK_THROWS_WITH(all_numbers(start + "3"), mentions("line 6, column 'b'"));
  CHECK_THROWS_WITH(all_numbers(start + "3,4,5"), mentions("line 6: got 3 cells, expected 2"));
  CHECK_THROWS_WITH(all_numbers(start + "3,\"4\n5,6"), mentions("line 6 has a quote"));
  CHECK_THROWS_WITH(all_numbers(start + "3,\"4\"5"), mentions("line 6 has text after"));
  CHECK_THROWS_WITH(Table("t.csv", start + "3,1e60").numbers({1}), mentions("too large"));
  CHECK_THROWS_WITH(Table("t.csv", start + "3,").text(1), mentions("line 6, column 'b'"));
  // A row with a gap is not taken for a title.
  CHECK_THROWS_WITH(all_numbers("1,,3\n4,5,6\n7,8,9\n"), mentions("line 1, column 2"));
}

TEST_CASE("a mark that could be for decimals or for thousands is not guessed") {
  CHECK_THROWS_WITH(all_numbers("a;b\n1,234;5\n"), mentions("line 2") && mentions("decimal"));
  CHECK_THROWS_WITH(all_numbers("a;b\n1.234;5\n"), mentions("'1.234'"));
  CHECK_THROWS_WITH(all_numbers("a;b\n1,5;2.5\n"), mentions("decimal mark is ','"));
  CHECK(values_in("a;b\n1,234;5\n", {.decimal = ','}) == std::vector<double>{1.234, 5});
  CHECK(values_in("a;b\n1,234;5\n", {.decimal = '.'}) == std::vector<double>{1234, 5});
  CHECK(values_in("a;b\n1,234;0,125\n") == std::vector<double>{1.234, 0.125});
  CHECK(values_in("a\tb\n1.234\t5\n") == std::vector<double>{1.234, 5});
  CHECK(parse_number("-1,234,567.5", '.') == -1234567.5);
  for (const char* cell : {"12,34", "1234,567", ",123", "1,234,", "1.5,000", ""})
    CHECK_FALSE(parse_number(cell, '.'));
}

TEST_CASE("a first line of numbers is data, unless it is said to be the header") {
  const std::string text = "400,410,kind\n1,2,x\n";
  CHECK(Table("t.csv", text).rows() == 2);
  CHECK(Table("t.csv", text).find({"3", "column 1"}) == std::vector<int64_t>{2, 0});
  CHECK(Table("t.csv", text, {.header = true}).find({"410"})[0] == 1);
  CHECK(Table("t.csv", text, {.known_columns = {"kind"}}).rows() == 1);
  CHECK(values_in("Rows,one\na,b\n1,2\n", {.skip_lines = 1}) == std::vector<double>{1, 2});
  CHECK(values_in(" 1  2\n3 4 \n", {.separator = ' '}) == std::vector<double>{1, 2, 3, 4});
}

TEST_CASE("what is not a table is refused with the reason") {
  CHECK_THROWS_WITH(Table("t.csv", ""), mentions("empty"));
  CHECK_THROWS_WITH(Table("t.csv", "a,b\n,\n"), mentions("no rows"));
  CHECK_THROWS_WITH(Table("t.xlsx", "PK\x03\x04"), mentions("save it as CSV"));
  CHECK_THROWS_WITH(Table("t.csv", "a\ncaf\xe9\n"), mentions("line 2") && mentions("windows-1252"));
  CHECK(Table("t.csv", "a\ncaf\xe9\n", {.encoding = "windows-1252"}).text(0)[0] == "café");
  CHECK_THROWS_WITH(Table("t.csv", "a,a\n1,2\n").find({"a"}), mentions("several"));
  CHECK_THROWS_WITH(Table("t.csv", "a,b\n1,2\n").find({"c"}), mentions("'a', 'b'"));
  const Scratch scratch;
  CHECK_THROWS_WITH(read_table(scratch.write("t.csv", "a\n1\n"), {.max_bytes = 3}),
                    mentions("limit"));

  // Its size as numbers would be the square of its size as text.
  std::string wide = "a", tall;
  for (int i = 0; i < 20'000; ++i) {
    wide += ",a";
    tall += "\n1";
  }
  CHECK_THROWS_WITH(Table("t.csv", wide + tall), mentions("line 2"));
  for (const char separator : {',', ';'}) {
    CHECK_THROWS_WITH(Table("t.csv", "Title\n1" + std::string(1'000'000, separator) + "2"),
                      mentions("line 2 has more than 262144 cells"));
  }
}

TEST_CASE("texts that read alike have one key") {
  for (const char* text :
       {"cafe\u0301 noir", " café\u00a0noir", "café \t noir\n", "caf\u00adé noir"})
    CHECK(spelling_key(text) == "café noir");
  CHECK(spelling_key("\u1112\u1161\u11ab") == "\ud55c");
  for (const std::string other : {"Café", "x²", " ", "\t", "", "caf\xe9"})
    CHECK(spelling_key(other) == other);
  CHECK(Table("t.csv", "n,GRÖSSE\n1,2\n").find({"gro\u0308ße"})[0] == 1);
}

TEST_CASE("any text gives a table or a FileError") {
  std::mt19937 random(1);
  const std::string letters = ",,;\t\"\"\n\n\r .-e1120a";
  int read = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text(random() % 24, ' ');
    for (char& c : text) c = letters[random() % letters.size()];
    try {
      read += all(isfinite(all_numbers(text))).item<bool>() ? 1 : -10'000;
    } catch (const FileError&) {
      continue;
    }
  }
  CHECK(read > 50);
}

TEST_CASE("any choice of columns gives the numbers that strtod does") {
  std::mt19937 random(2);
  constexpr int rows = 200, width = 30;
  std::string text;
  std::vector<double> expected;
  for (int i = 0; i < rows * width; ++i) {
    std::string cell = random() % 2 == 0 ? "-" : "";
    for (auto n = random() % 9 + 1; n > 0; --n) cell += std::to_string(random() % 10);
    for (auto n = random() % 12, all = n; n > 0; --n)
      cell += (n == all ? "." : "") + std::to_string(random() % 10);
    expected.push_back(std::strtod(cell.c_str(), nullptr));
    text += (random() % 15 == 0 ? " \"" + cell + '"' : cell) + ((i + 1) % width == 0 ? "\n" : ",");
  }
  const Table table("t.csv", text);
  const Tensor all = tensor(expected).view({rows, width});
  for (int64_t column = 0; column < width; ++column) {
    const std::vector<int64_t> chosen{column, column / 3, column};
    check_equal(table.numbers(chosen, float64), index_select(all, 1, tensor(chosen)));
  }
}

TEST_CASE("a long table gives the same numbers, and the same first error, on any threads") {
  std::string text = "a,b\n";
  for (int i = 0; i < 8000; i += 2) text += std::to_string(i) + "," + std::to_string(i + 1) + "\n";
  with_threads(GENERATE(1, 3), [&] {
    check_equal(all_numbers(text).flatten(), arange(8000, float64));
    CHECK_THROWS_WITH(all_numbers("a,b\n0,?\n" + text.substr(4) + "0,!\n"), mentions("line 2,"));
  });
}

TEST_CASE("text stays text in a CSV cell and in a message") {
  for (const std::string formula : {"=1+1", "+A1", "-2+3", "@SUM(A1)", " =1"})
    CHECK(csv_cell(formula) == "'" + formula);
  CHECK(csv_cell("\t=1") == "\"'\t=1\"");
  CHECK(csv_cell("-1") == "-1");
  for (const std::string label : {"a,b", "say \"hi\"", "two\nlines", "x;=1", "plain"})
    CHECK(Table("t.csv", "n,label\n1," + csv_cell(label)).text(1)[0] == label);
  CHECK(in_quotes("\x1b[31mred\n\u009b") == "'\\x1b[31mred\\x0a\\x9b'");
  CHECK(in_quotes("1\u00a0\u202ecaf\xe9") == "'1\\u00a0\\u202ecaf\\xe9'");
  CHECK(in_quotes(std::string(59, 'a') + "é") == "'" + std::string(59, 'a') + "...'");
}
