#include "quantize/split_concat.h"

#include "graph/match.h"
#include "ops/builder.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

Tensor input_channels(const Tensor& weights, int64_t begin, int64_t end) {
  const auto one = [](int64_t number) { return Tensor::vector<int64_t>({number}); };
  return evaluate(make_op({.type = "Slice"}), {weights, one(begin), one(end), one(1)}).front();
}

/// Replaces a convolution of `concat` by the sum of a convolution of each part.
void split_reader(Rewrite& rewrite, const Node& concat, NodeId id, const RangeStatistics& shapes) {
  const Graph& graph = rewrite.graph();
  const Node& conv = graph.node(id);
  Patch patch(rewrite, conv.name + "_");
  ValueId sum = kNone;
  int64_t begin = 0;
  for (const ValueId input : concat.inputs) {
    const int64_t end = begin + shapes[graph.value(input)].shape.at(1);
    ValueIds inputs = {
        input, patch.constant(input_channels(graph.weights(conv), begin, end), "part_weights")};
    if (sum == kNone && conv.inputs.size() > LayerTraits::kBias) {
      inputs.push_back(conv.inputs[LayerTraits::kBias]);
    }
    const ValueId part = patch.apply_as(conv.name + "_part", conv.op, inputs);
    sum = sum == kNone ? part : patch.apply_as(conv.name + "_sum", patch.make("Add"), {sum, part});
    begin = end;
  }
  patch.name_node(conv.name);
  patch.replace({id});
}

}  // namespace

std::optional<Graph> split_concat(const Graph& graph, ValueId joined,
                                  const RangeStatistics& shapes) {
  const NodeMatch concat = NodeMatch::producer(graph, joined).is("Concat");
  const auto is_dense_conv = [&](NodeId id) {
    const Node& node = graph.node(id);
    return node.op->is("Conv") && graph.weights(node) &&
           node.op->attribute<int64_t>("group", 1) == 1;
  };
  const std::vector<NodeId>& readers = graph.consumers(joined);
  if (!concat || graph.is_output(joined) || concat->inputs.size() < 2 ||
      !std::all_of(readers.begin(), readers.end(), is_dense_conv) ||
      resolve_axis(concat->op->attribute<int64_t>("axis", 0),
                   shapes[graph.value(joined)].shape.size()) != 1) {
    return std::nullopt;
  }
  Rewrite rewrite(graph);
  for (const NodeId reader : readers) {
    split_reader(rewrite, *concat, reader, shapes);
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
