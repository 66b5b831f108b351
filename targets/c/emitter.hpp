// What turns one instruction into C statements.
//
// To export another op, put its kernel into a file of kernels/, which the build finds, and give it a row in
// one of the emit_*.cpp files.
#pragma once
#include <functional>

#include "ops/internal/conv.hpp"
#include "ops/internal/pool.hpp"
#include "targets/c/tensors.hpp"
#include "targets/c/text.hpp"
#include "targets/c/work.hpp"

namespace spool::detail::c {

class Emitter {
 public:
  Emitter(const Function& function, const Work& work, const Tensors& tensors)
      : function_(function), work_(work), tensors_(tensors) {}

  /// The address of the value's element `index`, or NULL if the value is absent.
  std::string pointer(const Value& value, const std::string& index = "") const;
  /// The element itself, which for a single frozen number is a literal.
  std::string element(const Value& value, const std::string& index = "") const;

  void line(const std::string& statement);
  /// `name(arguments...)`, where a Value stands for its address. Numbers are whole; use literal() for others.
  template <class... Arguments>
  std::string invocation(const std::string& name, const Arguments&... arguments) const {
    return name + "(" + listed({text_of(arguments)...}) + ")";
  }
  template <class... Arguments>
  void call(const std::string& name, const Arguments&... arguments) {
    line(invocation(name, arguments...) + ";");
  }
  /// Declares a struct that stays in flash, and gives its address.
  std::string constant(const std::string& type, const std::string& name, const std::string& fields);
  /// Declares a variable for the rest of the instruction.
  void declare(const std::string& declaration);

  using Indices = std::vector<std::string>;
  /// Runs `body` for each index of `shape`, in row-major order. It gets one element index for each list of
  /// strides, and gives a statement.
  void loops(const Shape& shape, const std::vector<Shape>& strides,
             const std::function<std::string(const Indices&)>& body);

  /// The lines since the last call, in a block if they declare anything or there is a condition.
  std::string take(const std::string& condition = "");

 private:
  std::string text_of(const Value& value) const { return pointer(value); }
  static std::string text_of(const std::string& text) { return text; }
  static std::string text_of(int64_t number) { return literal(number); }
  Place place_of(const Value& value) const;

  const Function& function_;
  const Work& work_;
  const Tensors& tensors_;
  std::vector<std::string> lines_;
  bool declares_ = false;
};

/// Input or result `i`, which is absent if the instruction has no such one.
Value input(const Instruction& instruction, size_t i);
Value result(const Instruction& instruction, size_t i = 0);
/// "sizeof(int32_t)", or 0 for an absent value.
std::string element_bytes(const Value& value);

/// Declare the conv_shape and the pool_shape of kernels/conv.c and kernels/pool.c, and give their addresses.
std::string conv_shape(Emitter& emitter, const ConvAttrs& attrs, const Shape& image, int64_t filters);
std::string pool_shape(Emitter& emitter, const Instruction& instruction);

/// A check that fails runs one of these statements.
inline constexpr const char* refuse_statement = "goto refused;";
inline constexpr const char* skip_statement = "skipped = 1;";

struct CKernel {
  const Op* op;
  std::function<void(Emitter&, const Instruction&)> emit;
};

/// Stores `formula(the inputs' elements)` in each element of the result. The inputs broadcast.
void emit_elementwise(Emitter& emitter, const Instruction& instruction,
                      const std::function<std::string(std::vector<std::string>)>& formula);
/// For an op with a formula of its name, in the dtype of its last input unless another is given.
CKernel formula_kernel(const Op& op, size_t parameter_count, std::optional<DType> fixed_dtype = {});
/// Copies a contiguous value.
void emit_memcpy(Emitter& emitter, const std::string& to, const Value& from);

using CKernels = std::vector<CKernel>;
CKernels elementwise_kernels();
CKernels indexing_kernels();
CKernels int8_kernels();
CKernels line_kernels();
CKernels product_kernels();
CKernels window_kernels();

/// Null for an op that cannot be exported.
const CKernel* kernel_for(const Op& op);

}  // namespace spool::detail::c
