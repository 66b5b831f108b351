// Takes sparse tensors apart, puts them together, and moves values from one pattern to another.
#include "ops/sparse/pattern.hpp"

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"

namespace spool::detail::sparse {
namespace {

// (x, extent, indices) -> values
TensorList compose_values(Inputs inputs, const Attrs& /*attrs*/) {
  return {alias_of(impl(inputs[0]).parts.values)};
}
void values_backward(Backward& b) { b.set(0, assemble(saved_pattern(b), b.grad())); }
constexpr Op values_op = composed_op("sparse_values", compose_values, values_backward, bits(1, 2));

// (values, extent, indices) -> x
TensorList compose_assemble(Inputs inputs, const Attrs& attrs) {
  return from_parts(attrs.as<Form>(), {inputs[1], inputs[2], alias_of(inputs[0].contiguous())});
}
void assemble_backward(Backward& b) { b.set(0, values_at(b.grad(), saved_pattern(b))); }
constexpr Op assemble_op = composed_op("sparse_assemble", compose_assemble, assemble_backward, bits(1, 2));

/// How the values of take_entries_op and add_entries_op are laid out.
struct Moves {
  explicit Moves(const Call& call)
      : width(call.in(0).shape.erased(0).numel()),
        positions(call.in(1).numel),
        last_of_extent(call.has(2) ? call.in(2).numel - 1 : -1) {}
  int64_t count(const Buffers& b) const {
    return last_of_extent < 0 ? positions : b.in<int64_t>(2)[last_of_extent];
  }
  int64_t width;
  int64_t positions;
  int64_t last_of_extent;
};

template <size_t length_input>
void check_moves(const Call& call, ResultTypes& results) {
  results.add(call.in(0).shape.replaced(0, call.in(length_input).numel), call.in(0).dtype);
}

void choose_take(const Call& call, Kernel& kernel) {
  const Moves moves(call);
  const int workers = workers_for(call.out().numel);
  visit_bits(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=](const Buffers& b) {
      parallel_for(workers, moves.count(b), [&](int64_t begin, int64_t end, int) {
        const T* from = b.in<T>(0);
        const int64_t* positions = b.in<int64_t>(1);
        const int64_t width = moves.width;
        T* to = b.out<T>();
        for (int64_t e = begin; e < end; ++e) {
          if (width == 1) {
            to[e] = positions[e] < 0 ? T{} : from[positions[e]];
          } else if (positions[e] < 0) {
            std::fill_n(to + e * width, width, T{});
          } else {
            std::copy_n(from + positions[e] * width, width, to + e * width);
          }
        }
      });
    });
  });
}

template <class T>
void choose_add_as(const Call& call, Kernel& kernel) {
  kernel.set([moves = Moves(call), size = call.out().numel](const Buffers& b) {
    const T* from = b.in<T>(0);
    const int64_t* positions = b.in<int64_t>(1);
    T* to = b.out<T>();
    std::fill_n(to, size, T{});
    for (int64_t e = 0, count = moves.count(b); e < count; ++e) {
      if (positions[e] < 0) continue;
      for (int64_t i = 0; i < moves.width; ++i)
        to[positions[e] * moves.width + i] += from[e * moves.width + i];
    }
  });
}

void choose_add(const Call& call, Kernel& kernel) {
  // Unsigned, so that integers wrap around.
  if (call.in(0).dtype == DType::i64) return choose_add_as<uint64_t>(call, kernel);
  visit_floating(call.in(0).dtype, [&]<class T>(T) { choose_add_as<T>(call, kernel); });
}

template <const Op& adjoint>
void moves_backward(Backward& b) {
  b.set(0, apply_op(adjoint, {b.grad(), b.input(1), b.input(2), b.input(3)}));
}

}  // namespace

constexpr Op take_entries_op{.name = "sparse_take_entries",
                             .check = check_moves<1>,
                             .choose = choose_take,
                             .backward = moves_backward<add_entries_op>,
                             .saves_inputs = bits(1, 2, 3),
                             .keeps_half = true,
                             .any_length = true};
