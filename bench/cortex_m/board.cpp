#include "bench/cortex_m/board.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <fstream>

#include "core/internal/fail.hpp"
#include "core/internal/tensor_impl.hpp"

namespace bench {
namespace {

using namespace spool;
using detail::fail;

constexpr char guard_byte = 0x55;

char* bytes_of(const Tensor& tensor) {
  return static_cast<char*>(static_cast<void*>(detail::impl(tensor).data()));
}

/// The tensor's bytes, or else guards, with one element of guards on either side.
std::string guarded_array(const std::string& name, const Tensor& tensor, bool has_values) {
  const auto size = static_cast<size_t>(size_of(tensor.dtype())),
             count = size * static_cast<size_t>(tensor.numel());
  std::string bytes(count + 2 * size, guard_byte);
  if (has_values) std::memcpy(bytes.data() + size, bytes_of(tensor.contiguous()), count);
  std::string text =
      fmt::format("static uint8_t {}[{}] __attribute__((aligned(16))) = \"", name, bytes.size());
  for (const char byte : bytes) text += fmt::format("\\{:o}", static_cast<unsigned char>(byte));
  return text + "\";\n";
}

std::string complaint_about(const Tensor& found, const Tensor& expected, double tolerance) {
  const auto count = static_cast<size_t>(found.numel() * size_of(found.dtype()));
  if (std::memcmp(bytes_of(found), bytes_of(expected), count) == 0) return "";
  const double error = amax(abs(found.to(DType::f64) - expected.to(DType::f64))).to_vector<double>()[0];
  const double largest = amax(abs(expected.to(DType::f64))).to_vector<double>()[0];
  if (tolerance > 0 && error <= tolerance * largest) return "";
  return fmt::format("an output of {} is off by {:.3g}, where the largest is {:.3g}. ", found.shape(), error,
                     largest);
}

template <class T>
T next_in(std::istream& file) {
  T value{};
  file.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace

Board::Board(std::vector<BoardCase> cases, std::filesystem::path folder)
    : cases_(std::move(cases)), folder_(std::move(folder)) {
  std::vector<NamedStep> steps;
  for (const BoardCase& each : cases_) {
    if (each.step) steps.push_back({fmt::format("case{}", steps.size()), *each.step});
  }
  report = export_c(steps, {.directory = folder_});

  std::ofstream header(folder_ / "cases.h");
  std::string table;
  for (size_t i = 0; i < cases_.size(); ++i) {
    for (int call = 0; call < 2; ++call) {
      expected_.push_back(cases_[i].on_host());
      for (Tensor& output : expected_.back()) output = output.detach().contiguous().clone();
    }
    std::vector<Tensor> operands = cases_[i].inputs;
    operands.insert(operands.end(), expected_.back().begin(), expected_.back().end());
    std::string arguments, sends;
    for (size_t j = 0; j < operands.size(); ++j) {
      const std::string name = fmt::format("operand{}_{}", i, j);
      const bool is_input = j < cases_[i].inputs.size();
      header << guarded_array(name, operands[j], is_input);
      arguments += fmt::format(", (void*)({} + {})", name, size_of(operands[j].dtype()));
      if (!is_input) sends += fmt::format("send({0}, sizeof {0}); ", name);
    }
    header << fmt::format("static int call{0}(void) {{ return net_case{0}(&state{1}); }}\n", i, arguments)
           << fmt::format("static void send{}(void) {{ {}}}\n", i, sends);
    table += fmt::format("{{call{0}, send{0}}}, ", i);
  }
  header << "static const struct { int (*call)(void); void (*send_outputs)(void); } cases[] = {" << table
         << "};\n";
}

std::vector<Measured> Board::run(const Core& core) const {
  const std::map<std::string, std::string> processors{
      {"m0", "-mcpu=cortex-m0"},
      {"m4", "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard"},
      {"m55", "-mcpu=cortex-m55 -mfloat-abi=hard"}};
  if (!processors.contains(core.name)) fail("board", "the core must be m0, m4 or m55, got {}", core.name);
  // Both boards have 4 MB of RAM at 0x21000000.
  const std::string command = fmt::format(
      "cd '{0}' && {1} -std=c99 -Wall -Wextra -Wdouble-promotion -Wshadow -pedantic -Werror {2} -c net.c && "
      "arm-none-eabi-size net.o >size && arm-none-eabi-nm -u net.o >needs && {1} -O2 -I. -nostartfiles -e "
      "on_reset "
      "-Wl,--section-start=.vectors=0,-Ttext=0x21000000 '{3}' net.o -lm -o firmware.elf && "
      "timeout 300 qemu-system-arm -M {4} -nographic -nic none -semihosting -icount shift=2 -kernel "
      "firmware.elf "
      "</dev/null 2>log",
      folder_.string(), "arm-none-eabi-gcc -mthumb " + processors.at(core.name), core.flags,
      SPOOL_FIRMWARE_SOURCE, core.name == "m55" ? "mps3-an547" : "mps2-an386");
  if (std::system(command.c_str()) != 0) fail("board", "this failed: {}", command);

  int64_t text = 0, data = 0;
  std::ifstream(folder_ / "size").ignore(1000, '\n') >> text >> data;
  std::ifstream results(folder_ / "results", std::ios::binary);
  const double per_tick = 4e6 / static_cast<double>(next_in<uint64_t>(results));
  std::string needs;
  std::getline(std::ifstream(folder_ / "needs"), needs, '\0');
  const auto is_needed = [&](const char* part) { return needs.find(part) != std::string::npos; };
  const bool soft = std::ranges::any_of(std::array{"__aeabi_f", "__aeabi_d", "2f\n", "2d\n"}, is_needed);
  std::vector<Measured> all(cases_.size(),
                            {.flash_bytes = text + data, .uses_soft_float = soft, .complaint = ""});
  for (size_t call = 0; call < expected_.size(); ++call) {
    Measured& measured = all[call / 2];
    if (next_in<uint32_t>(results) != 0) measured.complaint += "it did not return NET_OK. ";
    if (const auto used = next_in<uint32_t>(results); call % 2 == 0) measured.stack_bytes = used;
    measured.instructions = std::llround(per_tick * static_cast<double>(next_in<uint64_t>(results)));
    for (const Tensor& expected : expected_[call]) {
      const int64_t size = size_of(expected.dtype());
      const Tensor found = zeros(expected.shape(), expected.dtype());
      std::string guards(static_cast<size_t>(2 * size), 0);
      results.read(guards.data(), size)
          .read(bytes_of(found), size * found.numel())
          .read(guards.data() + size, size);
      if (guards.find_first_not_of(guard_byte) != std::string::npos)
        measured.complaint += "it wrote beside an output. ";
      measured.complaint += complaint_about(found, expected, cases_[call / 2].tolerance);
    }
    if (call % 2 == 0 && measured.stack_bytes > report.stack_bytes)
      measured.complaint +=
          fmt::format("it used {} bytes of stack, of {}. ", measured.stack_bytes, report.stack_bytes);
  }
  if (!results) fail("board", "the firmware in {} gave too few results", folder_.string());
  return all;
}

}  // namespace bench
