#include "quantize/channels/channel_scaling.h"

#include <algorithm>
#include <unordered_map>

#include "ops/builder.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "precision/edit_constants.h"

namespace plumb {
namespace {

using Member = ChannelGroup::Member;
using Multipliers = ChannelScaler::Multipliers;

std::vector<float> inverses_of(std::vector<float> factors) {
  std::transform(factors.begin(), factors.end(), factors.begin(), [](float x) { return 1 / x; });
  return factors;
}

Tensor along_axis(const std::vector<float>& factors, size_t axes_after) {
  Shape shape(axes_after + 1, 1);
  shape.front() = std::ssize(factors);
  return Tensor::of(shape, factors);
}

Tensor along_channels(const std::vector<float>& factors, const Member& member) {
  return along_axis(factors, member.rank - 1 - member.axis);
}

/// Factors for a layer's input channels, in a shape that broadcasts over its weights.
Tensor along_inputs(const Graph& graph, const WeightedLayer& layer,
                    const std::vector<float>& factors) {
  const Op& op = *graph.node(layer.node).op;
  Shape shape = weights_of(graph, layer).shape();
  if (op.is_any({"Gemm", "MatMul"})) {
    return along_axis(factors, layer.weight_axis + 1 == shape.size() ? 1 : 0);
  }
  if (op.is("ConvTranspose") || std::ssize(factors) == shape[1]) {
    return along_axis(factors, shape.size() - (op.is("Conv") ? 2 : 1));
  }
  const int64_t outputs_per_group = shape[0] * shape[1] / std::ssize(factors);
  std::vector<float> by_output;
  for (int64_t output = 0; output < shape[0]; ++output) {
    const auto first = factors.begin() + output / outputs_per_group * shape[1];
    by_output.insert(by_output.end(), first, first + shape[1]);
  }
  std::fill(shape.begin() + 2, shape.end(), 1);
  return Tensor::of(shape, by_output);
}

void add_folds(const Graph& graph, const ChannelGroup& group, std::span<const float> factors,
               Multipliers& multipliers) {
  for (const Member& member : group.members) {
    for (const Passage::Folded& folded : member.passage.value_or(Passage()).folded) {
      const std::vector<float> own = member.pick(factors);
      multipliers[{graph.producer(member.value), folded.input}].push_back(
          along_axis(folded.divides ? inverses_of(own) : own, folded.axes_after));
    }
  }
}

void add_readers(const Graph& graph, const Layout& layout, const ChannelGroup& group,
                 std::span<const float> factors, Multipliers& multipliers) {
  for (const auto& [index, member] : group.readers) {
    const WeightedLayer& layer = layout.layers[index];
    multipliers[{layer.node, LayerTraits::kWeights}].push_back(
        along_inputs(graph, layer, group.members[member].pick(factors)));
  }
}

Tensor multiplied(const Graph& graph, const ChannelScaler::Use& use, const Tensors& multipliers) {
  Tensor product = graph.constant(graph.node(use.first).inputs[use.second]);
  for (const Tensor& multiplier : multipliers) {
    product = evaluate(make_op({.type = "Mul"}), {product, multiplier}).front();
  }
  return product;
}

bool are_same(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.shape() == y.shape() && std::ranges::equal(x.values<float>(), y.values<float>());
  });
}

/// Adds the nodes that factors need where no constant absorbs them, and keeps the layout in step.
class NodeAdder {
 public:
  NodeAdder(const Graph& graph, Layout layout)
      : graph_(graph), layout_(std::move(layout)), rewrite_(graph), outputs_(graph.outputs()) {
    for (const Node& node : graph.nodes()) {
      replacements_.push_back({node});
    }
  }

  void add(const Member& member, const std::vector<float>& factors) {
    if (!member.passage) {
      multiply(member, factors);
      return;
    }
    if (member.passage->is_bound) {
      bounds_.emplace_back(&member, factors);
    }
    if (member.has_other_uses) {
      divide(member, factors);
    }
  }

  CalibratedGraph finish() && {
    // These come last, since they move a node's inputs.
    for (const auto& [member, factors] : bounds_) {
      bound_by_channel(*member, factors);
    }
    for (NodeId id = 0; id < replacements_.size(); ++id) {
      rewrite_.replace({id}, std::move(replacements_[id]));
    }
    rewrite_.set_outputs(outputs_);
    Graph graph = std::move(rewrite_).finish();
    layout_.tensor_of.resize(graph.values().size(), kNone);
    for (WeightedLayer& layer : layout_.layers) {
      for (NodeId* id : {&layer.node, &layer.bias_node}) {
        *id = *id == kNone ? kNone : graph.producer(graph_.node(*id).outputs.front());
      }
    }
    return {std::move(graph), std::move(layout_)};
  }

 private:
  OpPtr op(const char* type) const { return make_op({.type = type, .opset = graph_.opset()}); }

  void add_mul(const Member& member, const std::vector<float>& factors, ValueId result) {
    const ValueId constant = rewrite_.add_constant(graph_.value(member.value).name + "_factors",
                                                   along_channels(factors, member));
    Node mul{.op = op("Mul"), .inputs = {member.value, constant}, .outputs = {result}};
    if (const NodeId producer = graph_.producer(member.value); producer != kNone) {
      replacements_[producer].push_back(std::move(mul));
    } else {
      rewrite_.insert_before(0, std::move(mul));
    }
  }

