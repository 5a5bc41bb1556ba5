#include "quantize/layout.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <set>

#include "graph/data_flow.h"
#include "graph/match.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A shorter row gains little over its own scale, and is more likely to hold anchors or positions.
constexpr int64_t kShortestEmbedding = 16;

/// Whether every element of the node's results is an element of its first input, or zero. The
/// operators are listed by name, because these are the ones that other runtimes also run on
/// integers.
bool only_copies(const Node& node) {
  return node.op->is_any({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity",
                          "DepthToSpace", "SpaceToDepth", "Slice", "Split", "Gather", "Expand",
                          "Tile", "MaxPool", "GlobalMaxPool"}) ||
         (node.op->is("Pad") && node.input(2) == kNone);
}

bool is_integer_activation(const Node& node) {
  const Activation activation = node.op->traits().activation;
  return activation != Activation::None && activation != Activation::Other;
}

bool has_integer_form(const Node& node) {
  return only_copies(node) || is_integer_activation(node) ||
         node.op->is_any({"Add", "Concat", "AveragePool", "GlobalAveragePool"});
}

class LayoutFinder {
 public:
  LayoutFinder(const Graph& graph, const Scheme& scheme)
      : graph_(graph),
        scheme_(scheme),
        is_data_(depends_on_data(graph)),
        is_inside_(graph.values().size()),
        is_rounded_(graph.values().size()),
        is_float_result_(graph.values().size(), !scheme.quantize_all) {}

