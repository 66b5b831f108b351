#include "examples/support/flags.hpp"

#include <CLI/CLI.hpp>
#include <spool/core/settings.hpp>

#include <cstdio>

namespace example {

struct Flags::Parser {
  CLI::App app;
  int64_t threads = spool::get_num_threads();
  int64_t seed = 0;
};

Flags::Flags(const std::string& description) : parser_(std::make_unique<Parser>()) {
  parser_->app.description(description);
  parser_->app.option_defaults()->always_capture_default();
  add("--threads", parser_->threads, "The most threads to use; results do not depend on it");
  add("--seed", parser_->seed, "The seed of all random numbers", 0);
}

Flags::~Flags() = default;

void Flags::add(const std::string& name, std::string& value, const std::string& help) {
  parser_->app.add_option(name, value, help);
}

void Flags::add(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  parser_->app.add_option(name, values, help);
}

void Flags::add(const std::string& name, double& value, const std::string& help) {
  parser_->app.add_option(name, value, help);
}

void Flags::add(const std::string& name, int64_t& value, const std::string& help, int64_t least) {
  parser_->app.add_option(name, value, help)->check(CLI::Range(least, int64_t{INT32_MAX}).description(""));
}

void Flags::add(const std::string& name, bool& value, const std::string& help) {
  parser_->app.add_flag(name, value, help);
}

void Flags::require(const std::string& name) { parser_->app.get_option(name)->required(); }

int Flags::run(int argc, char** argv, const std::function<void()>& program) {
  try {
    parser_->app.parse(argc, argv);
    spool::set_num_threads(static_cast<int>(parser_->threads));
    spool::manual_seed(static_cast<uint64_t>(parser_->seed));
    program();
    return 0;
  } catch (const CLI::ParseError& error) {
    return parser_->app.exit(error) == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

}  // namespace example
