#include "quantize/split_concat.h"

#include "graph/rewrite.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

int64_t integer_attribute(const Node& node, std::string_view name, int64_t fallback) {
  const auto* value = std::get_if<int64_t>(node.op->spec().attributes.find(name));
  return value != nullptr ? *value : fallback;
}

Tensor input_channels(const Tensor& weights, int64_t begin, int64_t end) {
  const auto one = [](int64_t number) { return Tensor::vector<int64_t>({number}); };
  return evaluate(make_op({.type = "Slice"}), {weights, one(begin), one(end), one(1)}).front();
}

std::vector<Node> split_reader(Rewrite& rewrite, const Graph& graph, const Node& concat,
                               const Node& conv, const RangeStatistics& shapes) {
  std::vector<Node> nodes;
  ValueId sum = kNone;
  int64_t begin = 0;
  for (size_t i = 0; i < concat.inputs.size(); ++i) {
    const int64_t end = begin + shapes[graph.value(concat.inputs[i])].shape.at(1);
    const ValueId weights = rewrite.add_constant(
        conv.name + "_part_weights", input_channels(graph.constant(conv.inputs[1]), begin, end));
    const ValueId part = rewrite.add_value(conv.name + "_part", DType::Float32);
    nodes.push_back({.op = conv.op, .inputs = {concat.inputs[i], weights}, .outputs = {part}});
    if (i == 0 && conv.inputs.size() > 2) {
      nodes.back().inputs.push_back(conv.inputs[2]);
    }
    if (i > 0) {
      const ValueId total = i + 1 == concat.inputs.size()
                                ? conv.outputs.front()
                                : rewrite.add_value(conv.name + "_sum", DType::Float32);
      nodes.push_back({.op = make_op({.type = "Add", .opset = graph.opset()}),
                       .inputs = {sum, part},
                       .outputs = {total}});
    }
    sum = nodes.back().outputs.front();
    begin = end;
  }
  nodes.back().name = conv.name;
  return nodes;
}

}  // namespace

std::optional<Graph> split_concat(const Graph& graph, ValueId joined,
                                  const RangeStatistics& shapes) {
  if (graph.producer(joined) == kNone || graph.is_output(joined)) {
    return std::nullopt;
  }
  const Node& concat = graph.node(graph.producer(joined));
  const auto is_dense_conv = [&](NodeId id) {
    const Node& node = graph.node(id);
    return node.op->is("Conv") && graph.constant(node.inputs[1]) &&
           integer_attribute(node, "group", 1) == 1;
  };
  const std::vector<NodeId>& readers = graph.consumers(joined);
  if (!concat.op->is("Concat") || concat.inputs.size() < 2 ||
      !std::all_of(readers.begin(), readers.end(), is_dense_conv) ||
      resolve_axis(integer_attribute(concat, "axis", 0),
                   shapes[graph.value(joined)].shape.size()) != 1) {
    return std::nullopt;
  }
  Rewrite rewrite(graph);
  for (const NodeId reader : readers) {
    rewrite.replace({reader}, split_reader(rewrite, graph, concat, graph.node(reader), shapes));
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
