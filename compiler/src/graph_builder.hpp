// Turns the tensors and ops of a step that is being recorded into a graph.
#pragma once
#include <map>
#include <unordered_map>

#include "compiler/src/lengths.hpp"
#include "compiler/src/recording.hpp"

namespace spool::detail {

class GraphBuilder {
 public:
  GraphBuilder(Graph& graph, uint32_t serial) : graph_(graph), serial_(serial) {}
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  /// Takes back the writes that lasting storages have counted, since none took place.
  ~GraphBuilder();

  Ref<Storage> placeholder(int64_t bytes, Device device, Buffer::Kind kind = Buffer::Kind::temporary);
  void add(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results);

  /// Adds to Graph::inputs, and returns a tensor like `given` that stands for them.
  Tensor add_input(const Tensor& given);
  /// Adds to Graph::outputs.
  Form add_output(const Tensor& tensor);

  void fix_length(const Tensor& tensor);
  bool is_written(BufferId buffer) const { return written_[buffer]; }
  void finish() { lengths_.finish(graph_); }

 private:
  BufferId add_buffer(Buffer buffer);
  BufferId buffer_of(const Ref<Storage>& storage);
  Value value_of(const Tensor& tensor);
  Tensor add_dense_input(const Tensor& given);

  struct Versions {
    Ref<Storage> storage;
    uint64_t version;
    uint64_t history_version;
  };

  Graph& graph_;
  uint32_t serial_;
  LengthTracker lengths_;
  std::vector<bool> written_;
  std::unordered_map<const Storage*, BufferId> lasting_;
  std::map<std::string, BufferId> scalars_;  ///< By their bytes, so that equal numbers are one value.
  std::vector<Versions> versions_;
  BufferId random_state_ = no_buffer;
};

}  // namespace spool::detail
