#include <fmt/format.h>

#include <spool/io/csv.hpp>
#include <spool/io/libsvm.hpp>

#include <algorithm>
#include <clocale>
#include <cmath>
#include <random>

#include "tests/support/csv.hpp"

using namespace spool;
using namespace spool::test;
using namespace std::string_literals;

namespace {

io::LibsvmData libsvm(const std::string& text, const io::LibsvmOptions& options = {}) {
  return io::load_libsvm(ScratchFile(text).path, options);
}

const std::string birds = "size,home,kind\n1.5,north,tern\n-2,south,gull\n1250.25,north,gull\n";

}  // namespace

TEST_CASE("CSV gives the same tensors however the table was saved") {
  for (const std::string& text : Names{
           birds,
           "\xEF\xBB\xBF" + birds,
           "size,home,kind\r\n1.5,north,tern\r\n-2,south,gull\r\n1250.25,north,gull",
           "size,home,kind\r1.5,north,tern\r-2,south,gull\r1250.25,north,gull\r",
           "size\thome\tkind\n1.5\tnorth\ttern\n-2\tsouth\tgull\n1250.25\tnorth\tgull\n",
           "size;home;kind\n1,5;north;tern\n-2;south;gull\n1.250,25;north;gull\n",
           "sep=;\nsize;home;kind\n1.5;north;tern\n-2;south;gull\n1250.25;north;gull\n",
           "\"size\",\"home\",\"kind\"\n\"1.5\",\"north\",tern\n-2,south,gull\n\"1,250.25\",north,gull\n",
           (" Size , HOME,Kind \n\n 1.5 , north ,tern\n,,\n\u22122,\" "
            "south\",gull\u00a0\n+1.25025E3,north,gull\n\n"),
           "Birds, by size\nSeen in 2024\n\n" + birds,
           "size,home,kind\n1.5,north,tern\n\xEF\xBB\xBFsize,home,kind\n-2,south,gull\n1250.25,north,gull\n",
           "Birds,,\n,,\n" + birds,
           "   size  home   kind\n    1.5  north  tern \n     -2  \"south\" gull\n1250.25  north  gull\n",
           "size,home,kind,\n1.5,north,tern,\n-2,south,gull,\n1250.25,north,gull,\n",
           "size,home,kind\n$1.50,north,tern,\n($2.00),south,gull,\n$1 250.25,north,gull,\n",
           ",size,home,kind\n0,1.5,north,tern\n1,-2,south,gull\n2,1250.25,north,gull\n",
           "kind,size,home\ntern,1.5,north\ngull,-2,south\ngull,1250.25,north\n",
       }) {
    CAPTURE(text);
    const io::CsvData data = csv(text, {.target = "kind"});
    CHECK(same_bits(data.features, floats({1.5, 1, 0, -2, 0, 1, 1250.25, 1, 0}, {3, 3})));
    CHECK(same_bits(data.labels, longs({1, 0, 0})));
    CHECK(data.encoding.target->categories == Names{"gull", "tern"});
  }
}

TEST_CASE("CSV without a header has numbered columns") {
  for (const char* text : {"1.5,2,0\n3,4.5,1\n", "1,5;2;0\n3;4,5;1\n", "A title\n1.5\t2\t0\n3\t4.5\t1\n"}) {
    for (const char* target : {"3", "-1", "Column 3"}) {
      const io::CsvData data = csv(text, {.target = target});
      CHECK(has_values(data.features, {1.5, 2, 3, 4.5}));
      CHECK(same_bits(data.labels, floats({0, 1})));
    }
  }
  CHECK(has_values(csv("1,5;2,5\n3,5;4,5\n").features, {1.5, 2.5, 3.5, 4.5}));
  CHECK(csv("a,x\nb,y\na,y\n").features.size(0) == 3);
  CHECK(csv_refused("1,2\n3,4\n", {"no header", "from 1 to 2"}, {.target = "kind"}));
  CHECK(csv("0,1,2\n3,4,5\n", {.header = true}).features.size(0) == 1);
}

