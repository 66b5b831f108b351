// From a recording to an ONNX graph, and from the graphs for several batch sizes to one for all.
#pragma once
#include "compiler/internal/recording.hpp"
#include "onnx/export/draft.hpp"

namespace spool::detail::onnx {

/// For the sizes that were recorded. `known` has the names and roles of tensors in the closure. The outputs
/// have the names of their values, and may repeat.
Draft translate(const Recording& recording, const Names& input_names, const std::vector<Initializer>& known);

/// Two of them fit a line through whatever follows the batch size, and the third tests it. They are far
/// apart, odd and even, and unlike the sizes that models have.
inline constexpr std::array<int64_t, 3> probed_batches{37, 58, 1031};

/// Refuses drafts, one for each of probed_batches, that differ in more than such lines explain.
Draft with_dynamic_batch(const std::vector<Draft>& drafts);

[[noreturn]] void refuse_dynamic_batch(const std::string& reason);

}  // namespace spool::detail::onnx
