// What turns one instruction into C statements.
//
// To export another op, put its kernel into kernels/, under a heading as library.hpp describes, and give it a
// row in the emit_*.cpp of its family.
#pragma once
#include <functional>

#include "ops/internal/conv.hpp"
#include "ops/internal/pool.hpp"
#include "targets/c/tensors.hpp"
#include "targets/c/text.hpp"
#include "targets/c/work.hpp"

namespace spool::detail::c {

/// What the code so far refers to, and therefore must be defined. All else is left out, as compilers warn of
/// it.
struct Used {
  std::vector<std::string> pieces;  ///< Of the library.
  std::set<std::string> arrays;
};

/// Whatever it gives as text counts as used, so the caller must put all of it into lines.
class Emitter {
 public:
  Emitter(const Function& function, const Work& work, const Tensors& tensors, Used& used)
      : function_(function), work_(work), tensors_(tensors), used_(used) {}

  /// The address of the value's element `index`, or NULL if the value is absent.
  std::string pointer(const Value& value, const std::string& index = "");
  /// The element itself, which for a single frozen number is a literal.
  std::string element(const Value& value, const std::string& index = "");
  bool starts_alike(const Value& a, const Value& b) const { return place_of(a) == place_of(b); }

  void line(const std::string& statement) { lines_.push_back(statement); }
  /// `name(arguments...)` for a function of the library. A Value stands for its address, and a vector for its
  /// elements. Numbers are whole; use literal() for others.
  template <class... Arguments>
  std::string invocation(const std::string& name, const Arguments&... arguments) {
    used_.pieces.push_back(name);
    return name + "(" + listed({text_of(arguments)...}) + ")";
  }
  template <class... Arguments>
  void call(const std::string& name, const Arguments&... arguments) {
    line(invocation(name, arguments...) + ";");
  }
  /// Declares a struct of the library that stays in flash, and gives its address.
  std::string constant(const std::string& type, const std::string& name, const std::string& fields);
  /// Declares a variable for the rest of the instruction.
  void declare(const std::string& declaration);
  /// Copies a contiguous value.
  void copy(const std::string& to, const Value& from);
  void copy(const Value& to, const Value& from);

  /// The statements of the checks.
  std::string refuse_unless(const std::string& condition);
  std::string skip_unless_finite(const std::string& element, DType dtype);
  bool may_refuse() const { return may_refuse_; }
  bool may_skip() const { return may_skip_; }

  using Indices = std::vector<std::string>;
  /// Runs `body` for each index of `shape`, in row-major order. It gets one element index for each list of
  /// strides, and gives a statement.
  void loops(const Shape& shape, const std::vector<Shape>& strides,
             const std::function<std::string(const Indices&)>& body);

  /// The lines since the last call, in a block if they declare anything or there is a condition.
  std::string take(const std::string& condition = "");

 private:
  std::string text_of(const Value& value) { return pointer(value); }
  std::string text_of(const std::vector<Value>& values);
  static std::string text_of(const std::vector<std::string>& texts) { return listed(texts); }
  static std::string text_of(const std::string& text) { return text; }
  static std::string text_of(int64_t number) { return literal(number); }
  Place place_of(const Value& value) const;

  const Function& function_;
  const Work& work_;
  const Tensors& tensors_;
  Used& used_;
  std::vector<std::string> lines_;
  bool declares_ = false;
  bool may_refuse_ = false;
  bool may_skip_ = false;
};

/// Input or result `i`, which is absent if the instruction has no such one.
Value input(const Instruction& instruction, size_t i);
Value result(const Instruction& instruction, size_t i = 0);
/// "sizeof(int32_t)", or 0 for an absent value.
std::string element_bytes(const Value& value);

/// Declare the conv_shape and the pool_shape of kernels/conv.c and kernels/pool.c, and give their addresses.
std::string conv_shape(Emitter& emitter, const ConvAttrs& attrs, const Shape& image, int64_t filters);
std::string pool_shape(Emitter& emitter, const Instruction& instruction);

struct CKernel {
  const Op* op;
  std::function<void(Emitter&, const Instruction&)> emit;
};

/// For an op with a formula of its name, in the dtype of its last input unless another is given.
CKernel formula_kernel(const Op& op, size_t parameter_count, std::optional<DType> fixed_dtype = {});

using CKernels = std::vector<CKernel>;
CKernels conv_kernels();
CKernels elementwise_kernels();
CKernels index_kernels();
CKernels matmul_kernels();
CKernels norm_kernels();
CKernels quant_kernels();
CKernels reduce_kernels();

/// Null for an op that cannot be exported.
const CKernel* kernel_for(const Op& op);

}  // namespace spool::detail::c
