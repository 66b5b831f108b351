// Matrix products, and the updates, which may compute one as their gradient.
#include "targets/c/emitter.hpp"
#include "targets/c/passes.hpp"

namespace spool::detail::c {
namespace {

std::string product_shape(Emitter& emitter, const kernels::GemmShape& shape) {
  return emitter.constant(
      "product_shape", "shape",
      fmt::format(".m = {}, .n = {}, .k = {}, .a_row = {}, .a_column = {}, .b_row = {}, .b_column = {}",
                  shape.m, shape.n, shape.k, shape.a.row, shape.a.column, shape.b.row, shape.b.column));
}

void emit_product(Emitter& emitter, const Instruction& instruction) {
  const ProductBatch batch(InstructionCall(instruction).call());
  const Value& out = instruction.results[0];
  Shape sizes;
  std::vector<Shape> strides(3);
  int64_t out_stride = out.type.numel;
  for (int64_t dim = batch.rank - 1; dim >= 0; --dim) {
    sizes.push_back(batch.sizes[dim]);
    strides[0].push_back(batch.strides[dim].a);
    strides[1].push_back(batch.strides[dim].b);
    strides[2].push_back(out_stride /= batch.sizes[dim]);
  }
  const std::string shape = product_shape(emitter, batch.shape);
  emitter.loops(sizes, strides, [&](const Emitter::Indices& at) {
    return emitter.invocation(typed("matmul", out.type.dtype), shape,
                              emitter.pointer(instruction.inputs[0], at[0]),
                              emitter.pointer(instruction.inputs[1], at[1]), input(instruction, 2),
                              emitter.pointer(out, at[2])) +
           ";";
  });
}

/// Runs `body(element, its index)` on each element of a product that is not stored.
void for_each_product_element(
    Emitter& emitter, const ProductAttrs& attrs, const Value& a, const Value& b,
    const std::function<std::string(const std::string&, const std::string&)>& body) {
  const kernels::GemmShape sizes = ProductBatch(attrs, a.type, b.type).shape;
  const std::string shape = product_shape(emitter, sizes);
  emitter.loops({sizes.m, sizes.n}, {{1, 0}, {0, 1}, {sizes.n, 1}}, [&](const Emitter::Indices& at) {
    return body(emitter.invocation(typed("product_at", a.type.dtype), shape, a, b,
                                   at[0].empty() ? "0" : at[0], at[1].empty() ? "0" : at[1]),
                at[2]);
  });
}

void emit_check_product(Emitter& emitter, const Instruction& instruction) {
  const Value& a = instruction.inputs[0];
  const auto check = [&](const std::string& element, const std::string& /*at*/) {
    return emitter.fail_unless(emitter.invocation(typed("is_finite", a.type.dtype), element));
  };
  for_each_product_element(emitter, instruction.attrs.as<ProductAttrs>(), a, instruction.inputs[1], check);
}

std::string update_settings(Emitter& emitter, const UpdateAttrs& attrs) {
  std::vector<std::string> fields;
  const std::pair<const char*, double> reals[] = {{"weight_decay", attrs.weight_decay},
                                                  {"decoupled_decay", attrs.decoupled_decay},
                                                  {"beta1", attrs.beta1},
                                                  {"beta2", attrs.beta2},
                                                  {"dampening", attrs.dampening},
                                                  {"eps", attrs.eps},
                                                  {"rate_decay", attrs.rate_decay}};
  for (const auto& [name, value] : reals) {
    if (value != 0) fields.push_back(fmt::format(".{} = {}", name, literal(value, DType::f64)));
  }
  if (attrs.nesterov != 0) fields.emplace_back(".nesterov = 1");
  fields.push_back(fmt::format(".maximize = {}", attrs.maximize));
  return emitter.constant("update_settings", "settings", listed(fields));
}

void emit_update(Emitter& emitter, const Instruction& instruction) {
  const bool fused = instruction.op == &product_update_op;
  const UpdateAttrs& attrs =
      fused ? instruction.attrs.as<ProductUpdateAttrs>().update : instruction.attrs.as<UpdateAttrs>();
  const UpdateTraits& traits = traits_of(attrs.rule);
  const std::vector<Value>& updated = instruction.results;
  const Value& gradient = instruction.inputs[updated.size()];
  const DType dtype = updated[0].type.dtype;
  const std::string rule = typed(traits.dense->name, dtype);

  std::vector<std::string> arguments{update_settings(emitter, attrs),
                                     emitter.element(instruction.inputs[updated.size() + 1])};
  const std::string begin = "begin_" + (traits.clock_size > 0 ? rule : typed("update", dtype));
  if (traits.clock_size > 0) arguments.push_back(emitter.pointer(updated.back()));
  emitter.declare(
      fmt::format("const {} step = {}", typed("update_step", dtype), emitter.invocation(begin, arguments)));
  if (updated[0].type.numel == 0) return emitter.line("(void)step;");

  const auto update = [&](const std::string& element, const std::string& at) {
    arguments = {"&step", element, emitter.pointer(updated[0], at)};
    for (int array = 0; array < traits.state_arrays; ++array) {
      arguments.push_back(uses_state_array(attrs, array)
                              ? emitter.pointer(updated[1 + static_cast<size_t>(array)], at)
                              : "NULL");
    }
    return emitter.invocation(rule, arguments) + ";";
  };
  if (fused) {
    return for_each_product_element(emitter, instruction.attrs.as<ProductUpdateAttrs>().product, gradient,
                                    instruction.inputs.back(), update);
  }
  emitter.loops({gradient.type.numel}, {{1}},
                [&](const Emitter::Indices& at) { return update(emitter.element(gradient, at[0]), at[0]); });
}

}  // namespace

CKernels matmul_kernels() {
  return {{&product_op, emit_product},       {&check_product_op, emit_check_product},
          {&product_update_op, emit_update}, {&sgd_op, emit_update},
          {&sgd_momentum_op, emit_update},   {&adam_op, emit_update},
          {&adagrad_op, emit_update},        {&rmsprop_op, emit_update}};
}

}  // namespace spool::detail::c
