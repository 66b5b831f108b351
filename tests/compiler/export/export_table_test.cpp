// Every row of the op table, forward and backward, through exported C.
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "compiler/internal/step.hpp"
#include "ops/internal/updates.hpp"
#include "targets/c/emitter.hpp"
#include "targets/c/files.hpp"
#include "tests/support/exported.hpp"
#include "tests/table/driver.hpp"

namespace spool::test {
namespace {

struct ExportedCase {
  std::string description;
  Tensors inputs;
  Tensors expected;
  double tolerance;
};

/// Sparse tensors, nonzero and linear algebra.
bool may_be_refused(const std::string& op) {
  for (const char* part : {"sparse", "csr", "sliced", "nonzero", "linalg::"}) {
    if (op.find(part) != std::string::npos) return true;
  }
  return false;
}

/// With the inputs as arguments, so that nothing is computed at export.
CompiledStep prepared_row(const Row& row, const Tensors& inputs) {
  const CompiledStep step = compile([] {});
  detail::Step::of(step).prepare(inputs, [&](std::span<const Tensor> given) {
    return result_and_gradients(row, {given.begin(), given.end()});
  });
  return step;
}

/// False, after checking the message, if the step needs what exported C lacks.
bool is_exportable(const CompiledStep& step, std::set<const detail::Op*>& ops_run) {
  try {
    detail::c::make_files({{"step", step}}, {});
  } catch (const Error& error) {
    INFO(std::string(error.what()));
    CHECK((may_be_refused(error.what()) ||
           std::string(error.what()).find("no type for dtype") != std::string::npos));
    return false;
  }
  for (const auto& operation : detail::Step::of(step).last_plan("test").recording().graph.operations)
    ops_run.insert(operation.op);
  return true;
}

void check_case(Exported& model, const std::string& step, const ExportedCase& exported) {
  INFO(exported.description);
  Tensors arguments = exported.inputs;
  Tensors guards;
  for (const Tensor& expected : exported.expected) {
    const Tensor room = ones({expected.numel() + 1}, expected.dtype());
    arguments.push_back(reshape(slice(room, 0, 0, expected.numel()), expected.shape()));
    guards.push_back(slice(room, 0, expected.numel(), expected.numel() + 1));
  }
  CHECK(model.run(step, arguments) == MODEL_OK);
  for (size_t i = 0; i < exported.expected.size(); ++i) {
    INFO("output ", i);
    CHECK(is_close(arguments[exported.inputs.size() + i], exported.expected[i], exported.tolerance));
    CHECK(has_values(guards[i], {1}));
  }
}

TEST_CASE("export: every row of the table gives the host's values and gradients in C") {
  std::vector<NamedStep> steps;
  std::vector<ExportedCase> cases;
  std::set<const detail::Op*> ops_run;
  for_each_case([&](const Row& row, const Case& inputs) {
    const auto index = &inputs - row.cases.data();
    for (const DType dtype : {DType::f32, DType::f64}) {
      if (!row.recordable || (dtype == DType::f64 && (!row.all_floats || index > 0))) continue;
      const CompiledStep step = prepared_row(row, draw_leaves(row, inputs, dtype));
      if (!is_exportable(step, ops_run)) continue;
      const Tensors fresh = draw_leaves(row, inputs, dtype, 2);
      const Tensors expected = result_and_gradients(row, fresh);
      const bool is_double =
          std::ranges::none_of(expected, [](const Tensor& t) { return t.dtype() == DType::f32; });
      steps.push_back({"row" + std::to_string(steps.size()), step});
      cases.push_back({"row '" + row.name + "', case " + std::to_string(index) + ", " + name_of(dtype), fresh,
                       expected, is_double ? 1e-10 : 2e-5});
    }
  });
  Exported model(steps);
  for (size_t i = 0; i < steps.size(); ++i) check_case(model, steps[i].name, cases[i]);

  if (succeeds_in(model.folder.path(), "command -v arm-none-eabi-gcc")) {
    CHECK(
        succeeds_in(model.folder.path(),
                    std::string("arm-none-eabi-gcc -mcpu=cortex-m4 -fsyntax-only net.c ") + strict_c_flags));
  }
  if (std::getenv("SPOOL_ROWS") != nullptr) return;
  std::string not_run;
  for (const detail::Op* op : detail::OpRegistration::all()) {
    if (detail::is_dense_update(*op)) continue;  // Their rows cannot be recorded; they have their own test.
    const bool has_kernel = detail::c::kernel_for(*op) != nullptr;
    if (has_kernel ? !ops_run.contains(op)
                   : op->decompose == nullptr && op->choose != nullptr && !may_be_refused(op->name))
      not_run += std::string(op->name) + " ";
  }
  CHECK(not_run == "");
}

}  // namespace
}  // namespace spool::test
