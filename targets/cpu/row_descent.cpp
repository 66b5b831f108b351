// Plain SGD straight from the gradients of the rows that a batch took from a table.
#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/sparse/kernel_ops.hpp"
#include "ops/internal/updates.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

struct RowDescentAttrs {
  int64_t skipped;
  int64_t maximize;
};

void choose_row_descent(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<RowDescentAttrs>();
  const int64_t rows = call.in(0).shape[0], width = call.in(0).numel / rows, entries = call.in(4).numel;
  const bool has_bags = call.has(3), weighted = call.has(5);
  const int64_t bags = has_bags ? call.in(3).numel - 1 : entries;
  const int workers = workers_for(entries * (2 + width / 8));
  kernel.multiply_adds = entries * width;
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=, descend = kernels::row_descent_kernel(T{})](const Buffers& b) {
      const auto rate = static_cast<T>(*b.in<double>(1));
      const kernels::RowDescent<T> job{.table = b.out<T>(),
                                       .width = width,
                                       .gradients = b.in<T>(2),
                                       .bags = bags,
                                       .bag_ptr = has_bags ? b.in<int64_t>(3) : nullptr,
                                       .indices = b.in<int64_t>(4),
                                       .weights = weighted ? b.in<T>(5) : nullptr,
                                       .skipped = attrs.skipped,
                                       .rate = attrs.maximize != 0 ? -rate : rate};
      parallel_for(workers, rows, [&](int64_t begin, int64_t end, int) { descend(job, begin, end); });
    });
  });
}

/// (table, rate, and the inputs of spread_rows_op).
constexpr Op row_descent_op{.name = "sparse_spread_rows+sgd",
                            .check = check_like_input,
                            .choose = choose_row_descent,
                            .updates = 1,
                            .any_length = true};

/// Whether the three parts of the gradient go from `spread` to `update` as they are, and nowhere else.
bool hands_over_rows(const Graph& graph, const Uses& uses, size_t spread, size_t update) {
  const std::vector<Value>&parts = graph.code[spread].results, &taken = graph.code[update].inputs;
  if (parts[0] != taken[4] || parts[1] != taken[3] || parts[2] != taken[1]) return false;
  return std::ranges::all_of(parts, [&](const Value& part) {
    return graph.buffers[part.buffer].kind == Buffer::Kind::temporary && !uses.is_output(part.buffer) &&
           uses.writers(part.buffer).size() == 1 && uses.readers(part.buffer).size() == 1;
  });
}

}  // namespace

void fuse_row_descent(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  for (size_t index = 0; index < graph.code.size(); ++index) {
    Instruction& spread = graph.code[index];
    if (spread.op != &sparse::spread_rows_op || uses.readers(spread.results[2].buffer).empty()) continue;
    const size_t reader = uses.readers(spread.results[2].buffer).front();
    Instruction& update = graph.code[reader];
    if (update.op != &sliced_sgd_op || !hands_over_rows(graph, uses, index, reader) ||
        !uses.can_move(index, reader))
      continue;
    const auto& settings = update.attrs.as<UpdateAttrs>();
    const auto is_table = [&](const Value& input) { return input.buffer == update.results[0].buffer; };
    if (settings.dim != 0 || settings.weight_decay != 0 || std::ranges::any_of(spread.inputs, is_table))
      continue;

    update.inputs = {update.inputs[0], update.inputs[2]};
    update.inputs.insert(update.inputs.end(), spread.inputs.begin(), spread.inputs.end());
    update.attrs = RowDescentAttrs{spread.attrs.as<sparse::SpreadAttrs>().skipped, settings.maximize};
    update.op = &row_descent_op;
    rewriter.drop(spread);
  }
}

}  // namespace spool::detail
