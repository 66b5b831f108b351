// Turns the tensors and ops of a step that is being recorded into a graph.
#pragma once
#include <deque>
#include <map>
#include <unordered_map>

#include "compiler/internal/recording.hpp"
#include "compiler/record/lengths.hpp"
#include "core/internal/context.hpp"

namespace spool::detail {

/// Goes on from what the graph holds. It sees no host state.
class GraphBuilder : public Recorder {
 public:
  explicit GraphBuilder(ValueGraph& graph);
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  /// Takes back the writes that lasting storages have counted, since none took place.
  ~GraphBuilder() override;

  void record(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results) override;
  void record_composite(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results,
                        size_t first) override;
  size_t position() const override { return graph_.operations.size(); }
  Ref<Storage> placeholder(int64_t bytes, Device device) override;
  void reads_length(const Tensor& tensor) override;

  /// A tensor that stands for a value of the graph.
  Tensor tensor_for(const Value& value);

 protected:
  /// Adds to Graph::inputs, and returns a tensor like `given` that stands for them.
  Tensor add_input(const Tensor& given);
  /// Adds to Graph::outputs.
  Form add_output(const Tensor& tensor);

  /// The placeholders that someone still holds.
  std::vector<Ref<Storage>> held_placeholders() const;
  /// Adds the whole of a placeholder to Graph::outputs.
  Leftover add_leftover(const Ref<Storage>& storage);
  /// Whether the tensor lies in an argument or in the closure.
  bool is_state(const Tensor& tensor) {
    return graph_.buffers[value_of(tensor).buffer].kind != Buffer::Kind::temporary;
  }
  bool has_buffer(const Storage& storage) const { return lasting_.contains(&storage); }

  bool is_written(BufferId buffer) const { return written_[buffer]; }
  void finish() { lengths_.finish(graph_); }

 private:
  BufferId add_buffer(Buffer buffer);
  BufferId buffer_of(const Ref<Storage>& storage);
  Value value_of(const Tensor& tensor);
  CachedVector<ValueId> ids_of(Inputs tensors);
  Ref<Storage> storage_for(BufferId buffer);
  Tensor add_dense_input(const Tensor& given);

  struct Versions {
    Ref<Storage> storage;
    uint64_t version;
    uint64_t history_version;
  };

  ValueGraph& graph_;
  LengthTracker lengths_;
  std::vector<bool> written_;
  std::vector<ValueId> first_views_;                                  ///< By buffer. Most have no other.
  std::multimap<std::pair<BufferId, int64_t>, ValueId> later_views_;  ///< By buffer and offset.
  std::unordered_map<const Storage*, BufferId> lasting_;
  std::map<std::string, BufferId> scalars_;  ///< By their bytes, so that equal numbers are one value.
  std::vector<Versions> versions_;
  std::deque<Storage*> placeholders_;  ///< Null once it has ended.
  BufferId random_state_ = no_buffer;
};

}  // namespace spool::detail
