#include <spool/io/checkpoint.hpp>
#include <spool/io/libsvm.hpp>
#include <spool/io/tensor_files.hpp>
#include <spool/spool.hpp>

#include <zlib.h>

#include <cmath>
#include <filesystem>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

using namespace spool;
using namespace spool::test;
using namespace std::string_literals;

namespace {

constexpr DType all_dtypes[] = {DType::f32, DType::f64, DType::f16, DType::bf16,   DType::i8,
                                DType::u8,  DType::i32, DType::i64, DType::boolean};

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape, size_t begin,
                  size_t end) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" +
         std::to_string(begin) + "," + std::to_string(end) + "]}";
}

Tensor load_one(const std::string& dtype, const std::string& shape, const std::string& data) {
  const ScratchFile file(safetensors("{" + entry("t", dtype, shape, 0, data.size()) + "}", data));
  return io::load_safetensors(file.path).at("t");
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false, char version = 1) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': " + shape + ", }\n";
  const std::string length = bytes_of<uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4);
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

Tensor load_npy(const std::string& bytes) { return io::load_npy(ScratchFile(bytes).path); }
Tensor load_idx(const std::string& bytes) { return io::load_idx(ScratchFile(bytes).path); }

std::string gzipped(std::string bytes) {
  std::string packed(bytes.size() + 64, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size()),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

const std::string idx_2x3 = "\0\0\x08\2\0\0\0\2\0\0\0\3\1\2\3\4\5\xff"s;

}  // namespace

TEST_CASE("safetensors keeps every dtype, scalars, empty and strided tensors, and metadata") {
  std::map<std::string, Tensor> tensors{{"scalar", full({}, 2.5)},
                                        {"empty", zeros({0, 3})},
                                        {"strided", transpose(reshape(arange(6), {2, 3}), 0, 1)},
                                        {"a \"name\"\\ </\u00e9>\n", ones({1}).requires_grad_()}};
  for (const DType dtype : all_dtypes) tensors[name_of(dtype)] = arange(3).to(dtype);
  const io::Metadata metadata{{"format", "pt"}, {"\"", "\\\n"}};
  const ScratchFile file("");
  io::save_safetensors(file.path, tensors, metadata);
  const auto loaded = io::load_safetensors(file.path);
  REQUIRE(loaded.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) CHECK(same_bits(loaded.at(name), tensor));
  CHECK(io::load_safetensors_metadata(file.path) == metadata);
  CHECK(read_bytes(file.path)[0] % 8 == 0);

  io::save_safetensors(file.path, {});
  CHECK(io::load_safetensors(file.path).empty());
}

TEST_CASE("safetensors loads after a header of odd length, in any order, with unknown fields") {
  std::string header = R"({"b":{"x":[{"dtype":1}],"data_offsets":[4,8],"shape":[],"dtype":"F32"},)" +
                       entry("a", "F32", "1", 0, 4) + "}";
  header.resize(header.size() | 1, ' ');
  const auto loaded = io::load_safetensors(ScratchFile(safetensors(header, bytes_of({1.5F, -2.0F}))).path);
  CHECK(has_values(loaded.at("a"), {1.5}));
  CHECK(has_values(loaded.at("b"), {-2}));
}

TEST_CASE("a dtype that Spool lacks is widened if that loses nothing, and else refused by name") {
  CHECK(same_bits(load_one("I16", "2", bytes_of<int16_t>({-32768, 7})), tensor<int32_t>({-32768, 7})));
  CHECK(same_bits(load_one("U16", "2", bytes_of<uint16_t>({65535, 7})), tensor<int32_t>({65535, 7})));
  CHECK(same_bits(load_one("U32", "2", bytes_of<uint32_t>({4294967295, 7})), longs({4294967295, 7})));
  CHECK(same_bits(load_one("U64", "1", bytes_of<uint64_t>({INT64_MAX})), longs({INT64_MAX})));
  CHECK(has_values(load_one("F8_E4M3", "4", "\x7e\xb8\x01\x7f"), {448, -1, 0x1p-9, NAN}));
  CHECK(has_values(load_one("F8_E5M2", "4", "\x7b\xfc\x01\x7d"), {57344, -INFINITY, 0x1p-16, NAN}));
  CHECK(same_bits(load_one("BOOL", "2", "\0\7"s), tensor<bool>({false, true})));
  CHECK(refuses([] { load_one("U64", "1", bytes_of<uint64_t>({UINT64_MAX})); }, {"\"t\"", "U64", "i64"}));
  CHECK(refuses([] { load_one("C64", "1", "12345678"); }, {"\"t\"", "C64"}));
  CHECK(refuses([] { load_npy(npy("'<c8'", "(1,)", "12345678")); }, {"<c8", "complex"}));
  CHECK(refuses([] { load_npy(npy("'|O'", "(1,)", "12345678")); }, {"Python objects"}));
  CHECK(refuses([] { load_npy(npy("[('a', '<f4')]", "(1,)", "1234")); }, {"structured"}));
}

