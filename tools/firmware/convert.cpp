// From the file to compiled steps, and to the sources and the report.
#include <spool/format.hpp>
#include <spool/io/tensor_files.hpp>
#include <spool/spool.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <any>
#include <cctype>
#include <filesystem>
#include <fstream>

#include "tools/firmware/firmware.hpp"

namespace firmware {
namespace {

using Tensors = std::vector<Tensor>;
using Network = std::function<Tensors(const Tensors&)>;

/// The tensors that an image may name. They also tie it to this file's weights.
StateDict named_tensors(const io::OnnxModel& model) {
  constexpr size_t longest_name = 255;
  StateDict state = model.state_dict();
  std::erase_if(state, [&](const auto& entry) { return entry.first.size() > longest_name; });
  return state;
}

/// The file's names, as parts of distinct C identifiers.
std::vector<std::string> identifiers(const std::vector<std::string>& names) {
  constexpr size_t longest = 40;
  std::vector<std::string> all;
  for (const std::string& name : names) {
    std::string word = name.substr(0, longest);
    std::ranges::replace_if(
        word, [](unsigned char letter) { return letter > 127 || std::isalnum(letter) == 0; }, '_');
    while (word.empty() || word == "target" || std::ranges::count(all, word) > 0) word += '_';
    all.push_back(word);
  }
  return all;
}

Tensors load_samples(const Request& request, const std::vector<io::OnnxInput>& inputs) {
  if (!request.samples.empty() && request.samples.size() != inputs.size())
    refuse("the model has {} inputs, and needs a file of samples for each; got {}", inputs.size(),
           request.samples.size());
  Tensors all;
  for (const std::string& path : request.samples) {
    const io::OnnxInput& input = inputs[all.size()];
    const Tensor samples = io::load_npy(path);
    Shape wanted = input.shape.value_or(samples.shape());
    for (int64_t dim = 0; dim < std::min(wanted.rank(), samples.dim()); ++dim) {
      if (dim == 0 || wanted[dim] < 0) wanted[dim] = samples.size(dim);
    }
    // Whole numbers for a real input are more likely pixels that were never scaled than what is meant.
    if (samples.shape() != wanted || is_floating(samples.dtype()) != is_floating(input.dtype)) {
      refuse("{}: input {} needs {} {}, with any number of samples first; got {} {}", path, input.name,
             input.dtype, input.shape.value_or(wanted), samples.dtype(), samples.shape());
    }
    all.push_back(samples.to(input.dtype));
    if (!is_floating(input.dtype) &&
        !spool::all(eq(all.back().to(DType::i64), samples.to(DType::i64))).item<bool>())
      refuse("{}: input {} is {}, which cannot hold these values", path, input.name, input.dtype);
  }
  return all;
}

/// Zeros in the shapes of one call.
Tensors example_inputs(const Request& request, const std::vector<io::OnnxInput>& inputs,
                       const Tensors& samples) {
  Tensors examples;
  for (const io::OnnxInput& input : inputs) {
    Shape shape = !samples.empty() ? samples[examples.size()].shape() : input.shape.value_or(Shape{-1, -1});
    const int64_t declared = input.shape && input.shape->rank() > 0 ? (*input.shape)[0] : -1;
    if (shape.rank() > 0) shape[0] = request.batch > 0 ? request.batch : declared >= 0 ? declared : 1;
    if (std::ranges::count(shape, -1) > 0)
      refuse("the file leaves sizes of input {} free; give an .npy file by --example or --calibration",
             input.name);
    examples.push_back(zeros(shape, input.dtype));
  }
  return examples;
}

optim::Optimizer make_optimizer(const Request& request, const Tensors& parameters) {
  if (request.optimizer == "sgd")
    return optim::SGD(parameters,
                      {.lr = request.lr, .momentum = request.momentum, .weight_decay = request.weight_decay});
  if (request.momentum != 0) refuse("--momentum is for sgd, got {}", request.optimizer);
  if (request.optimizer == "adam")
    return optim::Adam(parameters, {.lr = request.lr, .weight_decay = request.weight_decay});
  return optim::AdamW(parameters, {.lr = request.lr, .weight_decay = request.weight_decay});
}

void write_file(const std::filesystem::path& path, const std::string& text, std::ios::openmode mode = {}) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, mode | std::ios::binary);
  if (!(file << text).flush()) refuse("{}: cannot write", path.string());
}