  Layout find() && {
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      if (const std::optional<WeightedLayer> layer = layer_at(id)) {
        layout_.layers.push_back(*layer);
        is_rounded_[graph_.node(id).inputs.front()] = !scheme_.is_weights_only;
        layout_.integer_results.insert(graph_.node(id).outputs.front());
      } else if (reads_table(graph_.node(id)) && is_wanted_table(id)) {
        layout_.layers.push_back(
            {.node = id, .result = graph_.node(id).outputs.front(), .is_table = true});
      }
    }
    if (scheme_.quantize_all) {
      round_everything();
    } else if (!scheme_.is_float8 && !scheme_.is_weights_only) {
      round_paths_between_layers();
    }
    gather_tensors();
    return std::move(layout_);
  }

 private:
  bool is_float_data(ValueId id) const {
    return id != kNone && is_data_[id] && graph_.value(id).dtype == DType::Float32;
  }

  std::vector<ValueId> float_data(std::vector<ValueId> ids) const {
    std::erase_if(ids, [&](ValueId id) { return !is_float_data(id); });
    return ids;
  }

  bool reads_table(const Node& node) const {
    const Tensor& table = graph_.constant(node.input(0));
    return node.op->is("Gather") && node.op->attribute<int64_t>("axis", 0) == 0 &&
           table.dtype() == DType::Float32 && table.rank() == 2 && table.shape()[0] > 0 &&
           table.shape()[1] >= kShortestEmbedding;
  }

  /// With only the weights quantized, all readers of a table share its levels. Tables of positions
  /// stay as they are, since calibration samples are too short to show the harm to their late rows.
  bool is_wanted_table(NodeId id) const {
    if (!scheme_.is_weights_only) {
      return scheme_.quantize_embeddings;
    }
    const Node& lookup = graph_.node(id);
    const auto has_table = [&](const WeightedLayer& layer) {
      return layer.is_table && graph_.node(layer.node).inputs[0] == lookup.inputs[0];
    };
    const auto keeps_ids = [](const Node& node) {
      return node.op->is("Cast") || node.op->traits().role == Role::Rearranges;
    };
    ValueId ids = lookup.inputs[1];
    while (const NodeMatch earlier = NodeMatch::producer(graph_, ids).where(keeps_ids)) {
      ids = earlier.input(0);
    }
    const bool are_tokens = graph_.producer(ids) == kNone && is_data_[ids] &&
                            lowercase(graph_.value(ids).name).find("position") == std::string::npos;
    return (are_tokens || scheme_.quantize_embeddings) &&
           std::none_of(layout_.layers.begin(), layout_.layers.end(), has_table);
  }

  std::optional<WeightedLayer> layer_at(NodeId id) {
    const Node& node = graph_.node(id);
    const std::optional<LayerTraits> traits = node.op->traits().layer;
    if (!traits || !is_float_data(node.inputs[0])) {
      return std::nullopt;
    }
    const Tensor& weights = graph_.weights(node);
    if (weights.rank() < 2 || weights.size() == 0) {
      return std::nullopt;
    }
    WeightedLayer layer{.node = id,
                        .weight_axis = output_axis_of_weights(node, weights.rank()),
                        .result_axis = traits->result_channel_axis};
    find_bias(layer, *traits);
    layer.result = scheme_.quantize_all ? end_of_simple_group(node.outputs.front())
                                        : end_of_group(node.outputs.front());
    return layer;
  }

  void find_bias(WeightedLayer& layer, const LayerTraits& traits) const {
    const Node& node = graph_.node(layer.node);
    const int64_t channels = graph_.weights(node).shape()[layer.weight_axis];
    if (traits.takes_bias) {
      layer.bias_input = LayerTraits::kBias;
      const Tensor& bias = graph_.constant(node.input(layer.bias_input));
      const bool is_per_channel =
          node.input(layer.bias_input) == kNone ||
          (bias.rank() == 1 && (traits.is_convolution || bias.size() == channels));
      layer.bias_node =
          is_per_channel && node.op->attribute("beta", 1.0F) == 1 ? layer.node : kNone;
    } else if (const NodeMatch add = NodeMatch::sole_consumer(graph_, node.outputs[0]).is("Add")) {
      layer.bias_input = add.input(0) == node.outputs[0] ? 1 : 0;
      const Tensor& bias = add.constant(layer.bias_input);
      const bool is_per_channel =
          bias.rank() > 0 && bias.shape().back() == channels && bias.size() == channels;
      layer.bias_node = is_per_channel ? add.id() : kNone;
    }
  }

  /// The value after a layer's bias, one activation, and the Min that equalization leaves of a
  /// Clip.
  ValueId end_of_simple_group(ValueId result) {
    const auto take = [&](const auto& fits) {
      const NodeMatch next = NodeMatch::sole_consumer(graph_, result).where(fits);
      if (next && float_data(next->inputs).size() == 1) {
        is_inside_[result] = true;
        result = next->outputs.front();
      }
    };
    take([](const Node& node) { return node.op->is("Add"); });
    take(is_integer_activation);
    take([](const Node& node) { return node.op->is("Min"); });
    return result;
  }

  /// The value after the longest pointwise function of `first` alone. The function may branch and
  /// join again, as x * sigmoid(x) does.
  ValueId end_of_group(ValueId first) {
    std::vector<ValueId> members = {first};
    std::set<NodeId> readers(graph_.consumers(first).begin(), graph_.consumers(first).end());
    size_t closed = 0;  // the last member past which no earlier member is read
    const auto is_member = [&](ValueId id) {
      return std::count(members.begin(), members.end(), id) > 0;
    };
    while (!readers.empty() && !graph_.is_output(members.back())) {
      const Node& node = graph_.node(readers.extract(readers.begin()).value());
      const std::vector<ValueId> inputs = float_data(node.inputs);
      if (node.op->traits().role != Role::Pointwise || !is_float_data(node.outputs.front()) ||
          !std::all_of(inputs.begin(), inputs.end(), is_member)) {
        break;
      }
      members.push_back(node.outputs.front());
      closed = readers.empty() ? members.size() - 1 : closed;
      readers.insert(graph_.consumers(members.back()).begin(),
                     graph_.consumers(members.back()).end());
    }
    for (size_t i = 0; i < closed; ++i) {
      is_inside_[members[i]] = true;
    }
    return members[closed];
  }

  /// For each value, whether integer operators alone lead from it to a layer.
  std::vector<bool> leading_to_layers() const {
    std::vector<bool> leads = is_rounded_;
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (has_integer_form(*node) && std::any_of(node->outputs.begin(), node->outputs.end(),
                                                 [&](ValueId id) { return leads[id]; })) {
        for (const ValueId input : float_data(node->inputs)) {
          leads[input] = true;
        }
      }
    }
    return leads;
  }

  void round_paths_between_layers() {
    const std::vector<bool> leads = leading_to_layers();
    std::vector<bool> follows = is_rounded_;
    for (const WeightedLayer& layer : layout_.layers) {
      follows[layer.result] = follows[layer.result] || !layer.is_table;
      is_float_result_[layer.result] = layer.is_table;
    }
    for (const Node& node : graph_.nodes()) {
      const std::vector<ValueId> inputs = float_data(node.inputs);
      const auto is_available = [&](ValueId id) { return follows[id] && !is_inside_[id]; };
      if (!has_integer_form(node) || inputs.empty() ||
          !std::all_of(inputs.begin(), inputs.end(), is_available)) {
        continue;
      }
      for (ValueId output : float_data(node.outputs)) {
        if (leads[output]) {
          layout_.integer_results.insert(node.outputs.front());
          output = node.op->is("Add") ? end_of_activation(output) : output;
          is_float_result_[output] = false;
          follows[output] = is_rounded_[output] = true;
          std::for_each(inputs.begin(), inputs.end(), [&](ValueId id) { is_rounded_[id] = true; });
        }
      }
    }
  }

  ValueId end_of_activation(ValueId result) {
    const NodeMatch next = NodeMatch::sole_consumer(graph_, result).where(is_integer_activation);
    if (!next) {
      return result;
    }
    is_inside_[result] = true;
    return next->outputs.front();
  }

  /// Whether the value lies between nodes that an importer made for one layer of the user's.
  bool is_internal(const Node& writer, ValueId id) const {
    const std::vector<NodeId>& readers = graph_.consumers(id);
    return std::all_of(readers.begin(), readers.end(), [&](NodeId reader) {
      return graph_.node(reader).sources == writer.sources;
    });
  }

  void round_everything() {
    std::vector<bool> is_selected(graph_.values().size());
    for (const ValueId input : float_data(graph_.inputs())) {
      is_rounded_[input] = true;
    }
    for (const Node& node : graph_.nodes()) {
      const bool selects = node.op->traits().role == Role::Selects ||
                           std::any_of(node.inputs.begin(), node.inputs.end(),
                                       [&](ValueId id) { return id != kNone && is_selected[id]; });
      for (const ValueId output : node.outputs) {
        is_selected[output] = selects;
        if (is_float_data(output) && !selects && !is_inside_[output] &&
            !is_internal(node, output)) {
          is_rounded_[output] = true;
        }
      }
    }
  }

  void gather_tensors() {
    layout_.tensor_of.assign(graph_.values().size(), kNone);
    const auto add = [&](ValueId id, size_t original) {
      if (!is_rounded_[id]) {
        return;
      }
      layout_.tensor_of[id] = original != kNone ? original : layout_.tensors.size();
      if (original != kNone) {
        layout_.tensors[original].copies.push_back(id);
      } else {
        layout_.tensors.push_back({.root = id, .is_only_rounded = !is_float_result_[id]});
      }
    };
    for (const ValueId input : graph_.inputs()) {
      add(input, kNone);
    }
    for (const Node& node : graph_.nodes()) {
      for (const ValueId output : node.outputs) {
        const size_t original = only_copies(node) ? layout_.tensor_of[node.inputs.front()] : kNone;
        add(output, original);
        if (original != kNone && is_rounded_[output]) {
          layout_.integer_results.insert(node.outputs.front());
        }
      }
    }
  }

  const Graph& graph_;
  const Scheme& scheme_;
  std::vector<bool> is_data_;
  std::vector<bool> is_inside_;
  std::vector<bool> is_rounded_;
  std::vector<bool> is_float_result_;
  Layout layout_;
};

}  // namespace