TEST_CASE("CSV cells may hold delimiters, quotes and line ends") {
  const io::CsvData data = csv("n,text\n1,\"a, \"\"b\"\"\nc\"\n2,5'10\"\n");
  CHECK(data.encoding.feature_names() == Names{"n", "text=5'10\"", "text=a, \"b\"\nc"});
  CHECK(data.lines == std::vector<int64_t>{2, 4});
}

TEST_CASE("CSV numbers of any length have the value that strtod gives") {
  std::mt19937 random(1);
  std::string text;
  std::vector<float> expected;
  for (int row = 0; row < 2000; ++row) {
    std::string cell(1 + random() % 20, '0');
    for (char& digit : cell) digit = static_cast<char>('0' + random() % 10);
    if (row % 4 != 0) cell.insert(random() % (cell.size() + 1), 1, '.');
    if (row % 3 == 0) cell.insert(0, 1, '-');
    expected.push_back(static_cast<float>(std::stod(cell)));
    text += cell + ";1\n";
  }
  CHECK(same_bits(csv(text, {.target = "1"}).labels, floats(expected)));
  std::replace(text.begin(), text.end(), '.', ',');
  CHECK(same_bits(csv(text, {.target = "1"}).labels, floats(expected)));
}

TEST_CASE("CSV cells may have any length") {
  for (const size_t size : {254, 255, 256, 70000}) {
    const std::string cell(size, 'x');
    const io::CsvData data = csv(fmt::format("a,b,n\n{0},y{0},1\n{0},z,2\n", cell));
    CHECK(data.encoding.feature_names() == Names{"a=" + cell, "b=y" + cell, "b=z", "n"});
    CHECK(has_values(data.features, {1, 1, 0, 1, 1, 0, 1, 2}));
  }
}

TEST_CASE("CSV categories that look alike are pointed out") {
  CHECK(notes(csv("n,t\n1,Male\n2,male\n"), "\"Male\" and \"male\" in \"t\" are two categories"));
  CHECK(notes(csv("n,t\n1,male.\n2,male\n"), "two categories"));
  const io::CsvData towns =
      csv("town,y\nN\u00eemes,1\nNi\u0302mes,2\nLa Paz,3\nLa\u00a0Paz,4\n", {.target = "y"});
  CHECK(towns.features.size(1) == 4);
  CHECK(notes(towns, "\"Ni\u0302mes\" and \"N\u00eemes\" in \"town\" are two categories"));
  CHECK(notes(towns, "\"La Paz\" and \"La\u00a0Paz\" in \"town\" are two categories"));
}

TEST_CASE("CSV names are found in any letter case of any script") {
  CHECK(has_values(csv("x,\u0426\u0435\u043d\u0430\n1,2\n", {.target = "\u0426\u0415\u041d\u0410"}).labels,
                   {2}));
  CHECK(has_values(csv("x,\"\u00c9t\u00e9\n 1\"\n1,2\n", {.target = "e\u0301t\u00c9_1"}).labels, {2}));
}

TEST_CASE("missing CSV cells follow the rule and are counted") {
  const io::CsvData data = csv("x,t,y\n1,a,1\nNA,,2\n5,b,3\n100,c,\n", {.target = "y"});
  CHECK(has_values(data.features, {1, 1, 0, 3, 0, 0, 5, 0, 1}));
  CHECK(has_values(data.labels, {1, 2, 3}));
  CHECK(data.missing_cells == 2);
  CHECK(notes(data, "2 missing cells"));
  CHECK(notes(data, "dropped 1 row without a target, the first on line 5"));
  CHECK(has_values(csv("x,land\n1,NA\n-9,US\n", {.missing = {"-9"}}).features, {1, 1, 0, 1, 0, 1}));
}

