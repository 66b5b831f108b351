#include "examples/support/table_model.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace example {

using namespace spool;

TableModel::TableModel(int64_t features, int64_t hidden, int64_t classes)
    : net{nn::Standardize(features),
          nn::Linear(features, hidden),
          nn::ReLU(),
          nn::Dropout(0.1),
          nn::Linear(hidden, hidden),
          nn::ReLU(),
          nn::Linear(hidden, std::max<int64_t>(classes, 1))},
      class_labels(zeros({classes})),
      baseline(zeros({})) {}

void TableModel::members(nn::Members& members) {
  members.child("net", net);
  members.child("target", target);
  members.buffer("class_labels", class_labels);
  members.buffer("baseline", baseline);
}

void TableModel::save(const std::string& path) const {
  io::Metadata metadata = reading;
  metadata["tabular"] = "1";
  io::save_safetensors(path, state_dict(), metadata);
}

TableModel TableModel::load(const std::string& path) {
  io::Metadata metadata = io::load_safetensors_metadata(path);
  const StateDict state = io::load_safetensors(path);
  if (metadata["tabular"] != "1" ||
      !(metadata.contains("csv_encoding") || metadata.contains("libsvm_base")) ||
      !state.contains("net.1.weight") || !state.contains("class_labels")) {
    throw Error(path + ": is not a model of version 1 from this program");
  }
  const Tensor& first = state.at("net.1.weight");
  TableModel model(first.size(1), first.size(0), state.at("class_labels").numel());
  model.load_state_dict(state);
  model.reading = metadata;
  return model;
}

int64_t TableModel::features() const { return net[1].as<nn::Linear>().weight.size(1); }

std::vector<std::string> TableModel::class_names() const {
  std::vector<std::string> names = text_classes(reading);
  if (!names.empty()) return names;
  for (const float label : class_labels.to_vector<float>()) names.push_back(fmt::format("{}", label));
  return names;
}

Tensor TableModel::classes_of(const Tensor& labels) const {
  const std::vector<float> known = class_labels.to_vector<float>();
  std::vector<int64_t> classes;
  for (const float label : labels.to_vector<float>()) {
    const auto found = std::lower_bound(known.begin(), known.end(), label);
    classes.push_back(found != known.end() && *found == label ? found - known.begin() : -100);
  }
  return tensor(classes);
}

}  // namespace example