bool is_depthwise(const Graph& graph, const Node& node) {
  const Tensor& weights = graph.weights(node);
  return node.op->is("Conv") && node.op->attribute<int64_t>("group", 1) > 1 && weights.rank() > 1 &&
         weights.shape()[1] == 1;
}

const Tensor& weights_of(const Graph& graph, const WeightedLayer& layer) {
  return graph.constant(graph.node(layer.node).inputs[layer.weight_input()]);
}

const Tensor& bias_of(const Graph& graph, const WeightedLayer& layer) {
  return NodeMatch(graph, layer.bias_node).constant(layer.bias_input);
}

bool is_bounded(const Graph& graph, ValueId id) {
  return static_cast<bool>(NodeMatch::producer(graph, id).is_any({"Clip", "Min"}));
}

float least_bound(const Graph& graph, ValueId id) {
  const NodeMatch min = NodeMatch::producer(graph, id).is("Min");
  const Tensor& bounds = min.constant(1);
  return bounds && bounds.size() > 0 && min->inputs.size() == 2 && !min.constant(0)
             ? std::ranges::min(bounds.values<float>())
             : std::numeric_limits<float>::infinity();
}

size_t output_axis_of_weights(const Node& node, size_t rank) {
  return resolve_axis(node.op->traits().layer.value_or(LayerTraits()).weight_channel_axis, rank);
}

Layout find_layout(const Graph& graph, const Scheme& scheme) {
  return LayoutFinder(graph, scheme).find();
}

}  // namespace plumb