  void multiply(const Member& member, const std::vector<float>& factors) {
    const ValueId scaled =
        rewrite_.add_value(graph_.value(member.value).name + "_balanced", DType::Float32);
    add_mul(member, factors, scaled);
    for (const auto& [reader, input] : member.scaled_uses) {
      replacements_[reader].front().inputs[input] = scaled;
    }
    layout_.tensor_of.resize(scaled + 1, kNone);
    std::swap(layout_.tensor_of[member.value], layout_.tensor_of[scaled]);
    if (const size_t tensor = layout_.tensor_of[scaled]; tensor != kNone) {
      layout_.tensors[tensor].root = scaled;
      layout_.tensors[tensor].unbalanced = member.value;
    }
    for (WeightedLayer& layer : layout_.layers) {
      layer.result = layer.result == member.value ? scaled : layer.result;
    }
  }

  /// Gives the other readers the value as it was, under its own name.
  void divide(const Member& member, const std::vector<float>& factors) {
    const ValueId restored = rewrite_.take_name(member.value, "_balanced", DType::Float32);
    add_mul(member, inverses_of(factors), restored);
    for (const NodeId reader : graph_.consumers(member.value)) {
      std::vector<ValueId>& inputs = replacements_[reader].front().inputs;
      std::replace(inputs.begin(), inputs.end(), member.value, restored);
    }
    for (const auto& [reader, input] : member.scaled_uses) {
      replacements_[reader].front().inputs[input] = member.value;
    }
    std::replace(outputs_.begin(), outputs_.end(), member.value, restored);
  }

  /// A ReLU6 becomes a ReLU and a bound for each channel; a plain ReLU would change the results.
  void bound_by_channel(const Member& member, std::vector<float> bounds) {
    std::vector<Node>& nodes = replacements_[graph_.producer(member.value)];
    const Node clip = nodes.front();
    for (float& bound : bounds) {
      bound *= static_cast<float>(graph_.constant(clip.inputs[2]).to_double());
    }
    const ValueId positive = rewrite_.add_value(clip.name + "_positive", DType::Float32);
    if (const size_t tensor = layout_.tensor_of[member.value]; tensor != kNone) {
      layout_.tensors[tensor].has_channel_bounds = true;
    }
    if (layout_.integer_results.contains(member.value)) {
      layout_.integer_results.insert(positive);
    }
    nodes.front() = {.name = clip.name,
                     .op = op("Min"),
                     .inputs = {positive, rewrite_.add_constant(clip.name + "_bounds",
                                                                along_channels(bounds, member))},
                     .outputs = clip.outputs};
    nodes.insert(nodes.begin(),
                 {.op = op("Relu"), .inputs = {clip.inputs[0]}, .outputs = {positive}});
  }

  const Graph& graph_;
  Layout layout_;
  Rewrite rewrite_;
  ValueIds outputs_;
  std::vector<std::vector<Node>> replacements_;  // each node, and those added after it
  std::vector<std::pair<const Member*, std::vector<float>>> bounds_;
};

}  // namespace

Graph with_taming(const Graph& graph, const Layout& layout, std::span<const ChannelGroup> groups,
                  const Taming& taming) {
  Multipliers multipliers;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!taming.writers[i].empty()) {
      add_folds(graph, groups[i], taming.writers[i], multipliers);
    }
    if (!taming.readers[i].empty()) {
      add_readers(graph, layout, groups[i], taming.readers[i], multipliers);
    }
  }
  std::vector<ConstantEdit> edits;
  for (const auto& [use, tensors] : multipliers) {
    edits.push_back({graph.node(use.first).name, use.second, multiplied(graph, use, tensors)});
  }
  return edit_constants(graph, edits);
}

CalibratedGraph ChannelScaler::scale(const GroupFactors& factors) {
  Multipliers multipliers;
  for (size_t i = 0; i < groups_.size(); ++i) {
    if (!factors[i].empty()) {
      add_folds(graph_, groups_[i], factors[i], multipliers);
      add_readers(graph_, layout_, groups_[i], inverses_of(factors[i]), multipliers);
    }
  }
  std::vector<ConstantEdit> edits;
  for (const auto& [use, tensors] : multipliers) {
    if (!are_same(multipliers_[use], tensors)) {
      constants_[use] = multiplied(graph_, use, tensors);
      multipliers_[use] = tensors;
    }
    edits.push_back({graph_.node(use.first).name, use.second, constants_[use]});
  }
  // This keeps the ids of nodes and values, by which the groups and the layout refer to them.
  const Graph edited = edit_constants(graph_, edits);
  NodeAdder adder(edited, layout_);
  for (size_t i = 0; i < groups_.size(); ++i) {
    for (size_t member = 0; member < groups_[i].members.size() && !factors[i].empty(); ++member) {
      adder.add(groups_[i].members[member], groups_[i].members[member].pick(factors[i]));
    }
  }
  return std::move(adder).finish();
}

}  // namespace plumb