TEST_CASE("safetensors refuses a header that does not describe its data") {
  const auto refused = [](const std::string& header, size_t data_bytes, const std::string& part) {
    const ScratchFile file(safetensors(header, std::string(data_bytes, '\0')));
    return refuses([&] { io::load_safetensors(file.path); }, {file.path, part});
  };
  const std::string first = "{" + entry("a", "F32", "2", 0, 8);
  CHECK(refused(first + "," + entry("b", "F32", "2", 4, 12) + "}", 12, "overlaps"));
  CHECK(refused(first + "," + entry("b", "F32", "1", 12, 16) + "}", 16, "gap"));
  CHECK(refused(first + "," + entry("a", "F32", "1", 8, 12) + "}", 12, "twice"));
  CHECK(refused(first + "}", 9, "too long"));
  CHECK(refused(first, 8, "not JSON"));
  CHECK(refused("{" + entry("a", "F32", "3", 0, 8) + "}", 8, "takes 12 bytes"));
  CHECK(refused("{" + entry("a", "U8", "1099511627776", 0, size_t{1} << 40) + "}", 8, "cut off"));
  CHECK(refused("{" + entry("a", "F32", "4294967296,4294967296,0", 0, 0) + "}", 0, "2^56"));
  CHECK(refused("{" + entry("a", "F32", "-1", 0, 4) + "}", 4, "whole numbers"));
  CHECK(refused("{" + entry("a", "F32", "1,1,1,1,1,1,1,1,1", 0, 4) + "}", 4, "9 dims"));
  CHECK(refused(R"({"a":{"dtype":"F32","dtype":"I32"}})", 0, "repeats"));
  CHECK(refused(R"({"a":{"dtype":"F32"}})", 0, "data_offsets"));
  CHECK(refused(R"({"__metadata__":{"a":1}})", 0, "text to text"));
  CHECK(refused(std::string(1'000'001, '\n'), 0, "line breaks"));
  CHECK(refuses([] { io::load_safetensors(ScratchFile(bytes_of<uint64_t>({16'000'001})).path); },
                {"limit is 16000000"}));
  CHECK(refused("[]", 0, "not a JSON object"));
  CHECK(refuses([] { io::load_safetensors(ScratchFile("PK\3\4 a torch.save file").path); }, {"torch.save"}));
}

TEST_CASE("npy keeps every dtype, scalars and empty arrays") {
  const ScratchFile file("");
  for (const DType dtype : all_dtypes) {
    for (const Tensor& values :
         {full({}, 1), zeros({3, 0}), arange(3), transpose(reshape(arange(6), {2, 3}), 0, 1)}) {
      io::save_npy(file.path, values.to(dtype));
      const Tensor loaded = io::load_npy(file.path);
      CHECK(same_bits(loaded, values.to(dtype).to(dtype == DType::bf16 ? DType::f32 : dtype)));
      CHECK((std::ssize(read_bytes(file.path)) - loaded.numel() * size_of(loaded.dtype())) % 64 == 0);
    }
  }
}

