// What a column of a table is taken for, and how an encoding carries that to the next file.
#include <fmt/format.h>

#include <spool/ops/views.hpp>

#include <cmath>

#include "tests/support/csv.hpp"

using namespace spool;
using namespace spool::test;

namespace {

/// The options that read a file as `text` was read, by way of JSON.
io::CsvOptions like(const std::string& text, const io::CsvOptions& options = {}) {
  return {.encoding = io::CsvEncoding::from_json(csv(text, options).encoding.to_json())};
}

std::string forty_rows(std::string header, const std::function<std::string(int)>& row) {
  for (int number = 0; number < 40; ++number) header += row(number) + "\n";
  return header;
}

}  // namespace

TEST_CASE("an encoding keeps the decimal mark") {
  io::CsvOptions german = like("mass\tprice\n1.100,5\t10,5\n1.140,5\t11,5\n", {.target = "price"});
  for (const char* text : {"mass\tprice\n3.500\t\n", "mass\n3.500\n", "mass;price\n3.500;\n"})
    CHECK(has_values(csv(text, german).features, {3500}));
  CHECK(has_values(csv("mass\tprice\n3,500\t\n", german).features, {3.5}));
  CHECK(has_values(csv("mass\tprice\n3.5\t\n", german).features, {3.5}));
  CHECK(csv_refused("mass,price\n3.500,\n", {"line 2, column 1", "decimal option"}, german));
  german.decimal = '.';
  CHECK(has_values(csv("mass,price\n3.500,\n", german).features, {3.5}));

  CHECK(has_values(csv("a,b\n3.500,1\n", like("a,b\n\"1,5\",2\n")).features, {3500, 1}));
  CHECK(has_values(csv("a;b\n3,500;1\n", like("a;b\n1.5;2\n")).features, {3500, 1}));
  CHECK(csv_refused("a;b\n3,500;1\n", {"decimal option"}, like("a,b\n1.5,2\n")));
  CHECK(!like("a;b\n1;2\n").encoding->decimal);
}

TEST_CASE("a single column is not cut at its decimal commas") {
  const io::CsvOptions german = like("mass;price\n1,5;10\n", {.target = "price"});
  CHECK(has_values(csv("mass\n3,5\n1.100,5\n", german).features, {3.5, 1100.5}));
  CHECK(has_values(csv("mass\n3\n4,5\n6\n", {.target = "mass"}).labels, {3, 4.5, 6}));
  CHECK(notes(csv("mass\n3,5\n4,5\n"), "if each is one number"));
  CHECK(has_values(csv("mass\n3,5\n4,5\n", {.delimiter = ';'}).features, {3.5, 4.5}));
}

TEST_CASE("a unit other than the encoding's is pointed out") {
  const io::CsvOptions percent = like("share,y\n0%,$1\n5%,$2\n", {.target = "y"});
  const io::CsvData same = csv("share,y\n50%,$3\n", percent);
  CHECK(has_values(same.features, {0.5}));
  CHECK(same.notes.empty());
  CHECK(notes(csv("share,y\n50,\n", percent), "the unit of \"share\" differs: line 2 has \"50\""));
  CHECK(notes(csv("share,y\n50%,\u20ac3\n", percent), "the unit of \"y\" differs"));
  CHECK(notes(csv("x\n50%\n", like("x\n50\n")), "without one"));
}

TEST_CASE("a number that stands for a missing value does so in every spelling") {
  const io::CsvOptions options{.missing = {"-200"}};
  const std::string text = "load;gas\n1,5;2,5\n2,5;-200\n3,5;-200,0\n4,5;3,5\n5,5;-200,000\n";
  CHECK(has_values(csv(text, options).features, {1.5, 2.5, 2.5, 3, 3.5, 3, 4.5, 3.5, 5.5, 3}));
  CHECK(has_values(csv(text, {.target = "gas", .missing = {"-200.0"}}).labels, {2.5, 3.5}));
  CHECK(has_values(csv("load,gas\n1,-2e2\n", like(text, options)).features, {1, 3}));
  CHECK(has_values(csv("a,b\n1.5,\"-200,000\"\n", options).features, {1.5, -200000}));
  CHECK(notes(csv("a,b\n1,-200.0\n", options), "left out \"b\": it is empty"));
  CHECK(csv("a\n7\n-200.0\n", {.text = {"a"}, .missing = {"-200"}}).encoding.feature_names() == Names{"a=7"});
}

