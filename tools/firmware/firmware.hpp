// The parts of the command spool-firmware. See docs/guide/board.md.
#pragma once
#include <spool/nn/quantize.hpp>
#include <spool/onnx.hpp>

#include <fmt/format.h>

namespace firmware {

using namespace spool;

/// The command line.
struct Request {
  std::string model;
  std::string out = ".";
  std::string name = "net";
  io::OnnxOptions import;
  int64_t batch = 0;  ///< 0 for the file's, or else 1.
  std::vector<std::string> samples;
  bool int8 = false;
  nn::QuantizeGraphOptions quantize;
  std::vector<std::string> learn;
  std::string loss = "cross-entropy";
  std::string optimizer = "sgd";
  double lr = 0.001;
  double momentum = 0;
  double weight_decay = 0;
  bool checks_finite = true;
  int64_t ram_budget = 0;
  bool weights_only = false;
  std::vector<std::string> manifests;
};

/// Writes the request's folder, and gives the report.
std::string convert(const Request& request);

/// Saves the request's model as `learned`, with what is in a copy of a board's flash. Gives the names of
/// that.
std::vector<std::string> read_back(const Request& request, const std::string& flash,
                                   const std::string& learned);

/// The files that the request's manifests consist of, by their paths in its folder. Refuses to replace
/// somebody else's.
std::map<std::string, std::string> manifest_files(const Request& request);

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace firmware
