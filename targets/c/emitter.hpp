// What turns one instruction into C statements.
//
// To export another op, put its kernel into kernels/, under a heading as library.hpp describes, and give it a
// row in its family's table: see the *_kernels() below.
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
  int64_t instructions = 0;
  int64_t multiply_adds = 0;
  int64_t most_parameters = 0;  ///< Of any step.
  /// The functions that Emitter::specialized() has made, from all that follows a name to that name.
  std::map<std::string, std::string> layers;
  std::string new_layers;  ///< The definitions of those that have not been written yet.
  /// The arrays that Emitter::table() has made, from their dtype and bytes to their name.
  std::map<std::pair<DType, std::string>, std::string> tables;
};

/// Of a specialized kernel. One without a type is a literal, which is compiled into the kernel.
struct Argument {
  std::string type;
  std::string text;
};

/// Whatever it gives as text counts as used, so the caller must put all of it into lines.
class Emitter {
 public:
  Emitter(const Function& function, const Work& work, const Tensors& tensors, Used& used);

  const Graph& graph() const { return function_.graph; }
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
  /// `kernel(&shape, arguments...)` by way of a function of its own, in which `shape` is a constant
  /// `shape_type` with these fields. The compiler then makes an SPOOL_INLINE kernel anew for those sizes.
  /// Equal layers share the function.
  std::string specialized(const std::string& kernel, const std::string& shape_type, const std::string& fields,
                          const std::vector<Argument>& arguments);
  /// The address of element `index`, or the literal NULL if the value is absent.
  Argument reads(const Value& value, const std::string& index = "");
  Argument writes(const Value& value, const std::string& index = "");

  /// The first element of a value that never changes on the device, or else null.
  template <class T>
  const T* frozen(const Value& value) const {
    if (!value.present() || !tensors_.is_frozen(function_.graph.buffers[value.buffer])) return nullptr;
    return reinterpret_cast<const T*>(function_.graph.buffers[value.buffer].storage->data + value.offset);
  }
  /// A new array in flash, such as frozen weights in the order that a kernel wants. A frozen tensor whose
  /// address no code takes is left out, unless it is named.
  template <class T>
  Argument table(DType dtype, const std::vector<T>& elements) {
    return table_of_bytes(dtype,
                          {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)});
  }
  /// The instruction's scratch_bytes() of a work array: as `double*` if its first result is f64, and
  /// otherwise as `float*`, which may be used as bytes too.
  Argument scratch(const Instruction& instruction, int64_t first = 0);

  /// Declares a struct of the library that stays in flash, and gives its address.
  std::string constant(const std::string& type, const std::string& name, const std::string& fields);
  /// Declares a variable for the rest of the instruction.
  void declare(const std::string& declaration);
  /// Copies a contiguous value.
  void copy(const std::string& to, const Value& from);
  void copy(const Value& to, const Value& from);
  /// Sets a contiguous value to 0.
  void clear(const Value& value);

  /// The statement of a check.
  std::string fail_unless(const std::string& test) const { return "if (!" + test + ") " + on_failure; }
  /// Whether the function holds any int8 value.
  bool has_int8() const { return has_int8_; }

  using Indices = std::vector<std::string>;
  /// Runs `body` for each index of `shape`, in row-major order. It gets one element index for each list of
  /// strides, and gives its last statement, if any. It may have loops of its own.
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
  Argument table_of_bytes(DType dtype, const std::string& bytes);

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

/// The initializers of a conv_shape and a pool_shape.
std::string pool_fields(const Instruction& instruction);
std::string conv_fields(const ConvAttrs& attrs, const Shape& image, int64_t filters);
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
CKernels pool_kernels();
CKernels quant_kernels();
CKernels recurrent_kernels();
CKernels reduce_kernels();

/// Null for an op that cannot be exported.
CKernel kernel_for(const Op& op);

/// Adds to a report that has its constant_bytes the flash, the multiply-adds and the stack.
void estimate_costs(const Used& used, ExportReport& report);

/// Without a newline.
std::string signature_of(const std::string& model_name, const Function& function);
/// Refuses, by name, the ops that have no C kernel.
std::string definition_of(const std::string& model_name, const Function& function, const Work& work,
                          const Tensors& tensors, Used& used);

}  // namespace spool::detail::c
