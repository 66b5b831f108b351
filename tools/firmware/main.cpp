// spool-firmware: from an ONNX file to C for a microcontroller, and from what that has learned back to ONNX.
#include <CLI/CLI.hpp>
#include <spool/format.hpp>

#include "tools/firmware/firmware.hpp"

namespace firmware {
namespace {

void add_conversion_flags(CLI::App& app, Request& request) {
  const auto one_of = [](const std::vector<std::string>& choices) { return CLI::IsMember(choices); };
  const CLI::Range count(int64_t{1}, int64_t{INT32_MAX});
  app.add_option("--out", request.out, "The folder for NAME.h, NAME.c and NAME_report.txt");
  app.add_option("--name", request.name, "The prefix of the files, and of all that they declare");
  app.add_option("--manifest", request.manifests, "Also make the folder a package for these")
      ->check(one_of({"arduino", "platformio", "zephyr", "esp-idf"}));
  app.add_option("--batch", request.batch, "Samples in a call, if not the file's number, or else 1")
      ->check(count);
  app.add_option("--ram-budget", request.ram_budget, "The most bytes of state")->check(count);

  app.option_defaults()->group("int8");
  CLI::Option* calibration =
      app.add_option("--calibration", request.samples,
                     "Convert to int8, by an .npy file of typical samples for each input")
          ->each([&](const std::string&) { request.int8 = true; });
  app.add_option("--example", request.samples,
                 "Stay f32, and take the sizes that the file leaves free from these")
      ->group("Options")
      ->excludes(calibration);
  nn::QuantizeGraphOptions& int8 = request.quantize;
  app.add_option("--keep", int8.keep, "Layers or parameters that stay f32")->needs(calibration);
  app.add_flag("--int8-inputs", int8.int8_inputs, "Take codes")->needs(calibration);
  app.add_flag("--int8-outputs", int8.int8_outputs, "Give codes")->needs(calibration);
  app.add_flag("--integer-only", int8.integer_only, "Both, with no floating point between")
      ->needs(calibration);

  app.option_defaults()->group("Learning");
  CLI::Option* learn =
      app.add_option("--learn", request.learn, "Layers or parameters that learn; * is any text");
  app.add_option("--loss", request.loss, "Of the first output")
      ->check(one_of({"cross-entropy", "mse", "l1", "bce", "bce-logits"}))
      ->needs(learn);
  app.add_option("--optimizer", request.optimizer)->check(one_of({"sgd", "adam", "adamw"}))->needs(learn);
  app.add_option("--lr", request.lr, "The learning rate")->needs(learn);
  app.add_option("--momentum", request.momentum, "Of sgd")->needs(learn);
  app.add_option("--weight-decay", request.weight_decay)->needs(learn);
  app.add_flag("!--no-finite-check", request.checks_finite, "Faster, but one NaN ruins the model")
      ->needs(learn);
  app.add_flag("--weights-only", request.weights_only, "Save no optimizer's state to flash")->needs(learn);
}

void list_parts(const io::OnnxModel& model) {
  for (const io::OnnxInput& input : model.inputs())
    fmt::print("input {}: {} {}\n", input.name, input.dtype, input.shape ? to_string(*input.shape) : "");
  for (const auto& [name, tensor] : model.named_parameters())
    fmt::print("parameter {}: {}\n", name, tensor.shape());
  for (const std::string& name : model.value_names()) fmt::print("value {}\n", name);
}

int run_command(int argc, char** argv) {
  Request request;
  bool lists = false;
  std::vector<std::string> reading;
  CLI::App app("Turns an ONNX model into two files of C99 for a microcontroller.", "spool-firmware");
  app.option_defaults()->always_capture_default();
  app.add_option("model", request.model, "The ONNX file")->required();
  app.add_option("--output", request.import.outputs, "Cut the graph: these values become its outputs");
  CLI::Option* list =
      app.add_flag("--list", lists, "Only print the names of the inputs, parameters and values");
  CLI::Option* read =
      app.add_option("--read-back", reading, "Only save the model with what a board has learned")
          ->expected(2)
          ->option_text("FLASH.bin LEARNED.onnx")
          ->excludes(list);
  const size_t shared_flags = app.get_options().size();
  add_conversion_flags(app, request);
  const std::vector<CLI::Option*> flags = app.get_options();
  for (size_t i = shared_flags; i < flags.size(); ++i) flags[i]->excludes(list, read);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 1;
  }
  if (lists) {
    list_parts(io::load_onnx(request.model, request.import));
  } else if (!reading.empty()) {
    for (const std::string& name : read_back(request, reading[0], reading[1]))
      fmt::print("learned {}\n", name);
  } else {
    fmt::print("{}", convert(request));
  }
  return 0;
}

}  // namespace
}  // namespace firmware

int main(int argc, char** argv) try {
  return firmware::run_command(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
