// Matrix products, and the updates, which may compute one as their gradient.
#include <algorithm>

#include "targets/c/products/products.hpp"

namespace spool::detail::c {
namespace {

Product product_of(const kernels::GemmShape& shape, std::string finish) {
  return {shape.m, shape.n, shape.k, shape.a, shape.b, {shape.n, 1}, std::move(finish)};
}

std::string multiply(Emitter& emitter, const Product& product, DType dtype,
                     const std::vector<Argument>& arguments) {
  return emitter.specialized(typed("matmul", dtype), "product_shape", product.fields(), arguments) + ";";
}

void emit_product(Emitter& emitter, const Instruction& instruction) {
  const Value &a = instruction.inputs[0], &b = instruction.inputs[1], &out = instruction.results[0];
  const ProductBatch batch = product_batch(instruction);
  Shape sizes;
  std::vector<Shape> strides(3);
  int64_t out_stride = out.type.numel;
  for (int64_t dim = batch.rank - 1; dim >= 0; --dim) {
    sizes.push_back(batch.sizes[dim]);
    strides[0].push_back(batch.strides[dim].a);
    strides[1].push_back(batch.strides[dim].b);
    strides[2].push_back(out_stride /= batch.sizes[dim]);
  }
  const Finish finish(emitter, instruction, "column");
  emitter.loops(sizes, strides, [&](const Emitter::Indices& at) {
    return multiply(emitter, product_of(batch.shape, finish.fields), out.type.dtype,
                    {emitter.reads(a, at[0]), emitter.reads(b, at[1]), finish.scale, finish.shift,
                     emitter.reads(finish.addend, at[2]), emitter.writes(out, at[2])});
  });
}

/// The product of a check_product_op or a product_update_op, which is never stored whole.
struct UnstoredProduct {
  explicit UnstoredProduct(const Instruction& instruction)
      : a(instruction.inputs[instruction.results.size()]),
        b(instruction.inputs.back()),
        shape(product_batch(instruction).shape) {
    if (instruction.op == &product_update_op) {
      const UpdateAttrs& update = instruction.attrs.as<ProductUpdateAttrs>().update;
      is_plain_descent = update.rule == UpdateRule::sgd && update.weight_decay == 0;
    }
    if (is_plain_descent || shape.k == 1) return;
    // Under half the size of the right factor.
    rows_at_once = std::clamp<int64_t>(shape.k / 2, 1, 4);
    while (shape.m % rows_at_once != 0) --rows_at_once;
  }

