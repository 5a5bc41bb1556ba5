#include "targets/tidl/wide_layers.h"

#include <fmt/core.h>

#include "graph/match.h"
#include "support/text.h"
#include "targets/tidl/scheme.h"

namespace plumb::tidl {
namespace {

bool writes_or_is(const Graph& graph, const Node& node, const std::string& name) {
  return device_name(graph, node.outputs.front()) == name ||
         std::count(node.sources.begin(), node.sources.end(), name) > 0;
}

/// TIDL makes one layer of a convolution, its bias and activation, and a permutation after them.
std::vector<NodeId> members_of(const Graph& graph, const WeightedLayer& layer) {
  std::vector<NodeId> members = {layer.node};
  ValueId result = graph.node(layer.node).outputs.front();
  while (result != layer.result) {
    members.push_back(graph.consumers(result).front());
    result = graph.node(members.back()).outputs.front();
  }
  const std::vector<NodeId>& readers = graph.consumers(result);
  if (readers.size() == 1 && graph.node(readers.front()).op->is("Transpose")) {
    members.push_back(readers.front());
  }
  return members;
}

/// TIDL names a fused layer after its last node, but this accepts the name of any of its nodes.
size_t layer_named(const IntegerPlan& plan, const std::string& name) {
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    for (const NodeId member : members_of(plan.graph(), plan.layout().layers[i])) {
      if (writes_or_is(plan.graph(), plan.graph().node(member), name)) {
        return i;
      }
    }
  }
  return kNone;
}

ValueId value_named(const IntegerPlan& plan, const std::string& name) {
  const Graph& graph = plan.graph();
  if (const size_t layer = layer_named(plan, name); layer != kNone) {
    return plan.layout().layers[layer].result;
  }
  const auto node = std::find_if(graph.nodes().rbegin(), graph.nodes().rend(),
                                 [&](const Node& each) { return writes_or_is(graph, each, name); });
  if (node == graph.nodes().rend()) {
    return graph.find_value(name);
  }
  const std::vector<NodeId>& readers = graph.consumers(node->outputs.front());
  const bool is_fused =
      node->op->is("Add") && readers.size() == 1 && graph.node(readers.front()).op->is("Relu");
  return (is_fused ? graph.node(readers.front()) : *node).outputs.front();
}

/// kNone if it is not rounded. A result that an importer transposes is rounded only after that.
size_t tensor_named(const IntegerPlan& plan, const std::string& name) {
  const ValueId id = value_named(plan, name);
  if (id == kNone) {
    return kNone;
  }
  const std::vector<size_t>& tensor_of = plan.layout().tensor_of;
  const NodeMatch transpose = NodeMatch::sole_consumer(plan.graph(), id).is("Transpose");
  return tensor_of[!transpose || tensor_of[id] != kNone ? id : transpose->outputs.front()];
}

std::string name_of_layer(const IntegerPlan& plan, const WeightedLayer& layer) {
  const Graph& graph = plan.graph();
  return device_name(graph, graph.node(members_of(graph, layer).back()).outputs.front());
}

std::string name_of_tensor(const IntegerPlan& plan, size_t tensor) {
  const ValueId root = plan.layout().tensors[tensor].root;
  for (const WeightedLayer& layer : plan.layout().layers) {
    if (layer.result == root) {
      return name_of_layer(plan, layer);
    }
  }
  return device_name(plan.graph(), root);
}

void widen_weights(IntegerPlan& plan, size_t layer) {
  if (layer != kNone) {
    plan.set_weights(layer, DType::Int16);
  }
}

void add_list(std::vector<std::string>& lines, std::string_view key,
              const std::vector<std::string>& names) {
  if (!names.empty()) {
    lines.push_back(fmt::format("{} = \"{}\"", key, join(names, ", ")));
  }
}

}  // namespace

std::string device_name(const Graph& graph, ValueId id) {
  constexpr std::string_view kTransposed = ":nchw";
  const std::string& name = graph.value(id).name;
  // A Caffe blob that is overwritten in place has its name from the layer that wrote it.
  const NodeId writer = graph.producer(id);
  for (const std::string& source :
       writer == kNone ? std::vector<std::string>() : graph.node(writer).sources) {
    if (name.ends_with("@" + source)) {
      return source;
    }
  }
  return name.substr(0, name.size() - (name.ends_with(kTransposed) ? kTransposed.size() : 0));
}

void widen_as_configured(IntegerPlan& plan) {
  const Settings config = config_of(plan.scheme).value_or(Settings());
  bool is_first = true;
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    const Node& node = plan.graph().node(plan.layout().layers[i].node);
    if ((config.has(kWideFirstLayer) && is_first && node.op->is("Conv")) ||
        (config.has(kWideDepthwise) && is_depthwise(plan.graph(), node))) {
      widen_weights(plan, i);
    }
    is_first = is_first && !node.op->is("Conv");
  }
  for (const std::string& name : config.wide_weights) {
    widen_weights(plan, layer_named(plan, name));
  }
  for (const std::string& name : config.wide_features) {
    widen_weights(plan, layer_named(plan, name));
    if (const size_t tensor = tensor_named(plan, name); tensor != kNone) {
      plan.widen(tensor, DType::Int16);
    }
  }
}

WideNames unmatched_names(const IntegerPlan& plan) {
  const Settings config = config_of(plan.scheme).value_or(Settings());
  WideNames names;
  std::copy_if(config.wide_weights.begin(), config.wide_weights.end(),
               std::back_inserter(names.weights),
               [&](const std::string& name) { return layer_named(plan, name) == kNone; });
  std::copy_if(config.wide_features.begin(), config.wide_features.end(),
               std::back_inserter(names.features),
               [&](const std::string& name) { return value_named(plan, name) == kNone; });
  return names;
}

WideNames wide_names(const IntegerPlan& plan) {
  const Scheme& scheme = plan.scheme;
  std::vector<std::string> features;
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    if (plan.tensors[i].format.bits > scheme.activation_bits &&
        plan.tensors[i].format.is_quantized()) {
      features.push_back(name_of_tensor(plan, i));
    }
  }
  std::vector<std::string> weights;
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    if (plan.weights[i].format.bits > scheme.weight_bits) {
      weights.push_back(name_of_layer(plan, plan.layout().layers[i]));
    }
  }
  return {std::move(features), std::move(weights)};
}

std::vector<std::string> config_lines(const IntegerPlan& plan) {
  const Scheme& scheme = plan.scheme;
  const auto [features, weights] = wide_names(plan);
  const int symmetric_style = scheme.power_of_two ? kPowerOfTwoScales : kFreeScales;
  std::vector<std::string> lines = {
      fmt::format("numParamBits = {}", scheme.weight_bits),
      fmt::format("numFeatureBits = {}", scheme.activation_bits),
      fmt::format("quantizationStyle = {}", scheme.symmetric ? symmetric_style : kAsymmetric)};
  const std::optional<Settings>& config = config_of(scheme);
  if (config) {
    lines.push_back(fmt::format("calibrationOption = {}", config->calibration_flags));
  }
  // Without a config, nothing was folded, which is not TIDL's default.
  lines.push_back(fmt::format("foldPreBnConv2D = {}", config ? config->fold : 0));
  add_list(lines, "outputFeature16bitNamesList", features);
  add_list(lines, "params16bitNamesList", weights);
  return lines;
}

}  // namespace plumb::tidl
