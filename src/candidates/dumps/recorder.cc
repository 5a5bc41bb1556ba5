#include "candidates/dumps/recorder.h"

#include <algorithm>
#include <numeric>

#include "graph/data_flow.h"
#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"

namespace plumb {

TraceRecorder::TraceRecorder(const Graph& graph)
    : graph_(graph), is_data_(depends_on_data(graph)) {}

void TraceRecorder::before_run(const Graph& /*graph*/, const Tensors& inputs,
                               ThreadPool& /*pool*/) {
  tensors_.clear();
  positions_.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors_.push_back({graph_.value(graph_.inputs()[i]).name, inputs[i]});
  }
}

void TraceRecorder::after_node(const Graph& graph, const Node& node, std::span<Observed> results) {
  for (size_t i = 0; &graph == &graph_ && i < results.size(); ++i) {
    if (is_data_[node.outputs[i]]) {
      std::vector<int64_t> natural(results[i].order.size());
      std::iota(natural.begin(), natural.end(), 0);
      const Tensor result = results[i].reordered(natural);
      keep(node.outputs[i], result);
      keep_dequantized(node.outputs[i], result);
    }
  }
}

/// A later value with the same source name replaces the earlier, since it is the rounded copy that
/// the next layer reads. Graph inputs stay as they were given.
void TraceRecorder::keep(ValueId id, const Tensor& tensor) {
  const std::string& name = graph_.value(id).source;
  const auto is_named_so = [&](ValueId input) { return graph_.value(input).name == name; };
  if (name.empty() || std::any_of(graph_.inputs().begin(), graph_.inputs().end(), is_named_so)) {
    return;
  }
  const auto [entry, is_new] = positions_.try_emplace(name, tensors_.size());
  if (is_new) {
    tensors_.push_back({name, tensor});
  } else {
    tensors_[entry->second].tensor = tensor;
  }
}

/// A DequantizeLinear inside an integer group never runs, so its result is worked out here.
void TraceRecorder::keep_dequantized(ValueId id, const Tensor& levels) {
  for (const NodeId reader : graph_.consumers(id)) {
    const Node& node = graph_.node(reader);
    if (!is_dequantize(*node.op) || node.inputs.front() != id) {
      continue;
    }
    Tensors inputs = {levels};
    bool is_known = true;
    for (const ValueId input : std::span(node.inputs).subspan(1)) {
      inputs.push_back(graph_.constant(input));
      is_known = is_known && (input == kNone || inputs.back());
    }
    if (is_known) {
      keep(node.outputs.front(), evaluate(node.op, inputs).front());
    }
  }
}

}  // namespace plumb
