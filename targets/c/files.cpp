#include "targets/c/files.hpp"

#include <algorithm>
#include <cstring>

#include "core/internal/tensor_impl.hpp"
#include "targets/c/emitter.hpp"
#include "targets/c/library.hpp"
#include "targets/c/passes.hpp"
#include "targets/c/state/layout.hpp"
#include "targets/c/state/ram.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

/// So that every index fits an i32.
constexpr int64_t most_value_bytes = int64_t{1} << 28;

std::string array_definition(const std::string& name, const Array& array) {
  std::string text = fmt::format("static const {} {}[{}] = {{", type_of(array.dtype), name, array.count());
  size_t line_start = 0;
  for (int64_t at = array.begin; at < array.end; at += size_of(array.dtype)) {
    const std::string number = literal(array.data + at, array.dtype);
    if (at == array.begin || text.size() - line_start + number.size() > 108) {
      line_start = text.size();
      text += "\n   ";
    }
    text.append(" ").append(number).append(",");
  }
  return text + "\n};\n\n";
}

void check_sizes(const Function& function) {
  for_each_value(function.graph, [&](const Value& value) {
    type_of(value.type.dtype);
    if (std::max(value.type.span_bytes(), value.type.numel) <= most_value_bytes) return;
    fail(who, "a tensor may take up to {} bytes, but step {} has one of shape {}", most_value_bytes,
         function.name, value.type.shape);
  });
}

class Model {
 public:
  Model(const std::vector<NamedStep>& steps, const ExportOptions& options)
      : options_(options),
        name_(options.name),
        macros_(in_capitals(name_)),
        functions_(lower(steps)),
        tensors_(functions_, options.state),
        layout_(functions_, tensors_, options) {
    for (Function& function : functions_) {
      optimize(function.graph, [&](const Buffer& buffer) { return tensors_.is_frozen(buffer); });
      check_sizes(function);
    }
    fit_in_ram(functions_, options.ram_budget,
               [&](const WorkSizes& work) { return layout_.state_bytes(work); });
    tensors_.add_constants(functions_);
    for (const Function& function : functions_) {
      const Work work(function.graph);
      steps_ += definition_of(name_, function, work, tensors_, used_) + "\n";
      widen(work_sizes_, work.sizes);
    }
  }

  // In this order, since each adds to the report.
  Files files() { return {header(), source(), report_}; }

 private:
  /// A piece of kernels/model.h or kernels/image.c, which are written for a model that is called "model".
  std::string with_own_prefix(const std::string& piece) const {
    std::string text = definitions({piece});
    // The capitals go first, since the name may itself hold a prefix.
    for (const auto& [prefix, own] : {std::pair("MODEL_", macros_), std::pair("model_", name_)}) {
      for (size_t at = text.find(prefix); at != std::string::npos;
           at = text.find(prefix, at + own.size() + 1))
        text.replace(at, std::strlen(prefix), own + "_");
    }
    return text;
  }

  std::string prototype(const Function& function) const {
    std::string text;
    const auto describe = [&](const std::vector<std::string>& names, const std::vector<Value>& values) {
      for (size_t i = 0; i < names.size(); ++i)
        text += fmt::format("// {}: {} {}\n", names[i], values[i].type.dtype, values[i].type.shape);
    };
    describe(function.input_names, function.graph.inputs);
    describe(function.output_names, function.graph.outputs);
    return text + wrapped(signature_of(name_, function) + ";") + "\n";
  }