TEST_CASE("spaces cut a table that nothing else does") {
  const std::string aligned = "   0.0     0  0\n   0.5     1  1\n  10.0    16  0\n";
  for (const io::CsvOptions& options : {io::CsvOptions{}, io::CsvOptions{.delimiter = ' '}, like(aligned)})
    CHECK(has_values(csv(aligned, options).features, {0, 0, 0, 0.5, 1, 1, 10, 16, 0}));
  CHECK(has_values(csv("1 2 3\n4  6\n", {.delimiter = ' '}).features, {1, 2, 3, 4, 2, 6}));
  CHECK(has_values(csv("1 250\n2 500\n").features, {1250, 2500}));
  CHECK(csv("weight\n12 kg\n15 kg\n").encoding.feature_names() == Names{"weight=12 kg", "weight=15 kg"});
}

TEST_CASE("a date gives its day, weekday and season") {
  const std::string text = "day,sold\n2022-01-01,1\n2024-07-01T18:00:00.0+02:00,2\n,3\n1969-12-31 06:00,4\n";
  const io::CsvOptions options{.target = "sold", .dates = {"day"}};
  const io::CsvData data = csv(text, options);
  const Names names = data.encoding.feature_names();
  CHECK(Names{names[0], names[1], names[7], names[9]} ==
        Names{"day", "day:Monday", "day:Sunday", "day:season cos"});
  CHECK(has_values(select(data.features, 1, 0), {18993, 19905.75, 12966, -0.75}));
  CHECK(has_values(slice(data.features, 1, 1, 8),
                   {0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0}));
  CHECK(has_values(slice(data.features, 1, 8, 10), {0, 1, 0, -1, 0, 0, 0, 1}, 0.02));
  CHECK(same_bits(csv(text, like(text, options)).features, data.features));
  CHECK(same_bits(csv(text, {.target = "sold", .screen = true}).features, data.features));

  for (const io::CsvOptions& as_text : {io::CsvOptions{}, io::CsvOptions{.screen = true, .keep = {"day"}}}) {
    CHECK(csv(text, as_text).encoding.columns[0].is_text());
    CHECK(notes(csv(text, as_text), "the dates option"));
  }
  for (const std::string cell :
       {"01/02/2024", "1.2.24", "3-Feb-24 10:00", "2023-02-29", "2024-01-01 24:00", "2024-01-01 01:00 PM"}) {
    const std::string other = "day,sold\n" + cell + ",1\n";
    CHECK(csv_refused(other, {"line 2, column 1", cell, "YYYY-MM-DD"}, options));
    CHECK(notes(csv(other, {.screen = true}), "\"day\" seems to hold dates"));
  }
  CHECK(csv_refused(text, {"both dates and the target"}, {.target = "day", .dates = {"day"}}));
}

TEST_CASE("a column that counts the rows is pointed out, and screened out on request") {
  for (const int first : {1, -100, 20240000}) {
    const std::string text = forty_rows("", [&](int row) {
      return fmt::format("{},{},{}", std::abs(first + row + row / 7), row % 12, row / 20);
    });
    CHECK(csv(text, {.target = "3"}).features.size(1) == 2);
    CHECK(notes(csv(text, {.target = "3"}), "\"column 1\" seems to number the rows"));
    const io::CsvData screened = csv(text, {.target = "3", .screen = true});
    CHECK(screened.encoding.feature_names() == Names{"column 2"});
    CHECK(notes(screened, "left out \"column 1\""));
    CHECK(csv(text, {.target = "3", .screen = true, .keep = {"1"}}).features.size(1) == 2);
    CHECK(csv(text, {.target = "3", .ignore = {"2"}, .screen = true}).features.size(1) == 1);
    CHECK(csv(text, {.target = "1", .screen = true}).labels.defined());
  }
  const std::string shuffled =
      forty_rows("user_id,size\n", [](int row) { return fmt::format("{0},{0}", row * 17 % 40); });
  CHECK(csv(shuffled, {.screen = true}).encoding.feature_names() == Names{"size"});
}

TEST_CASE("a column of codes is screened out, but a slip is still refused") {
  const auto tickets = [](int every, const char* prefix) {
    return forty_rows("ticket,fare\n", [&](int row) {
      return fmt::format("{}{},8.5", row % every == 1 ? prefix : "", 5100 + 7 * row);
    });
  };
  const io::CsvData data = csv(tickets(4, "XK/"), {.screen = true});
  CHECK(data.encoding.feature_names() == Names{"fare"});
  CHECK(notes(data, "left out \"ticket\": it holds codes such as \"XK/5107\""));
  CHECK(csv_refused(tickets(4, "XK/"), {"not a number"}));
  CHECK(csv_refused(tickets(40, "O"), {"not a number"}, {.screen = true}));
  CHECK(csv_refused(tickets(4, "<"), {"not a number"}, {.screen = true}));
}
