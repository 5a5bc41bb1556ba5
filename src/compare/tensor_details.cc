#include "compare/tensor_details.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace plumb {
namespace {

int64_t usual_channel_axis(const Shape& shape, const Node* node, bool is_weights) {
  if (node != nullptr && is_weights) {
    const std::optional<LayerTraits> layer = node->op->traits().layer;
    return layer ? layer->weight_channel_axis : -1;
  }
  if (node != nullptr && node->op->is("Concat")) {
    return node->op->attribute<int64_t>("axis", 0);
  }
  constexpr int64_t kMostColours = 4;
  if (node == nullptr && shape.size() == 3 && shape[0] > 1 && shape[0] <= kMostColours) {
    return 0;
  }
  const bool has_colours_last =
      shape.size() == 4 && shape[3] <= kMostColours && shape[1] > shape[3] && shape[2] > shape[3];
  return (node != nullptr && node->op->is("Conv")) || (shape.size() >= 4 && !has_colours_last) ? 1
                                                                                               : -1;
}

/// Keeps the latest values of some tensors of one engine, in float32 and in the graph's own order.
class TensorKeeper final : public Observer {
 public:
  using Listener = std::function<void(const std::string& name, const Tensor& values)>;

  /// The listener hears of every new value: a tensor in a loop has many in one run.
  TensorKeeper(const Engine& engine, ThreadPool& pool, Listener listener = {})
      : graph_(engine.graph()), context_(engine, pool), listener_(std::move(listener)) {}

  void watch(const std::string& name) { kept_[name]; }

  /// Absent if the last run did not give it. Constants are given only by the first.
  const Tensor& operator[](const std::string& name) const { return kept_.at(name); }

  void run(const Tensors& inputs, bool is_first) {
    for (auto& entry : kept_) {
      entry.second = {};
    }
    if (is_first) {
      keep_constants(graph_);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      keep(graph_.value(graph_.inputs()[i]).name, inputs[i]);
    }
    context_.run(inputs, this);
  }

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = graph.value(node.outputs[i]).name;
      if (kept_.contains(name)) {
        std::vector<int64_t> own_order(results[i].order.size());
        std::iota(own_order.begin(), own_order.end(), 0);
        keep(name, results[i].reordered(own_order));
      }
    }
  }

 private:
  void keep(const std::string& name, const Tensor& values) {
    if (const auto found = kept_.find(name); found != kept_.end()) {
      found->second = values.converted(DType::Float32);
      if (listener_) {
        listener_(name, found->second);
      }
    }
  }

  void keep_constants(const Graph& graph) {
    for (const Value& value : graph.values()) {
      if (value.constant) {
        keep(value.name, value.constant);
      }
    }
    for (const Node& node : graph.nodes()) {
      for (const GraphPtr& body : bodies_of(node)) {
        keep_constants(*body);
      }
    }
  }

  const Graph& graph_;
  Context context_;
  Listener listener_;
  std::map<std::string, Tensor> kept_;
};

}  // namespace

size_t channel_axis_of(const Shape& shape, const Node* node, bool is_weights) {
  const int64_t usual = usual_channel_axis(shape, node, is_weights);
  const auto axis = static_cast<size_t>(usual < 0 ? usual + std::ssize(shape) : usual);
  if (axis < shape.size() && shape[axis] > 1) {
    return axis;
  }
  return static_cast<size_t>(std::max_element(shape.begin(), shape.end()) - shape.begin());
}

void measure_details(const Engine& real, const Engine& typed, Workspace& workspace,
                     std::span<WatchedTensor> watched) {
  if (watched.empty()) {
    return;
  }
  TensorKeeper expected(real, workspace.pool(), [&](const std::string& name, const Tensor& values) {
    for (WatchedTensor& tensor : watched) {
      if (tensor.real_name == name) {
        tensor.detail.add(values, channel_axis_of(values.shape(), tensor.node, tensor.is_weights));
      }
    }
  });
  TensorKeeper actual(typed, workspace.pool());
  for (const WatchedTensor& tensor : watched) {
    expected.watch(tensor.real_name);
    actual.watch(tensor.typed_name);
  }
  for (const size_t id : workspace.all_samples()) {
    workspace.report("Looking at tensors", id, workspace.samples().size());
    const Sample sample = workspace.samples().load(id);
    expected.run(workspace.feed(real.graph(), sample), id == 0);
    actual.run(workspace.feed(typed.graph(), sample), id == 0);
    for (WatchedTensor& tensor : watched) {
      if (expected[tensor.real_name] && actual[tensor.typed_name]) {
        tensor.detail.compare(expected[tensor.real_name], actual[tensor.typed_name], sample.origin);
      }
    }
  }
}

}  // namespace plumb