TEST_CASE("CSV columns are left out aloud, or read as text on request") {
  std::string text = "id,none,zip,x\n";
  for (int row = 0; row < 40; ++row)
    text += "n" + std::to_string(row) + ",," + (row < 9 ? "01" : "1") + ",2%\n";
  const io::CsvData data = csv(text, {.text = {"ZIP"}});
  CHECK(data.encoding.feature_names() == Names{"zip=01", "zip=1", "x"});
  CHECK(data.encoding.columns[1].mean == doctest::Approx(0.02));
  CHECK(notes(data, "left out \"id\""));
  CHECK(notes(data, "left out \"none\": it is empty"));
  CHECK(csv(text, {.ignore = {"zip", "x"}, .text = {"id"}}).features.size(1) == 40);
}

TEST_CASE("CSV rows that are no examples are left out aloud") {
  const io::CsvData joined = csv("home,kind\na,x\nhome,kind\nb,y\n", {.target = "kind"});
  CHECK(joined.lines == std::vector<int64_t>{2, 4});
  CHECK(notes(joined, "skipped 1 repeat of the header, the first on line 3"));
  CHECK(csv("0,1\n0,1\n", {.header = true}).features.size(0) == 1);

  std::string text = "home;none;size\n";
  for (int row = 0; row < 10; ++row) text += "a;;1,125\n";
  const io::CsvData totalled = csv(text + "Total;0;11,25\n");
  CHECK(totalled.encoding.feature_names() == Names{"home=a", "size"});
  CHECK(totalled.features.size(0) == 10);
  CHECK(notes(totalled, "dropped line 12, whose \"size\" is the total"));
  CHECK(csv(text + "Total;0;11,25\n", {.drop_totals = false}).features.size(0) == 11);
  CHECK(csv(text + "a;;11,5\n").features.size(0) == 11);
  CHECK(csv(text + "Total;0;11,25\n", {.encoding = totalled.encoding}).features.size(0) == 11);
}

TEST_CASE("CSV numbers that lose whole units in f32 are pointed out") {
  CHECK(notes(csv("x,code\n1,20240100\n2,20240101\n", {.target = "code"}), "on line 3 became 20240100"));
  CHECK(csv("x,y\n0.123456789,1.1e30\n2,20000000\n").notes.empty());
}

TEST_CASE("what is ambiguous in a CSV file is refused with line and column") {
  CHECK(csv_refused("a,b\n1,2\n3,4O\n5,6\n", {"sample: line 3, column 2 (\"b\")", "\"4O\" is not a number"}));
  CHECK(csv_refused("a,b\n1,2\n3\n5,6\n", {"line 3, column 2", "1 cell"}));
  CHECK(csv_refused("a,b\n1,2\n3,4,5\n5,6\n", {"line 3, column 3", "3 cells"}));
  CHECK(csv_refused("a,b\n1,2,3\n4,5,6\n", {"line 2, column 3", "name every column"}));
  CHECK(csv_refused("1\n3,4\n5,6\n", {"line 2"}));
  CHECK(csv_refused("a;b\n7;2\n-1.234;2\n", {"line 3, column 1", "decimal option"}));
  CHECK(csv_refused("a;b\n7;2,5\n1.25;2\n", {"line 3, column 1", "another decimal mark"}));
  CHECK(csv_refused("a;b\n1.234;2\n", {"line 2, column 1", "decimal option"}));
  CHECK(csv_refused("a,b\n\"1,234\",2\n", {"line 2, column 1", "decimal option"}));
  CHECK(csv_refused("a;b\n1.5;2\n1;2,5\n", {"line 3, column 2", "another decimal mark"}));
  CHECK(csv_refused("a,b\n1,5%\n2,5\n", {"line 3, column 2", "unit"}));
  CHECK(csv_refused("a,b\n1,2\n3,1e39\n", {"line 3, column 2", "not finite"}));
  CHECK(csv_refused("a,b\n1,\"x\n2,y\n", {"line 2, column 2", "never closed"}));
  CHECK(csv_refused("a,b\n1,\"x\"y\n", {"line 2, column 2", "closing quote"}));
  CHECK(csv_refused("a,a\n1,2\n", {"line 1, column 2", "rename"}));
  CHECK(csv_refused("1x,2\n3,4\n5,6\n", {"line 1, column 1", "header option"}));
  CHECK(csv_refused("0,1,2\n3,4,5\n", {"line 1", "header option"}));
  CHECK(csv_refused("Ab,aB\n1,2\n", {"fits both"}, {.target = "ab"}));
  CHECK(csv_refused(birds, {"no column \"weight\"", "\"size\", \"home\", \"kind\""}, {.target = "weight"}));
  CHECK(csv_refused("", {"no rows"}));
  CHECK(csv_refused("a,b\n", {"no rows"}));
  CHECK(has_values(csv("a;b\n1.234;2\n", {.decimal = ','}).features, {1234, 2}));
  CHECK(has_values(csv("a;b\n1.234;2,5\n").features, {1234, 2.5}));
}

