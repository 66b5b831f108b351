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

/// What the code so far refers to. Only this is defined, since compilers warn of what is not used.
struct Used {
  std::vector<std::string> pieces;  ///< Of the library.
  std::set<std::string> arrays;
};

/// Whatever it gives as text counts as used, so the caller must put all of it into lines.
class Emitter {
 public:
  Emitter(const Function& function, const Work& work, const Tensors& tensors, Used& used);

  /// The address of the value's element `index`, or NULL if the value is absent.
  std::string pointer(const Value& value, const std::string& index = "");
  /// The element itself, which for a single frozen number is a literal.
  std::string element(const Value& value, const std::string& index = "");
  bool starts_alike(const Value& a, const Value& b) const { return place_of(a) == place_of(b); }

  void line(const std::string& statement) { lines_.push_back(std::string(2 * depth_, ' ') + statement); }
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

  /// The statement of a check.
  std::string fail_unless(const std::string& test) const { return "if (!" + test + ") " + on_failure; }
  /// Whether the function holds any int8 value.
  bool has_int8() const { return has_int8_; }

  using Indices = std::vector<std::string>;
  /// Runs `body` for each index of `shape`, in row-major order. It gets one element index for each list of
  /// strides, and gives its last statement.
  void loops(const Shape& shape, const std::vector<Shape>& strides,
             const std::function<std::string(const Indices&)>& body);

  /// The lines since the last call, in a block if they declare anything or there is a condition.
  std::string take(const std::string& condition = "");

  std::string on_failure;  ///< The statement for a check of this instruction that fails.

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
  size_t depth_ = 0;  ///< Of the loops around the next line.
  bool has_int8_ = false;
};

/// Input or result `i`, which is absent if the instruction has no such one.
Value input(const Instruction& instruction, size_t i);
Value result(const Instruction& instruction, size_t i = 0);
/// "sizeof(int32_t)", or 0 for an absent value.
std::string element_bytes(const Value& value);

/// Declare the conv_shape and the pool_shape of kernels/conv.c and kernels/pool.c, and give their addresses.
std::string conv_shape(Emitter& emitter, const ConvAttrs& attrs, const Shape& image, int64_t filters);
std::string pool_shape(Emitter& emitter, const Instruction& instruction);

using CKernel = void (*)(Emitter&, const Instruction&);
using CKernels = std::map<const Op*, CKernel>;
CKernels conv_kernels();
CKernels elementwise_kernels();
CKernels index_kernels();
CKernels matmul_kernels();
CKernels norm_kernels();
CKernels quant_kernels();
CKernels reduce_kernels();

/// Null for an op that cannot be exported.
CKernel kernel_for(const Op& op);

/// Without a newline.
std::string signature_of(const std::string& model_name, const Function& function);
/// Refuses, by name, the ops that have no C kernel.
std::string definition_of(const std::string& model_name, const Function& function, const Work& work,
                          const Tensors& tensors, Used& used);

}  // namespace spool::detail::c
