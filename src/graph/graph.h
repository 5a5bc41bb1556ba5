#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"

namespace plumb {

/// A value's place in its graph. No rewrite changes it.
using ValueId = size_t;
using ValueIds = std::vector<ValueId>;

/// A node's place in running order. A rewrite may change it; the node's name is what lasts.
using NodeId = size_t;

/// An omitted input, or the producer of a value that no node computes.
inline constexpr size_t kNone = static_cast<size_t>(-1);

struct Value {
  std::string name;  ///< Unique in its graph.
  DType dtype = DType::Undefined;
  std::optional<DeclaredShape> declared;  ///< What the model claims. Binding only for inputs.
  Tensor constant;                        ///< Present if the value is known without running.

  /// The user's tensor whose numbers this holds, perhaps in another type. Empty for a value that
  /// a rewrite invented.
  std::string source;
};

struct Node {
  std::string name;  ///< Unique in the whole model, bodies included.
  OpPtr op;
  std::vector<ValueId> inputs;   ///< kNone for an omitted one.
  std::vector<ValueId> outputs;  ///< Never kNone.

  /// The user's nodes that this one stands for, in order. Empty for one that only converts a type.
  std::vector<std::string> sources;

  /// kNone for an input that is omitted or lies past the end.
  ValueId input(size_t position) const {
    return position < inputs.size() ? inputs[position] : kNone;
  }
};

/// "node 'conv1' (Conv)", for messages.
std::string describe(const Node& node);

/// Whether the node is a convolution or matrix product, whose second input may be weights.
bool is_layer(const Node& node);

/// The graphs among a node's attributes.
std::vector<GraphPtr> bodies_of(const Node& node);

/// Nodes in running order, with ONNX's meaning. Importers build one; after that, only `Rewrite`
/// changes it.
///
/// The body of a control-flow node names nothing outside itself. It holds its own reference to
/// each outer constant that it reads. Other outer values are its last `capture_count` inputs, which
/// the node's last inputs supply; all bodies of one node capture the same values.
class Graph {
 public:
  explicit Graph(int opset = kLatestOpset, const Limits& limits = {})
      : opset_(opset), limits_(limits) {}

  ValueId add_value(Value value);
  void add_node(Node node);
  void set_inputs(std::vector<ValueId> inputs, size_t capture_count = 0);
  void set_outputs(std::vector<ValueId> outputs);

  /// The version of the default domain in which its nodes are written.
  int opset() const { return opset_; }

  /// The limits under which it was loaded. They apply to its bodies, its data and its rewrites.
  const Limits& limits() const { return limits_; }
  void set_limits(const Limits& limits) { limits_ = limits; }

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& node(NodeId id) const { return nodes_[id]; }

  /// All values, including any that rewrites have left unused.
  const std::vector<Value>& values() const { return values_; }
  const Value& value(ValueId id) const { return values_[id]; }

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  size_t capture_count() const { return capture_count_; }

  NodeId producer(ValueId id) const { return links_[id].producer; }

  /// The nodes that read a value, in order, each once.
  const std::vector<NodeId>& consumers(ValueId id) const { return links_[id].consumers; }
  bool is_output(ValueId id) const { return links_[id].is_output; }

  /// The one node that reads a value. kNone if several or none do, or the value is an output, and
  /// so whenever fusing the value away would lose something.
  NodeId sole_consumer(ValueId id) const;

  /// The constant behind `id`. Absent if there is none, or `id` is kNone.
  const Tensor& constant(ValueId id) const;

  /// A layer's constant weights. Absent if they are computed, or the node is no layer.
  const Tensor& weights(const Node& node) const;

  /// The types of a node's inputs, Undefined for omitted ones.
  std::vector<DType> input_types(const Node& node) const;

  /// The input, constant or computed value of this name, or kNone. Takes linear time.
  ValueId find_value(std::string_view name) const;

  /// The same for a name that the user gave. Fails if there is no such value.
  ValueId require_value(std::string_view name) const;

  /// Fails unless every value is defined before it is read, and has the type that its producer's
  /// rule gives.
  void verify() const;

 private:
  struct Links {
    NodeId producer = kNone;
    std::vector<NodeId> consumers;
    bool is_input = false;
    bool is_output = false;
  };

  bool is_defined_before(ValueId id, NodeId reader) const;
  void verify_types(const Node& node) const;

  int opset_;
  Limits limits_;
  std::vector<Value> values_;
  std::vector<Links> links_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  size_t capture_count_ = 0;
};

/// Calls `visit(graph, node)` for every node in running order, a body's nodes before their owner.
template <typename Visit>
void for_each_node(const Graph& graph, const Visit& visit) {
  for (const Node& node : graph.nodes()) {
    for (const GraphPtr& body : bodies_of(node)) {
      for_each_node(*body, visit);
    }
    visit(graph, node);
  }
}

/// Fails if the graph holds operators that plumb cannot run, and lists them all.
void require_supported(const Graph& graph);

}  // namespace plumb
