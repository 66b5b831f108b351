// The writers of views, joins, indexing and reductions.
#include <spool/ops/indexing.hpp>

#include <cmath>
#include <numeric>

#include "core/internal/tensor_impl.hpp"
#include "onnx/export/draft.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/internal/slice.hpp"
#include "ops/internal/softmax.hpp"

namespace spool::detail::onnx {
namespace {

Written write_slice(const Usage& u) {
  const auto [dim, start, count, step, whole] = u.attrs.as<SliceAttrs>();
  const int64_t end = start + count * step >= whole ? INT64_MAX : start + count * step;
  return u("Slice",
           {u.in[0], u.draft.ints({start}), u.draft.ints({end}), u.draft.ints({dim}), u.draft.ints({step})});
}

Written write_fill(const Usage& u) {
  const Tensor value = allocate_host({}, u.out.dtype);
  std::memcpy(impl(value).data(), &u.attrs.as<FillAttrs>().element,
              static_cast<size_t>(size_of(u.out.dtype)));
  return u.draft.filled(u.out.shape, value);
}

Written write_cat(const Usage& u) {
  Names pieces = u.in;
  for (size_t i = 0; i < pieces.size(); ++i)
    pieces[i] = u.draft.cast(pieces[i], u.types[i].dtype, u.out.dtype);
  return u("Concat", pieces, {{"axis", u.attrs.as<int64_t>()}});
}

Written write_pad(const Usage& u) {
  if (u.types[0].numel == 0) return {};
  Ints amounts;
  for (const Shape& side : {u.attrs.as<PadAttrs>().before, u.attrs.as<PadAttrs>().after}) {
    for (const int64_t amount : side) amounts.push_back(std::max<int64_t>(amount, 0));
  }
  // The second input is the node that expands the constant.
  const auto expansion = std::ranges::find(u.draft.graph.nodes, u.in[1], &Node::name);
  if (expansion == u.draft.graph.nodes.end() || expansion->op != "Expand") return {};
  const std::string value = expansion->inputs[0];
  return u("Pad", {u.in[0], u.draft.ints(amounts), value});
}

/// A shape in which `sizes` line up with those from `dim` on of a tensor that has `rank` dims.
Shape aligned_at(Shape sizes, int64_t dim, int64_t rank) {
  while (sizes.rank() < rank - dim) sizes.push_back(1);
  return sizes;
}

Written write_gather(const Usage& u) {
  const auto [dim, skipped] = u.attrs.as<GatherAttrs>();
  std::string taken = u("Gather", u.in, {{"axis", dim}});
  if (skipped == no_index) return taken;
  const std::string kept = u("Equal", {u.in[1], u.draft.scalar(skipped, u.types[1].dtype)});
  return u("Where",
           {u.draft.reshaped(kept, aligned_at(u.types[1].shape, dim, u.out.rank())), u.number(0), taken});
}

/// Combines `source[i]` with `x[to[i]]` along `dim`, for a vector `to`.
std::string scattered_by(const Usage& u, int64_t dim, int64_t count, const std::string& to,
                         const std::string& source, const char* reduction) {
  const Shape shape = u.out.shape.replaced(dim, count);
  const std::string places =
      u("Expand", {u.draft.reshaped(to, aligned_at({count}, dim, shape.rank())), u.draft.ints(shape)});
  return u("ScatterElements", {u.in[0], places, u.draft.reshaped(source, shape)},
           {{"axis", dim}, {"reduction", std::string(reduction)}});
}

Written write_spread(const Usage& u) {
  const auto& attrs = u.attrs.as<SpreadAttrs>();
  const int64_t count = u.types[2].numel * attrs.run;
  const auto runs_from = [&](size_t i) {
    std::string starts = u.draft.cast(u.in[i], u.types[i].dtype, DType::i64);
    if (attrs.run == 1) return starts;
    return u("Add", {u("Unsqueeze", {starts, u.draft.ints({-1})}), u.draft.range(attrs.run)});
  };
  const std::string to = runs_from(2);
  std::string source = u.has(3) ? u("Gather", {u.in[1], runs_from(3)}, {{"axis", attrs.dim}}) : u.in[1];
  if (attrs.accumulate == 0) return scattered_by(u, attrs.dim, count, to, source, "none");
  if (is_floating(u.out.dtype)) {
    const std::string is_skipped = u("Equal", {to, u.draft.scalar(attrs.skipped)});
    source = u("Where", {u.draft.reshaped(is_skipped, aligned_at({count}, attrs.dim, u.out.rank())),
                         u.number(0), u.draft.reshaped(source, u.out.shape.replaced(attrs.dim, count))});
  }
  return scattered_by(u, attrs.dim, count, to, source, "add");
}

Written write_scatter_reduce(const Usage& u) {
  const auto& attrs = u.attrs.as<ScatterReduceAttrs>();
  const auto reduce = static_cast<Reduce>(attrs.reduce);
  const char* reduction = reduce == Reduce::prod ? "mul" : reduce == Reduce::amax ? "max" : "min";
  return scattered_by(u, attrs.dim, u.types[2].numel, u.in[2], u.in[1], reduction);
}

std::string reduced_by(const char* op, const Usage& u, const std::string& x) {
  const auto [first, end, keepdim] = u.attrs.as<ReduceAttrs>();
  Ints axes(static_cast<size_t>(end - first));
  std::iota(axes.begin(), axes.end(), first);
  return axes.empty() ? x : u(op, {x, u.draft.ints(axes)}, {{"keepdims", keepdim}});
}

Written write_place(const char* op, const Usage& u) {
  const auto& attrs = u.attrs.as<ReduceAttrs>();
  if (attrs.end == attrs.first + 1) return u(op, u.in, {{"axis", attrs.first}, {"keepdims", attrs.keepdim}});
  const AroundDim extent = around_reduced(u.types[0].shape, attrs);
  const std::string lines = u.draft.reshaped(u.in[0], {extent.outer, extent.size, extent.inner});
  return u.draft.reshaped(u(op, {lines}, {{"axis", int64_t{1}}}), u.out.shape);
}

/// These operators have no axis to take from a scalar.
Writer along_a_dim(Writer writer) {
  return [writer = std::move(writer)](Usage u) -> Written {
    if (u.out.rank() > 0) return writer(u);
    u.in[0] = u.draft.reshaped(u.in[0], {1});
    return u.draft.reshaped(writer(u).names[0], {});
  };
}

Written write_cumsum(const Usage& u) {
  const auto [dim, reverse] = u.attrs.as<CumsumAttrs>();
  return u("CumSum", {u.in[0], u.draft.scalar(dim)}, {{"reverse", reverse}});
}

Written write_softmax(const Usage& u) {
  const auto [dim, kind] = u.attrs.as<SoftmaxAttrs>();
  std::string y = u(kind == SoftmaxKind::logarithm ? "LogSoftmax" : "Softmax", u.in, {{"axis", dim}});
  if (kind != SoftmaxKind::masked) return y;
  const std::string largest = u("ReduceMax", {u.in[0], u.draft.ints({dim})});
  return u("Where", {u("Equal", {largest, u.number(-HUGE_VAL)}), u.number(0), y});
}

Written write_argsort(const Usage& u) {
  const auto [dim, count, descending] = u.attrs.as<ArgsortAttrs>();
  return u.draft.add_with(2, "TopK", {u.in[0], u.draft.ints({count})},
                          {{"axis", dim}, {"largest", descending}})[1];
}

}  // namespace

Writers arrangement_writers() {
  using U = const Usage&;
  return {
      {"reshape", [](U u) { return u.draft.reshaped(u.in[0], u.out.shape); }},
      {"permute",
       [](U u) {
         return u("Transpose", u.in, {{"perm", Ints(u.attrs.as<Shape>())}});
       }},
      {"expand",
       [](U u) {
         return u("Expand", {u.in[0], u.draft.ints(u.out.shape)});
       }},
      {"slice", write_slice},
      {transfer_op.name, [](U u) { return u.in[0]; }},
      {"fill", write_fill},
      {"cat", write_cat},
      {"pad", write_pad},
      {"gather", write_gather},
      {"spread_", write_spread},
      {"scatter_reduce", write_scatter_reduce},
      {"sum",
       [](U u) { return reduced_by("ReduceSum", u, u.draft.cast(u.in[0], u.types[0].dtype, u.out.dtype)); }},
      {"mean", [](U u) { return reduced_by("ReduceMean", u, u.in[0]); }},
      {"amax", through_i32([](U u) { return reduced_by("ReduceMax", u, u.in[0]); })},
      {"amin", through_i32([](U u) { return reduced_by("ReduceMin", u, u.in[0]); })},
      {"argmax", through_i32([](U u) { return write_place("ArgMax", u); }, false)},
      {"argmin", through_i32([](U u) { return write_place("ArgMin", u); }, false)},
      {"argsort", through_i32(write_argsort, false)},
      {"cumsum", along_a_dim(write_cumsum)},
      {"softmax", along_a_dim(write_softmax)},
      {"log_softmax", along_a_dim(write_softmax)}};
}

}  // namespace spool::detail::onnx