constexpr Op add_entries_op{.name = "sparse_add_entries",
                            .check = check_moves<3>,
                            .choose = choose_add,
                            .backward = moves_backward<take_entries_op>,
                            .saves_inputs = bits(1, 2, 3),
                            .any_length = true};
const OpRegistration sparse_pattern_ops{&values_op, &assemble_op, &take_entries_op, &add_entries_op};

Pattern pattern_of(const Tensor& x) {
  const TensorImpl& self = impl(x);
  return {{self.layout, self.type.shape, self.parts.dim}, self.parts.extent, self.parts.indices};
}

Pattern saved_pattern(const Backward& b) { return {b.attrs().as<Form>(), b.input(1), b.input(2)}; }

void require_csr(const char* who, const Tensor& x) {
  require_defined(who, x);
  if (!x.is_sparse()) fail(who, "needs a CSR tensor, got a dense one; call to_sparse() first");
  if (impl(x).layout != Layout::csr) fail(who, "has no kernel for a sliced tensor; call to_dense() first");
}

bool same_form(const Tensor& a, const Tensor& b) {
  const TensorImpl& first = impl(a);
  const TensorImpl& second = impl(b);
  return a.is_sparse() && first.layout == second.layout && first.parts.dim == second.parts.dim &&
         first.type.shape == second.type.shape;
}

Tensor assemble(const Pattern& pattern, const Tensor& values) {
  return apply_op(assemble_op, {values, pattern.extent, pattern.indices}, pattern.form);
}

Tensor values(const Tensor& x) {
  const Pattern pattern = pattern_of(x);
  return apply_op(values_op, {x, pattern.extent, pattern.indices}, pattern.form);
}

Tensor with_values(const Tensor& like, const Tensor& values) { return assemble(pattern_of(like), values); }

Tensor take_entries(const Tensor& x, const Tensor& positions, const Pattern& pattern) {
  return apply_op(take_entries_op, {values(x), positions, pattern.extent, impl(x).parts.indices});
}

Tensor values_at(const Tensor& x, const Pattern& pattern) {
  if (x.is_sparse()) {
    const Pattern own = pattern_of(x);
    if (own.form == pattern.form) {
      if (own.is_same(pattern)) return values(x);
      return take_entries(x, merge(pattern, own, Keep::first).in_second, pattern);
    }
  }
  return apply_op(sample_op, {x.to_dense(), pattern.extent, pattern.indices}, pattern.form);
}

Tensor values_at(const Tensor& x, const Tensor& like) { return values_at(x, pattern_of(like)); }

int64_t entry_count(const char* who, const Tensor& extent) {
  const Tensor on_host = extent.to(Device::cpu);
  return reinterpret_cast<const int64_t*>(values_of(who, on_host))[impl(extent).type.numel - 1];
}

void trim(const Tensor& array, const Tensor& extent) {
  if (recording()) return;
  const int64_t count = entry_count("sparse", extent);
  Operand& type = impl(array).type;
  if (type.shape[0] != count) type = Operand(type.shape.replaced(0, count), type.dtype);
}

TensorList apply_trimmed(const Op& op, Inputs inputs, const Attrs& attrs) {
  TensorList results = apply_all(op, inputs, attrs);
  for (size_t i = 1; i < results.size(); ++i) trim(results[i], results[0]);
  return results;
}

TensorList apply_counted(const Op& op, Inputs inputs, CountedAttrs attrs) {
  if (!recording()) {
    attrs.capacity = 0;
    attrs.capacity = entry_count(op.name, apply_op(op, inputs, attrs));
  }
  return apply_all(op, inputs, attrs);
}

TensorList from_parts(const Form& form, const TensorList& parts) {
  return {
      make_sparse(static_cast<Layout>(form.layout), form.shape, {parts[0], parts[1], parts[2], form.dim})};
}

}  // namespace spool::detail::sparse