class Conversion {
 public:
  explicit Conversion(const Request& request)
      : request_(request),
        model_(io::load_onnx(request.model, import_options(request))),
        state_(named_tensors(model_)) {
    if (model_.inputs().empty()) refuse("{}: the model has no input", request.model);
    const Tensors samples = load_samples(request, model_.inputs());
    examples_ = example_inputs(request, model_.inputs(), samples);
    for (Tensor& parameter : model_.parameters()) parameter.requires_grad_(false);
    try {
      if (!request.learn.empty()) model_.unfreeze(request.learn);
    } catch (const Error& error) {
      refuse("--learn: {}; --list prints all the names", error.what());
    }
    for (const auto& [name, parameter] : model_.named_parameters()) {
      if (!parameter.requires_grad()) continue;
      learned_.push_back(name);
      state_[name] = parameter;
    }
    network_ = [model = model_](const Tensors& inputs) { return model.run(inputs); };
    if (request.int8) convert_to_int8(samples);
  }

  std::string write() {
    const std::map<std::string, std::string> manifests = manifest_files(request_);
    const auto infer = compile([this](const Tensors& inputs) {
      const NoGrad no_grad;
      return network_(inputs);
    });
    infer.prepare(examples_);
    std::vector<NamedStep> steps{
        {"infer", infer, identifiers(model_.input_names()), identifiers(model_.output_names())}};
    if (!learned_.empty()) steps.push_back(learning_step());
    const ExportReport costs = export_c(steps, {.name = request_.name,
                                                .directory = request_.out,
                                                .state = state_,
                                                .ram_budget = request_.ram_budget,
                                                .weights_only = request_.weights_only});
    const std::string report = fmt::format(
        "state          {} bytes of RAM\nstack          {} bytes at most\nconstants      {} bytes\n"
        "flash          {} bytes, with an estimate of the code\nimage          {} bytes, for each of two "
        "slots\n"
        "multiply-adds  {}, for one call of each step\n{}",
        costs.state_bytes, costs.stack_bytes, costs.constant_bytes, costs.flash_bytes, costs.image_bytes,
        costs.multiply_adds, notes_);
    const std::filesystem::path folder = request_.out.empty() ? "." : request_.out;
    if (!macros_.empty())
      write_file(folder / (request_.name + ".h"),
                 "\n// A code stands for (code - ZERO_POINT) * SCALE.\n" + macros_, std::ios::app);
    write_file(folder / (request_.name + "_report.txt"), report);
    for (const auto& [path, text] : manifests) write_file(folder / path, text);
    return report;
  }

 private:
  static io::OnnxOptions import_options(const Request& request) {
    io::OnnxOptions options = request.import;
    options.any_batch = request.batch > 0;
    return options;
  }

  void convert_to_int8(const Tensors& samples) {
    nn::QuantizeGraphOptions options = request_.quantize;
    options.learn = learned_;
    options.batch_size = examples_[0].dim() > 0 ? examples_[0].size(0) : 0;
    const nn::QuantizedGraph small = nn::quantize_graph(model_, samples, options);
    network_ = [small](const Tensors& inputs) { return small.run(inputs); };
    for (const auto& [name, parameter] : small.named_parameters()) state_[name] = parameter;
    if (!small.f32_ops().empty())
      notes_ += fmt::format("in f32         {}\n", fmt::join(small.f32_ops(), ", "));

    const NoGrad no_grad;
    const Tensors reals = model_.run(examples_);
    for (size_t i = 0; i < examples_.size(); ++i) {
      if (examples_[i].dtype() != DType::f32 || !(options.int8_inputs || options.integer_only)) continue;
      examples_[i] = examples_[i].to(DType::i8);
      add_macros("in", identifiers(model_.input_names())[i], small.input_quantization(i));
    }
    for (size_t i = 0; i < reals.size(); ++i) {
      if (reals[i].dtype() == DType::f32 && (options.int8_outputs || options.integer_only))
        add_macros("out", identifiers(model_.output_names())[i], small.output_quantization(i));
    }
  }