TEST_CASE("npy honours Fortran order, byte order and all header versions") {
  const Tensor fortran = load_npy(npy("'<f4'", "(2, 3)", bytes_of<float>({1, 4, 2, 5, 3, 6}), true));
  CHECK(same_bits(fortran, floats({1, 2, 3, 4, 5, 6}, {2, 3})));
  CHECK(fortran.is_contiguous());
  CHECK(has_values(load_npy(npy("'|u1'", "(2, 2, 2)", "\0\4\2\6\1\5\3\7"s, true)), {0, 1, 2, 3, 4, 5, 6, 7}));
  for (const char version : {'\1', '\2', '\3'}) {
    CHECK(has_values(load_npy(npy("\">i2\"", "(2L,)", "\1\2\xff\xfe", false, version)), {258, -2}));
  }
  CHECK(refuses([] { load_npy(npy("'<f4'", "()", "1234", false, 4)); }, {"version 4.0"}));
  CHECK(refuses([] { load_npy(npy("'<f4'", "(1000000000000,)", "1234")); }, {"cut off", "4000000000000"}));
  CHECK(refuses([] { load_npy(npy("'<f4'", "(-1,)", "1234")); }, {"expected a size"}));
  CHECK(refuses([] { load_npy(npy("'<f4'", "()", "12345")); }, {"too long"}));
}

TEST_CASE("IDX is read gzipped or not") {
  const Tensor expected = tensor<uint8_t>({1, 2, 3, 4, 5, 255}, {2, 3});
  CHECK(same_bits(load_idx(idx_2x3), expected));
  CHECK(same_bits(load_idx(gzipped(idx_2x3)), expected));
  CHECK(same_bits(load_idx("\0\0\x0d\1\0\0\0\1\xc0\x20\0\0"s), floats({-2.5})));
  CHECK(refuses([] { load_idx(idx_2x3.substr(0, 15)); }, {"cut off", "[2, 3]", "6 bytes", "holds 3"}));
  CHECK(refuses([] { load_idx(gzipped(idx_2x3.substr(0, 15))); }, {"cut off", "[2, 3]", "holds 3"}));
  CHECK(refuses([] { load_idx(gzipped("\0\0\x08\1\xff\xff\xff\xff"s)); }, {"cut off", "4294967295"}));
  CHECK(refuses([] { load_idx(idx_2x3 + "x"); }, {"too long"}));
  CHECK(refuses([] { load_idx("<html>"); }, {"not an IDX file"}));
  std::string damaged = gzipped(idx_2x3);
  damaged[damaged.size() - 6] ^= 1;
  CHECK(refuses([&] { load_idx(damaged); }, {"damaged"}));
}

TEST_CASE("no member of a gzip file is lost") {
  const auto labels = [](const std::string& bytes) {
    return io::load_libsvm(ScratchFile(bytes).path).labels;
  };
  for (const size_t zeros : {0, 1, 512, 70000}) {
    const std::string padding(zeros, '\0');
    CHECK(has_values(labels(gzipped("1\n").append(padding).append(gzipped("2\n")).append(padding)), {1, 2}));
  }
  CHECK(labels(gzipped(std::string(300000, '\n') + "1\n")).numel() == 1);
  CHECK(refuses([&] { labels(gzipped("1\n") + "2\n"); }, {"damaged"}));
}

TEST_CASE("a file that is packed, or an index of shards, is called so") {
  const std::map<std::string, std::string> starts{{"bzip2", "BZh91AY&SY\x80\xff"},
                                                  {"xz", "\xFD\x37zXZ\0\0\4\xe6"s},
                                                  {"zstd", "\x28\xB5\x2F\xFD\4\x58\x21\0"s}};
  for (const auto& [packer, bytes] : starts) {
    const ScratchFile file(bytes);
    const std::string hint = "packed with " + packer;
    CHECK(refuses([&] { io::load_libsvm(file.path); }, {hint}));
    CHECK(refuses([&] { io::load_idx(file.path); }, {hint}));
    CHECK(refuses([&] { io::load_npy(file.path); }, {hint}));
    CHECK(refuses([&] { io::load_safetensors(file.path); }, {hint}));
  }
  CHECK(refuses([] { io::load_libsvm(ScratchFile(gzipped(std::string(257, '\0') + "ustar")).path); },
                {"with tar"}));
  CHECK(refuses([] { io::load_safetensors(ScratchFile("{\n  \"weight_map\": {}\n}").path); }, {"sharded"}));
}

TEST_CASE("a binary file that is cut off at any byte is refused") {
  const auto check = [](const std::string& bytes, const std::function<void(const std::string&)>& load) {
    const ScratchFile file(bytes);
    for (size_t size = bytes.size(); size-- > 0;) {
      std::filesystem::resize_file(file.path, size);
      CHECK(refuses([&] { load(file.path); }, {file.path}));
    }
  };
  check(safetensors("{" + entry("a", "U8", "3", 0, 3) + "}", "abc"), io::load_safetensors);
  check(npy("'|u1'", "(3,)", "abc"), io::load_npy);
  check(idx_2x3, io::load_idx);
  check(gzipped(idx_2x3), io::load_idx);
}