  Value a;
  Value b;
  kernels::GemmShape shape;
  bool is_plain_descent = false;  ///< Then the product itself adds a multiple of its sums to the weight.
  int64_t rows_at_once = 0;       ///< In scratch.
};

/// Runs `body(element, its index)` on each element of an unstored product.
void for_each_product_element(
    Emitter& emitter, const Instruction& instruction,
    const std::function<std::string(const std::string&, const std::string&)>& body) {
  const UnstoredProduct product(instruction);
  const kernels::GemmShape& shape = product.shape;
  if (shape.m * shape.n == 0) return;
  if (shape.k == 1) {
    const std::vector<Shape> strides{{shape.a.row, 0}, {0, shape.b.column}, {shape.n, 1}};
    return emitter.loops({shape.m, shape.n}, strides, [&](const Emitter::Indices& at) {
      return body(emitter.element(product.a, at[0]) + " * " + emitter.element(product.b, at[1]), at[2]);
    });
  }
  Product part = product_of(shape, "");
  part.m = product.rows_at_once;
  const Argument none{"", "NULL"}, sums = emitter.scratch(instruction);
  emitter.loops(
      {shape.m / part.m}, {{part.m * shape.a.row}, {part.m * shape.n}}, [&](const Emitter::Indices& first) {
        emitter.line(
            multiply(emitter, part, product.a.type.dtype,
                     {emitter.reads(product.a, first[0]), emitter.reads(product.b), none, none, none, sums}));
        emitter.loops({part.m * shape.n}, {{1}}, [&](const Emitter::Indices& at) {
          const std::string i = at[0].empty() ? "0" : at[0];
          return body(fmt::format("({})[{}]", sums.text, i), first[1].empty() ? i : first[1] + " + " + i);
        });
        return "";
      });
}

void emit_check_product(Emitter& emitter, const Instruction& instruction) {
  const Value& a = instruction.inputs[0];
  const auto check = [&](const std::string& element, const std::string& /*at*/) {
    return emitter.fail_unless(emitter.invocation(typed("is_finite", a.type.dtype), element));
  };
  for_each_product_element(emitter, instruction, check);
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

  if (fused && UnstoredProduct(instruction).is_plain_descent) {
    const UnstoredProduct product(instruction);
    emitter.declare(fmt::format("const {} scale = -step.sign * step.rate", type_of(dtype)));
    const Argument weight = emitter.reads(updated[0]);
    return emitter.line(multiply(emitter, product_of(product.shape, ".scales = 1, .adds = 1"), dtype,
                                 {emitter.reads(product.a),
                                  emitter.reads(product.b),
                                  {weight.type, "&scale"},
                                  {"", "NULL"},
                                  weight,
                                  emitter.writes(updated[0])}));
  }

  const auto update = [&](const std::string& element, const std::string& at) {
    arguments = {"&step", element, emitter.pointer(updated[0], at)};
    for (int array = 0; array < traits.state_arrays; ++array) {
      arguments.push_back(uses_state_array(attrs, array)
                              ? emitter.pointer(updated[1 + static_cast<size_t>(array)], at)
                              : "NULL");
    }
    return emitter.invocation(rule, arguments) + ";";
  };
  if (fused) return for_each_product_element(emitter, instruction, update);
  emitter.loops({gradient.type.numel}, {{1}},
                [&](const Emitter::Indices& at) { return update(emitter.element(gradient, at[0]), at[0]); });
}

}  // namespace

std::string Product::fields() const {
  // A step takes a load for each row and column, and two more for its loop. Of 32 registers, 24 hold sums.
  // A long side of four adjacent columns costs little more, and is what a vector unit can use.
  const bool takes_fours = b.column == 1 && m > 2 && n >= 16;
  const auto cost = [&](int64_t rows, int64_t columns) {
    return (m + rows - 1) / rows * ((n + columns - 1) / columns) * (rows * columns + rows + columns + 2);
  };
  int64_t best_rows = 1, best_columns = takes_fours ? 4 : 1;
  for (int64_t rows = 1; rows <= std::min<int64_t>(m, 8); ++rows) {
    for (int64_t columns = 1; columns <= std::min<int64_t>({n, 8, 10 - rows, 24 / rows}); ++columns) {
      if ((takes_fours && columns != 4) || cost(rows, columns) >= cost(best_rows, best_columns)) continue;
      best_rows = rows;
      best_columns = columns;
    }
  }
  return fmt::format(
      ".m = {}, .n = {}, .k = {}, .a_row = {}, .a_column = {}, .b_row = {}, .b_column = {}, .c_row = {}, "
      ".c_column = {}, .tile_rows = {}, .tile_columns = {}{}{}",
      m, n, k, a.row, a.column, b.row, b.column, c.row, c.column, best_rows, best_columns,
      finish.empty() ? "" : ", ", finish);
}

ProductBatch product_batch(const Instruction& instruction) {
  const Attrs& attrs = instruction.attrs;
  const std::vector<Value>& in = instruction.inputs;
  if (instruction.op == &product_update_op)
    return {attrs.as<ProductUpdateAttrs>().product, in[instruction.results.size()].type, in.back().type};
  return {attrs.is<FinishedAttrs>() ? attrs.as<FinishedAttrs>().product : attrs.as<ProductAttrs>(),
          in[0].type, in[1].type};
}

int64_t product_scratch(const Instruction& instruction) {
  if (instruction.op != &product_update_op && instruction.op != &check_product_op) return 0;
  const UnstoredProduct product(instruction);
  return product.rows_at_once * product.shape.n;
}

CKernels matmul_kernels() {
  return {{&finished_product_op, emit_product},
          {&product_op, emit_product},
          {&check_product_op, emit_check_product},
          {&product_update_op, emit_update},
          {&sgd_op, emit_update},
          {&sgd_momentum_op, emit_update},
          {&adam_op, emit_update},
          {&adagrad_op, emit_update},
          {&rmsprop_op, emit_update}};
}

}  // namespace spool::detail::c
