#include "io/src/json.hpp"

#include <nlohmann/json.hpp>
#include <spool/io/csv.hpp>

#include <algorithm>

#include "io/internal/file.hpp"

namespace spool::detail {
namespace {

using Json = nlohmann::json;

/// The parser's message without its code, and without the input that it quotes at any length.
std::string reason_of(const Json::exception& error) {
  const std::string message = error.what();
  return excerpt(message.substr(message.find("] ") + 2), 200);
}

/// Reads a header as it streams by: a tree of the whole takes 1.2 GB for a crafted header of 16 MB, and
/// would hide a repeated key.
class HeaderReader final : public Json::json_sax_t {
 public:
  HeaderReader(const std::string& path, SafetensorsHeader& header) : path_(path), header_(header) {}

  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool end_array() override { return --depth_ > 0; }
  bool end_object() override {
    if (--depth_ == 1 && !in_metadata() && (seen_ != all_fields || entry().offsets.size() != 2)) refuse();
    return true;
  }

  bool key(std::string& key) override {
    if (depth_ == 1) name_ = key;
    if (depth_ != 2) return true;
    key_ = key;
    field_ = key == "dtype" ? dtype : key == "shape" ? shape : key == "data_offsets" ? offsets : other;
    if (in_metadata() ? header_.metadata.contains(key) : (seen_ & field_) != 0) {
      fail(path_, "its header repeats the key {} in {}", excerpt(key), excerpt(name_));
    }
    seen_ |= field_;
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == 2 && in_metadata()) {
      header_.metadata[key_] = std::move(value);
    } else if (depth_ == 2 && field_ == dtype) {
      entry().dtype = std::move(value);
    } else {
      return skip();
    }
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (depth_ != 3 || field_ == other) return skip();
    std::vector<uint64_t>& list = field_ == shape ? entry().shape : entry().offsets;
    if (list.size() == longest_list) refuse();
    list.push_back(value);
    return true;
  }