TEST_CASE("CSV in another character set needs its name, or the mark of UTF-16") {
  const std::string latin = "n,t\n1,caf\xe9\n";
  CHECK(csv_refused(latin, {"line 2, byte 6", "charset"}));
  CHECK(csv(latin, {.charset = "windows-1252"}).encoding.feature_names()[1] == "t=caf\u00e9");
  // Some iconvs let a code beyond Unicode through, but no encoding is saved with it.
  CHECK(refuses([] { csv("n,t\n1,\xf4\x90\x80\x80\n").encoding.to_json(); }, {"not UTF-8"}));
  CHECK(csv("n,t\n1,Hue", {.charset = "windows-1258"}).encoding.feature_names()[1] == "t=Hue");
  CHECK(csv("n,t\n1,\U0010FFFF\n").encoding.feature_names()[1] == "t=\U0010FFFF");
  const std::string wide =
      "\xff\xfex\0\n\0"
      "7\0"s;
  CHECK(has_values(csv(wide).features, {7}));
  CHECK(csv_refused(wide.substr(2), {"UTF-16"}));
  CHECK(has_values(csv(wide.substr(2), {.charset = "UTF-16LE"}).features, {7}));
}

TEST_CASE("a saved encoding gives a new file the same columns") {
  const io::CsvEncoding learned = csv(birds, {.target = "kind"}).encoding;
  const io::CsvOptions options{.encoding = io::CsvEncoding::from_json(learned.to_json())};
  CHECK(options.encoding == learned);

  const io::CsvData data = csv("HOME;extra;Size\nSouth;x;2,5\neast;y;\n", options);
  CHECK(has_values(data.features, {2.5, 0, 1, 1249.75 / 3, 0, 0}, 1e-7));
  CHECK(!data.labels.defined());
  CHECK(notes(data, "\"east\" on line 3"));
  CHECK(has_values(csv("size,home,kind\n1,north,tern\n2,north,\n", options).labels, {1, -100}));
  CHECK(has_values(csv("3,south\n", options).features, {3, 0, 1}));
  CHECK(has_values(csv("3,south,tern\n", options).labels, {1}));
  CHECK(csv_refused("size,kind\n1,tern\n", {"lacks \"home\""}, options));
  CHECK(csv_refused("size,home\nbig,north\n", {"line 2, column 1", "not a number"}, options));
}

TEST_CASE("an encoding remembers what stands for a missing value") {
  const std::string json = csv("x,land\n4,NA\n-9,US\n", {.missing = {"-9"}}).encoding.to_json();
  const io::CsvEncoding encoding = io::CsvEncoding::from_json(json);
  CHECK(has_values(csv("x,land\n-9,NA\n", {.encoding = encoding}).features, {4, 1, 0}));
  CHECK(has_values(csv("x,land\n-9,US\nnone,US\n", {.encoding = encoding, .missing = {"none"}}).features,
                   {4, 0, 1, 4, 0, 1}));
}

