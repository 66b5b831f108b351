// Checks the names, and writes the two files.
#include <spool/compiler/export_c.hpp>

#include <set>

#include "core/internal/context.hpp"
#include "core/internal/paths.hpp"
#include "core/internal/system.hpp"
#include "core/internal/tensor_impl.hpp"
#include "targets/c/files.hpp"
#include "targets/c/library.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_identifier = 63;
constexpr size_t longest_tensor_name = 255;

void require_identifier(const char* role, const std::string& name) {
  if (name.size() > longest_identifier)
    fail(who, "{} may have up to {} characters, got {}", role, longest_identifier, name.size());
  if (!is_identifier(name)) fail(who, "{} must be a C identifier, got {}", role, string_literal(name));
}

void check_model_name(const std::string& name) {
  require_identifier("the name", name);
  // On the include path, NAME.h must not stand in for a header that the source needs.
  if (is_among(in_capitals(name), " MATH STRING STRINGS STDDEF STDINT FEATURES ")) {
    fail(who, "the name {0} would hide the C library's {0}.h", name);
  }
}

void check_step_names(const std::string& model, const std::vector<NamedStep>& steps) {
  if (steps.empty()) fail(who, "needs at least one step");
  std::set<std::string> seen;
  for (const NamedStep& step : steps) {
    require_identifier("a step's name", step.name);
    const std::string function = model + "_" + step.name;
    if (!seen.insert(step.name).second) fail(who, "two steps have the name {}", step.name);
    if (is_common_name(step.name) || library().contains(function) ||
        is_among(function, " wanted_image wanted_parts wanted_directory ") || step.name == "t") {
      fail(who, "the name {} is taken; give the step or the model another", function);
    }
    for (const std::vector<std::string>* names : {&step.inputs, &step.outputs}) {
      // With its prefix, it may be a keyword or start with a digit.
      for (const std::string& name : *names) {
        if (!is_word(name) || name.size() > longest_identifier)
          require_identifier("the name of an input or output", name);
      }
      if (std::set(names->begin(), names->end()).size() != names->size()) {
        fail(who, "step {} has two inputs, or two outputs, of one name: {}", step.name, listed(*names));
      }
    }
  }
}

void check_named_state(const std::map<std::string, Tensor>& state) {
  for (const auto& [name, tensor] : state) {
    if (name.size() > longest_tensor_name)
      fail(who, "a tensor's name may have up to {} bytes, got {}", longest_tensor_name, name.size());
    if (name.find('\0') != std::string::npos)
      fail(who, "the tensor name {} holds a zero byte", string_literal(name));
    if (!tensor.defined() || tensor.is_sparse() || !impl(tensor).type.contiguous) {
      fail(who, "the named tensor {} must be defined, dense and contiguous", string_literal(name));
    }
  }
}

void write_files(const Files& files, const ExportOptions& options) {
  const fs::path folder = system_path(options.directory.empty() ? "." : options.directory);
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(who, "cannot make the folder {}: {}", name_of(folder), error.message());
  try {
    AtomicFile header(name_of(folder / (options.name + ".h")));
    AtomicFile source(name_of(folder / (options.name + ".c")));
    header.write(files.header);
    source.write(files.source);
    source.sync();
    header.commit();
    source.commit();
  } catch (const Error& refusal) {
    fail(who, "{}", refusal.what());
  }
}

}  // namespace
}  // namespace spool::detail::c

namespace spool {

ExportReport export_c(const std::vector<NamedStep>& steps, const ExportOptions& options) {
  namespace c = detail::c;
  if (detail::recording()) detail::fail(c::who, "cannot run inside a compiled step");
  c::check_model_name(options.name);
  c::check_step_names(options.name, steps);
  c::check_named_state(options.state);
  if (options.ram_budget < 0)
    detail::fail(c::who, "the RAM budget must not be negative, got {}", options.ram_budget);
  const c::Files files = c::make_files(steps, options);
  c::write_files(files, options);
  return files.report;
}

ExportReport export_c(const CompiledStep& step, const ExportOptions& options) {
  return export_c(std::vector{NamedStep{"step", step}}, options);
}

}  // namespace spool