  std::string header() {
    const std::string members =
        fmt::format("  {}_image_header header;\n", name_) + layout_.members(work_sizes_);
    report_.state_bytes = layout_.state_bytes(work_sizes_);
    report_.image_bytes = layout_.image_bytes();
    std::string prototypes;
    for (const Function& function : functions_) prototypes += prototype(function);
    if (tensors_.rate_count() > 0) {
      prototypes += fmt::format(
          "// For all parameter groups.\nvoid {0}_set_lr({0}_state* state, double lr);\n\n", name_);
    }
    return fmt::format(
        R"(// Written by Spool's export_c. Arrays are dense and row-major, and booleans are bytes of 0 or 1.
#ifndef SPOOL_EXPORTED_{0}_H
#define SPOOL_EXPORTED_{0}_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {1}_STATE_BYTES {2}
#define {1}_IMAGE_BYTES {3}

{4}// All the RAM of the model, but for a little stack. It holds no pointers, so it may be copied.
typedef struct {{
{5}}} {0}_state;

// Sets the state to what it was at the time of export.
void {0}_init({0}_state* state);

{6}// The elements of a tensor that was named at export, or NULL. Sets `count`, unless that is NULL.
const void* {0}_find(const {0}_state* state, const char* name, size_t* count);

// Writes what was learned to the slot that does not hold the newest image, unless that image has it already.
int {0}_save({0}_state* state, const {0}_flash* flash);
// Takes the newest whole image, into a state that {0}_init() has set up. What it lacks is as after that call.
int {0}_load({0}_state* state, const {0}_flash* flash);

#ifdef __cplusplus
}}
#endif

#endif
)",
        name_, macros_, report_.state_bytes, report_.image_bytes, with_own_prefix("model_flash"), members,
        prototypes);
  }

  std::string put_in_flash(const std::string& name, const Array& array) {
    const std::string rest = name.starts_with(name_ + "_") ? name.substr(name_.size() + 1) : "";
    if (is_common_name(rest) || std::ranges::count(functions_, rest, &Function::name) > 0) {
      fail(who, "the name {} is taken; give the step or the model another", name);
    }
    report_.constant_bytes += array.end - array.begin;
    return array_definition(name, array);
  }

  std::string init(std::string& data) {
    std::string text =
        fmt::format("void {0}_init({0}_state* state) {{\n  memset(state, 0, sizeof *state);\n", name_);
    for (const Array& array : tensors_.variables()) {
      if (array.bytes().find_first_not_of('\0') == std::string_view::npos) continue;
      data += put_in_flash("initial_" + array.name, array);
      text += wrapped(fmt::format("  memcpy(state->{0}, initial_{0}, sizeof initial_{0});", array.name));
    }
    return text + "}\n\n";
  }

  std::string set_lr() const {
    if (tensors_.rate_count() == 0) return "";
    std::string text = fmt::format("void {0}_set_lr({0}_state* state, double lr) {{\n", name_);
    for (int64_t group = 0; group < tensors_.rate_count(); ++group)
      text += fmt::format("  state->lr[{}] = lr;\n", group);
    return text + "}\n\n";
  }

  std::string find() {
    std::string text = fmt::format(
        "const void* {0}_find(const {0}_state* state, const char* name, size_t* count) {{\n"
        "  const void* found = NULL;\n  size_t elements = 0;\n  (void)state;\n  (void)name;\n",
        name_);
    for (const auto& [name, tensor] : options_.state) {
      const std::optional<Place> place = tensors_.place_of(tensor);
      if (!place) continue;
      used_.arrays.insert(place->array);
      text += fmt::format("  if (strcmp(name, {}) == 0) {{\n    found = &{}[{}];\n    elements = {};\n  }}\n",
                          string_literal(name), place->array, place->first, impl(tensor).type.numel);
    }
    return text + "  if (count != NULL) *count = elements;\n  return found;\n}\n\n";
  }

  std::string save_and_load() const {
    return layout_.image_plan(work_sizes_) +
           fmt::format(R"(int {0}_save({0}_state* state, const {0}_flash* flash) {{
  const image_plan plan = wanted_image();
  return save_image(flash, &plan, (uint8_t*)state);
}}

int {0}_load({0}_state* state, const {0}_flash* flash) {{
  const image_plan plan = wanted_image();
  flash_slot slot;
  uint32_t sequence;
  const int status = find_newest(flash, &plan, &slot, &sequence);
  if (status != {1}_OK) return status;
  {0}_init(state);
  if (take_image(&slot, &plan, (uint8_t*)state)) return {1}_OK;
  {0}_init(state);
  return {1}_RESET;
}}
)",
                       name_, macros_);
  }

  std::string source() {
    std::string initial_values;
    const std::string code = init(initial_values) + steps_ + set_lr() + find() + save_and_load();
    std::string constants;
    for (const Array& array : tensors_.constants()) {
      if (!used_.arrays.contains(array.name)) continue;  // It has become a literal.
      constants += put_in_flash(array.name, array);
    }
    for (const auto& [contents, name] : used_.tables) {
      const auto& [dtype, bytes] = contents;
      constants += put_in_flash(
          name, {reinterpret_cast<const std::byte*>(bytes.data()), dtype, 0, std::ssize(bytes), name, {}});
    }
    estimate_costs(used_, report_);
    return fmt::format(
        R"(// Written by Spool's export_c: the kernels, then the tensors, then the functions of {0}.h.
#include "{0}.h"

#include <math.h>
#include <string.h>

typedef char state_has_its_stated_size[sizeof({0}_state) == {1}_STATE_BYTES ? 1 : -1];

#if defined(__GNUC__) && defined(__OPTIMIZE_SIZE__) && !defined(__AVR__)
#define SPOOL_FORMULA static inline __attribute__((always_inline))  // A call for each element doubles the time.
#else
#define SPOOL_FORMULA static inline
#endif

{2}{3}{4}{5}{6})",
        name_, macros_, definitions(used_.pieces), with_own_prefix("save_image"), constants, initial_values,
        code);
  }

  const ExportOptions& options_;
  std::string name_;
  std::string macros_;
  std::vector<Function> functions_;
  Tensors tensors_;
  StateLayout layout_;
  WorkSizes work_sizes_{};
  Used used_{.pieces = {"avr_math"}};
  std::string steps_;
  ExportReport report_;
};

}  // namespace

bool is_common_name(const std::string& name) {
  return is_among(
      name,
      " init state save load find flash set_lr image_header OK BAD_VALUE SKIPPED FLASH_FAILED NO_IMAGE "
      "OTHER_MODEL OTHER_VERSION RESET STATE_BYTES IMAGE_BYTES ");
}

Files make_files(const std::vector<NamedStep>& steps, const ExportOptions& options) {
  return Model(steps, options).files();
}

}  // namespace spool::detail::c