  void add_macros(const char* side, const std::string& name, const Quantization& quantization) {
    std::string prefix = fmt::format("{}_{}_{}", request_.name, side, name);
    for (char& letter : prefix) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    macros_ += fmt::format("#define {0}_SCALE {1:.8e}f\n#define {0}_ZERO_POINT ({2})\n", prefix,
                           quantization.scale, quantization.zero_point);
  }

  /// The loss of the first output, and a target like those that it takes.
  std::pair<std::function<Tensor(const Tensor&, const Tensor&)>, Tensor> loss_and_target() {
    const NoGrad no_grad;
    const Tensor output = network_(examples_)[0];
    if (!is_floating(output.dtype()))
      refuse("the first output is {}, which has no loss; cut the graph before it with --output",
             output.dtype());
    using In = const Tensor&;
    const std::string& loss = request_.loss;
    if (loss == "mse") return {[](In y, In target) { return mse_loss(y, target); }, zeros_like(output)};
    if (loss == "l1") return {[](In y, In target) { return l1_loss(y, target); }, zeros_like(output)};
    if (loss == "bce")
      return {[](In y, In target) { return binary_cross_entropy(y, target); }, zeros_like(output)};
    if (loss == "bce-logits")
      return {[](In y, In target) { return binary_cross_entropy_with_logits(y, target); },
              zeros_like(output)};
    if (output.dim() < 2 || output.size(1) < 2)
      refuse("cross-entropy needs an output of [batch, classes] with two or more, got {}; see --loss",
             output.shape());
    const Tensor labels = zeros(output.shape().erased(1), DType::i32);
    // A second softmax would go unnoticed, and the model would hardly learn.
    if (!all(output >= 0).item<bool>() || !all(abs(sum(output, 1) - 1) < 1e-5).item<bool>())
      return {[](In y, In target) { return cross_entropy(y, target); }, labels};
    notes_ += "the output     is taken for probabilities, since it sums to 1\n";
    return {[](In y, In target) { return nll_loss(log(clamp_min(y, 1e-30)), target); }, labels};
  }

  NamedStep learning_step() {
    Tensors parameters;
    parameters.reserve(learned_.size());
    for (const std::string& name : learned_) parameters.push_back(state_.at(name));
    const auto loss = loss_and_target();
    const auto learn = compile(
        [this, loss_of = loss.first, optimizer = make_optimizer(request_, parameters)](
            const Tensors& inputs, const Tensor& target) mutable {
          optimizer.zero_grad();
          Tensor value = loss_of(network_(inputs)[0], target);
          value.backward();
          optimizer.step();
          return value;
        },
        {.skip_nonfinite = request_.checks_finite});
    learn.prepare(examples_, loss.second);
    closure_ = learn;
    notes_ += fmt::format("learns         {}\n", fmt::join(learned_, ", "));
    std::vector<std::string> inputs = identifiers(model_.input_names());
    inputs.emplace_back("target");
    return {"learn", learn, inputs, {"loss"}};
  }

  const Request& request_;
  io::OnnxModel model_;
  StateDict state_;
  Tensors examples_;
  std::vector<std::string> learned_;
  Network network_;
  std::any closure_;  ///< A NamedStep does not keep its function's optimizer alive.
  std::string notes_;
  std::string macros_;
};

}  // namespace

std::string convert(const Request& request) { return Conversion(request).write(); }

std::vector<std::string> read_back(const Request& request, const std::string& flash,
                                   const std::string& learned) {
  const io::OnnxModel model = io::load_onnx(request.model, request.import);
  const StateDict found = read_image(flash, named_tensors(model));
  model.load_matching(found);
  io::save_onnx(learned, model);
  std::vector<std::string> names;
  for (const auto& entry : found) names.push_back(entry.first);
  return names;
}

}  // namespace firmware