TEST_CASE("a path that cannot be used is named, and a refused save changes nothing") {
  const ScratchFile file("earlier");
  CHECK(refuses([&] { io::load_npy(file.folder / "none"); }, {"none: cannot open"}));
  CHECK(refuses([&] { io::load_safetensors(file.folder.path()); }, {"not a regular file"}));
  CHECK(refuses([&] { io::load_idx(file.folder.path()); }, {"cannot read"}));
  CHECK(refuses([&] { io::save_npy(file.folder / "no/folder", ones({1})); }, {"no/folder: cannot write"}));
  CHECK(refuses([&] { io::save_safetensors(file.path, {{"w", Tensor()}}); }, {"\"w\"", "undefined"}));
  CHECK(refuses([&] { io::save_safetensors(file.path, {{"\xff", ones({1})}}); }, {"UTF-8"}));
  CHECK(refuses([&] { io::save_safetensors(file.path, {{"__metadata__", ones({1})}}); }, {"__metadata__"}));
  CHECK(read_bytes(file.path) == "earlier");
  CHECK(files_in(file.folder.path()).size() == 1);
}

TEST_CASE("file names are UTF-8, and a save replaces a file") {
  const ScratchFolder folder;
  const std::string name =
                        "gr\xC3\xB6\xC3\x9F"
                        "e \xE6\xA8\xA1\xE5\x9E\x8B",
                    path = folder / name;
  for (const float value : {1.0F, 2.0F}) {
    io::save_npy(path, full({1}, value));
    CHECK(has_values(io::load_npy(path), {value}));
  }
  CHECK(files_in(folder.path()) == std::vector{name});
  CHECK(refuses([&] { io::load_idx(path); }, {name, "IDX"}));
  const auto step = compile([](const Tensor& x) { return x * 2; });
  step.prepare(ones({1}));
  export_c(step, {.directory = path + "s"});
  CHECK(files_in(path + "s").size() == 2);
}

TEST_CASE("load_weights reads a file into a model as load_state_dict would") {
  const nn::Linear first(300, 300);  // More than one run of elements.
  nn::Linear tied(300, 300);
  tied.weight = first.weight;
  nn::Linear turned(3, 2);
  turned.weight = transpose(zeros({3, 2}), 0, 1).requires_grad_();
  const nn::Sequential model(first, tied, turned);
  StateDict state{{"0.weight", randn({300, 300}).to(DType::f16)},
                  {"0.bias", randn({300})},
                  {"1.bias", randn({300}, DType::f64)},
                  {"2.weight", randn({2, 3})},
                  {"2.bias", randn({2})}};
  const ScratchFile file("");
  io::save_safetensors(file.path, state);
  CHECK(io::load_weights(file.path, model).missing.empty());
  const auto holds_state = [&, loaded = state] {
    for (const auto& [key, values] : loaded)
      CHECK(model.state_dict().at(key).to_vector<float>() == values.to(DType::f32).to_vector<float>());
  };
  holds_state();

  SUBCASE("a file that does not fit changes nothing") {
    state["0.bias"] = zeros({300});
    state["2.weight"] = zeros({3, 2});
    io::save_safetensors(file.path, state);
    CHECK(refuses([&] { io::load_weights(file.path, model); }, {file.path, "\"2.weight\" has shape [3, 2]"}));
    const ScratchFile too_large(safetensors(
        "{" + entry("0.bias", "F32", "300", 0, 1200) + "," + entry("2.bias", "U64", "2", 1200, 1216) + "}",
        std::string(1200, '\0') + std::string(16, '\xff')));
    CHECK(refuses([&] { io::load_weights(too_large.path, model, {.strict = false}); }, {"does not fit i64"}));
    holds_state();
  }
  SUBCASE("tied weights that differ are reported, and other keys if it is not strict") {
    state["1.weight"] = zeros({300, 300});
    state["other"] = zeros({0});
    io::save_safetensors(file.path, state);
    LoadReport report;
    CHECK(warns([&] { report = io::load_weights(file.path, model, {.strict = false}); }, {"are tied"}));
    CHECK(report.unexpected == std::vector<std::string>{"other"});
  }
}