  bool null() override { return (depth_ == 1 && in_metadata()) || skip(); }
  bool boolean(bool /*value*/) override { return skip(); }
  bool number_integer(int64_t /*value*/) override { return skip(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return skip(); }
  bool binary(Json::binary_t& /*value*/) override { return skip(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    fail(path_, "its header is not JSON: {}", reason_of(error));
  }

 private:
  enum Field : unsigned { other = 0, dtype = 1, shape = 2, offsets = 4, all_fields = 7 };
  static constexpr size_t longest_list = 64;
  static constexpr int deepest = 64;

  bool in_metadata() const { return name_ == "__metadata__"; }
  HeaderEntry& entry() { return header_.entries.back(); }

  bool open(bool is_object) {
    if (depth_ < 2 && !is_object) refuse();
    if (depth_ == 1 && !in_metadata()) {
      header_.entries.push_back({.name = name_});
      seen_ = 0;
    }
    const bool is_known_list = depth_ == 2 && !is_object && !in_metadata() && field_ >= shape;
    if (depth_ >= 2 && !is_known_list) skip();
    if (++depth_ > deepest) refuse();
    return true;
  }

  /// A tensor may have further fields, as the format's own reader allows.
  bool skip() const {
    if (depth_ < 2 || in_metadata() || field_ != other) refuse();
    return true;
  }

  [[noreturn]] void refuse() const {
    if (depth_ == 0) fail(path_, "its header is not a JSON object");
    if (in_metadata()) fail(path_, "its __metadata__ does not map text to text");
    fail(path_, "tensor {} needs a dtype, a shape of whole numbers from 0, and two data_offsets",
         excerpt(name_));
  }

  const std::string& path_;
  SafetensorsHeader& header_;
  std::string name_;
  std::string key_;
  Field field_ = other;
  unsigned seen_ = 0;
  int depth_ = 0;
};

std::string dumped(std::string_view who, const Json& json) {
  try {
    return json.dump();
  } catch (const Json::exception& error) {
    fail(who, "a name or a text is not UTF-8: {}", reason_of(error));
  }
}

/// Version 1 has no decimal mark, delimiter, units or dates.
constexpr int encoding_version = 2;

Json column_to_json(const io::CsvColumn& column) {
  Json json{{"name", column.name}, {"position", column.position}};
  if (column.is_text()) {
    json["categories"] = column.categories;
  } else {
    json["mean"] = column.mean;
  }
  if (column.unit) json["unit"] = *column.unit;
  if (column.is_date) json["is_date"] = true;
  return json;
}

int64_t integer_at(const Json& json, const char* key) {
  if (!json.at(key).is_number_integer()) fail("CsvEncoding::from_json", "{} is not a whole number", key);
  return json.at(key).get<int64_t>();
}

std::optional<char> character_at(const Json& json, const char* key, std::string_view allowed = {}) {
  if (!json.contains(key)) return {};
  const std::string text = json.at(key).get<std::string>();
  if (text.size() != 1 || (!allowed.empty() && allowed.find(text) == std::string_view::npos))
    fail("CsvEncoding::from_json", "{} cannot be {}", key, excerpt(text));
  return text[0];
}

io::CsvColumn column_from_json(const Json& json) {
  io::CsvColumn column{.name = json.at("name").get<std::string>(), .position = integer_at(json, "position")};
  if (json.contains("categories")) {
    json.at("categories").get_to(column.categories);
  } else {
    json.at("mean").get_to(column.mean);
    if (json.contains("unit")) column.unit = json.at("unit").get<std::string>();
    column.is_date = json.value("is_date", false);
  }
  return column;
}

}  // namespace

SafetensorsHeader parse_safetensors_header(const std::string& path, std::string_view json) {
  // The parser would take seconds to quote millions of these in an error.
  constexpr int64_t most_controls = 1'000'000;
  if (std::count_if(json.begin(), json.end(), [](unsigned char byte) { return byte < ' '; }) >
      most_controls) {
    fail(path, "its header has more than the limit of {} line breaks, tabs and the like", most_controls);
  }
  SafetensorsHeader header;
  HeaderReader reader(path, header);
  Json::sax_parse(json.data(), json.data() + json.size(), &reader);
  return header;
}

std::string to_json(const std::string& path, const SafetensorsHeader& header) {
  Json json = Json::object();
  if (!header.metadata.empty()) json["__metadata__"] = header.metadata;
  for (const HeaderEntry& entry : header.entries) {
    json[entry.name] = {{"dtype", entry.dtype}, {"shape", entry.shape}, {"data_offsets", entry.offsets}};
  }
  return dumped(path, json);
}

}  // namespace spool::detail

namespace spool::io {

std::string CsvEncoding::to_json() const {
  detail::Json json{{"version", detail::encoding_version},
                    {"file_columns", file_columns},
                    {"missing", missing},
                    {"target", target ? detail::column_to_json(*target) : detail::Json()},
                    {"columns", detail::Json::array()}};
  if (decimal) json["decimal"] = std::string(1, *decimal);
  if (delimiter) json["delimiter"] = std::string(1, *delimiter);
  for (const CsvColumn& column : columns) json["columns"].push_back(detail::column_to_json(column));
  return detail::dumped("CsvEncoding::to_json", json);
}

CsvEncoding CsvEncoding::from_json(const std::string& json) {
  const char* const who = "CsvEncoding::from_json";
  try {
    const auto root = detail::Json::parse(json.data(), json.data() + json.size());
    if (const int64_t version = detail::integer_at(root, "version");
        version < 1 || version > detail::encoding_version) {
      detail::fail(who, "the encoding has version {}, but this Spool reads only versions 1 to {}", version,
                   detail::encoding_version);
    }
    CsvEncoding encoding{.file_columns = detail::integer_at(root, "file_columns")};
    encoding.decimal = detail::character_at(root, "decimal", ".,");
    encoding.delimiter = detail::character_at(root, "delimiter");
    root.at("missing").get_to(encoding.missing);
    if (!root.at("target").is_null()) encoding.target = detail::column_from_json(root.at("target"));
    if (encoding.target && encoding.target->is_date) detail::fail(who, "the target cannot be a date");
    for (const auto& column : root.at("columns"))
      encoding.columns.push_back(detail::column_from_json(column));
    return encoding;
  } catch (const detail::Json::exception& error) {
    detail::fail(who, "not an encoding: {}", detail::reason_of(error));
  }
}

}  // namespace spool::io