TEST_CASE("version 1 of the encoding stays readable") {
  const io::CsvEncoding encoding = io::CsvEncoding::from_json(
      R"({"version":1,"file_columns":3,"missing":["NA"],)"
      R"("target":{"name":"y","position":2,"mean":0.5},"columns":[)"
      R"({"name":"x","position":0,"mean":7.0},{"name":"\"t\"","position":1,"categories":["a","b"]}]})");
  CHECK(has_values(csv("NA,b,1\n", {.encoding = encoding}).features, {7, 0, 1}));
  CHECK(io::CsvEncoding::from_json(encoding.to_json()) == encoding);
  // It knows no decimal mark and no unit.
  CHECK(has_values(csv("3.500\tb\t1\n", {.encoding = encoding}).features, {3.5, 0, 1}));
  CHECK(has_values(csv("3,500;b;1\n", {.encoding = encoding}).features, {3.5, 0, 1}));
  CHECK(!notes(csv("50%,b,1\n", {.encoding = encoding}), "unit"));
  CHECK(refuses([] { io::CsvEncoding::from_json(R"({"version":3})"); }, {"version 3"}));
  CHECK(refuses([] { io::CsvEncoding::from_json("[1"); }, {"not an encoding"}));
}

TEST_CASE("LIBSVM has no phantom column, and base and width can be fixed") {
  CHECK(has_values(libsvm("1 1:5 3:7").features.to_dense(), {5, 0, 7}));
  CHECK(has_values(libsvm("1 0:5 2:7").features.to_dense(), {5, 0, 7}));
  CHECK(has_values(libsvm("1 1:5 3:7", {.base = 0, .width = 5}).features.to_dense(), {0, 5, 0, 7, 0}));
  const io::LibsvmData narrow = libsvm("1 1:5 3:7\n2 2:1", {.width = 2, .drop_extra = true});
  CHECK(has_values(narrow.features.to_dense(), {5, 0, 0, 1}));
  CHECK(narrow.dropped == 1);
}

TEST_CASE("LIBSVM takes comments, qid, rows with only a label, and any order") {
  const io::LibsvmData data =
      libsvm("\xEF\xBB\xBF# title\r\n+1 qid:4 3:.5\t1:-2e1 # 9:9\r\n\r\n-1 qid:4\r\n 0.5 qid:7 2:+3 ");
  CHECK(data.features.is_sparse());
  CHECK(same_bits(data.features.to_dense(), floats({-20, 0, 0.5, 0, 0, 0, 0, 3, 0}, {3, 3})));
  CHECK(same_bits(data.labels, floats({1, -1, 0.5})));
  CHECK(same_bits(data.query_ids, longs({4, 4, 7})));
  CHECK(libsvm("1\n2\n").features.shape() == Shape{2, 0});
}

TEST_CASE("a bad LIBSVM row is refused with line and column") {
  const auto refused = [](const std::string& row, const Names& parts, const io::LibsvmOptions& options = {}) {
    return refuses([&] { libsvm("1 1:1\n" + row, options); }, parts);
  };
  CHECK(refused("1 2:", {"sample: line 2, column 3", "\"2:\""}));
  CHECK(refused("1 2:1,5", {"line 2, column 3", "INDEX:VALUE"}));
  CHECK(refused("1:2 3:4", {"line 2, column 1", "label"}));
  CHECK(refused("1,2 3:4", {"line 2, column 1", "one number"}));
  CHECK(refused("1 2:nan", {"line 2", "not finite"}));
  CHECK(refused("1 2:1 2:3", {"line 2", "index 2 appears twice"}));
  CHECK(refused("1 -2:1", {"line 2", "below 0"}));
  CHECK(refused("1 99999999999:1", {"line 2", "2^32"}));
  CHECK(refused("1 qid:1 2:1", {"line 2", "qid"}));
  CHECK(refused("1 0:1", {"line 2", "below 1"}, {.base = 1}));
  CHECK(refused("1 4:1", {"line 2, column 3", "index 4", "width of 3"}, {.width = 3}));
}

TEST_CASE("numbers in files do not follow the locale") {
  if (std::setlocale(LC_NUMERIC, "de_DE.UTF-8") == nullptr)
    MESSAGE("no German locale here; checking under C");
  const io::CsvEncoding encoding = io::CsvEncoding::from_json(csv("x\n1.5\n2\n").encoding.to_json());
  CHECK(encoding.columns[0].mean == 1.75);
  CHECK(has_values(libsvm("0.5 1:2.25").features.to_dense(), {2.25}));
  std::setlocale(LC_NUMERIC, "C");
}
