#include "tests/support/pytorch.hpp"

#include <spool/io/tensor_files.hpp>

#include <cctype>
#include <set>

#include "tests/support/paths.hpp"

namespace spool::test {
namespace {

/// The first `count` numbers of the digest, which loses them.
Tensor take_from(Tensor& digest, int64_t count) {
  const Tensor taken = slice(digest, 0, 0, count);
  digest = slice(digest, 0, count, digest.numel());
  return taken;
}

std::set<std::string> words_in(const std::string& python) {
  std::set<std::string> words;
  std::string word;
  for (const char letter : python + " ") {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '\'') {
      word += letter;
    } else {
      words.insert(std::exchange(word, ""));
    }
  }
  return words;
}

/// The result, then the gradients of all leaves in one vector, if it has a history.
std::vector<Tensor> with_joined_gradients(const Tensor& result, const std::vector<Tensor>& leaves) {
  if (!result.requires_grad()) return {result};
  const Tensor seed = reshape(cos(arange(result.numel()).to(DType::f64)), result.shape());
  std::vector<Tensor> gradients = grad(result, leaves, {.allow_unused = true, .seed = seed});
  for (size_t i = 0; i < leaves.size(); ++i)
    gradients[i] = flatten(gradients[i].defined() ? gradients[i].to_dense() : zeros_like(leaves[i]));
  return {result, cat(gradients)};
}

double tolerance_for(DType dtype) {
  return dtype == DType::f64 ? 1e-11 : dtype == DType::f16 ? 2e-3 : dtype == DType::bf16 ? 2e-2 : 1e-5;
}

}  // namespace

const StateDict& reference_file(const std::string& name) {
  static std::map<std::string, StateDict> files;
  if (!files.contains(name))
    files[name] = io::load_safetensors(source_path("tests/reference/" + name + ".safetensors"));
  return files[name];
}

StateDict below(const StateDict& all, const std::string& prefix) {
  StateDict found;
  for (const auto& [key, tensor] : all) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = tensor.clone();
  }
  return found;
}

Tensor reference_for(const std::string& name, const std::string& key) {
  const StateDict& file = reference_file(name);
  if (!file.contains(key)) throw Error("no reference for " + key + "; run tests/reference/" + name + ".py");
  return file.at(key);
}

Verdict matches_digest(const Tensor& result, Tensor& digest, bool narrowed) {
  const auto dtype = static_cast<DType>(take_from(digest, 1).item<int>());
  const Shape shape = take_from(digest, take_from(digest, 1).item<int64_t>()).to_vector<int64_t>();
  const Tensor values = reshape(take_from(digest, shape.numel()), shape);
  if (!result.defined()) return {"Spool refuses it"};
  if (result.dtype() != dtype && !(narrowed && dtype == DType::f64 && result.dtype() == DType::f32))
    return {std::string("dtype ") + name_of(result.dtype()) + ", not " + name_of(dtype)};
  return is_close(result, values, std::max(tolerance_for(result.dtype()), tolerance_for(digest.dtype())));
}

/// Gives those that have a gradient, in the order of their names.
std::vector<Tensor> OpSamples::load_inputs(const std::string& python, DType floating) {
  const std::set<std::string> words = words_in(python);
  std::vector<Tensor> leaves;
  for (auto& [name, tensor] : inputs_) {
    tensor = {};
    if (!words.contains(name)) continue;
    const bool is_leaf = reference_file("ops").contains("leaf " + name);
    tensor = reference_for("ops", (is_leaf ? "leaf " : "fixed ") + name).clone();
    if (is_floating(tensor.dtype())) tensor = tensor.to(floating);
    if (is_leaf) leaves.push_back(tensor.requires_grad_());
  }
  return leaves;
}

void OpSamples::agrees(const std::string& python, Expression expression, bool eager_only) {
  for (const std::string way : {"f64", "f32", "compiled"}) {
    if (eager_only && way == "compiled") continue;
    INFO(python, " [", way, "]");
    try {
      const std::vector<Tensor> leaves = load_inputs(python, way == "f64" ? DType::f64 : DType::f32);
      const auto step = [&] { return with_joined_gradients(expression(), leaves); };
      const std::vector<Tensor> found = way == "compiled" ? compile(step)() : step();
      Tensor digest = reference_for("ops", python);
      const Verdict result = matches_digest(found[0], digest, way != "f64");
      CHECK(result);
      const Verdict gradients =
          is_close(found.size() > 1 ? found[1] : zeros({0}), digest,
                   std::max(tolerance_for(found[0].dtype()), way == "f64" ? 0 : tolerance_for(DType::f32)));
      CHECK(gradients);
      if (!result || !gradients) return;
    } catch (const Error& error) {
      FAIL_CHECK(std::string(error.what()));
      return;
    }
  }
}

void OpSamples::both_refuse(const std::string& python, Expression expression) {
  INFO(python);
  CHECK(reference_for("ops", python).numel() == 0);
  load_inputs(python, DType::f32);
  CHECK(refuses(expression, {}));
}

}  // namespace spool::test
