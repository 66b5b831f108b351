// The examples' command lines. CLI11 does the work, behind this header so that it is compiled once.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace example {

/// Every program gets --help, --threads and --seed.
class Flags {
 public:
  explicit Flags(const std::string& description);
  ~Flags();

  /// `value` holds the default, and receives what is given. A name without dashes is a positional argument.
  void add(const std::string& name, std::string& value, const std::string& help);
  void add(const std::string& name, std::vector<std::string>& values, const std::string& help);
  void add(const std::string& name, double& value, const std::string& help);
  /// A count, which is refused below `least`.
  void add(const std::string& name, int64_t& value, const std::string& help, int64_t least = 1);
  /// A switch without a value.
  void add(const std::string& name, bool& value, const std::string& help);
  /// Makes an argument that was added mandatory.
  void require(const std::string& name);

  /// Parses, sets threads and seed, runs `program`, and gives main()'s result: 1, after printing the message,
  /// if the command line is wrong or `program` throws.
  int run(int argc, char** argv, const std::function<void()>& program);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace example
