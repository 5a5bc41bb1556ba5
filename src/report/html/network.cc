#include "report/html/network.h"

#include <algorithm>
#include <set>

#include "compare/range_statistics.h"
#include "compare/tensor_details.h"
#include "diagnose/integers/integer_layers.h"
#include "graph/match.h"
#include "precision/quantized.h"
#include "quantize/written_params.h"
#include "report/html/tensor_detail_json.h"
#include "report/layers_report.h"

namespace plumb {
namespace {

// These bound the page's size, and the time that a model with hundreds of findings takes.
constexpr size_t kMostNodes = 12;
constexpr size_t kMostInputs = 3;

Json to_json(const std::optional<QuantParams>& params) {
  return params ? Json::object({{"low", static_cast<double>(params->low())},
                                {"high", static_cast<double>(params->high())},
                                {"step", static_cast<double>(params->scale)}})
                : Json();
}

Json params_of(const Graph& typed) {
  Json all_params = Json::array();
  for (const Node& node : typed.nodes()) {
    if (!node.outputs.empty() && !node.sources.empty()) {
      if (const auto params = written_params(typed, after_rounding(typed, node.outputs[0]))) {
        all_params.push_back(Json::object({{"node", node.name}, {"grid", to_json(params)}}));
      }
    }
  }
  return all_params;
}

/// A node may have been merged into another, which then stands for it.
const Layer* find_layer(const MixedModel& model, const std::string& name) {
  if (const LayerSet named = model.layers_named({name}); !named.empty()) {
    return &model.layer(*named.begin());
  }
  for (const Layer& layer : model.layers()) {
    if (std::count(layer.node->sources.begin(), layer.node->sources.end(), name) > 0) {
      return &layer;
    }
  }
  return nullptr;
}

/// A MatMul often multiplies two activations, so only a constant counts as its weights.
bool has_weights(const Layer& layer) {
  return is_layer(*layer.node) &&
         (!layer.node->op->is("MatMul") || layer.graph->weights(*layer.node));
}

/// The tensors to draw, and what the page says of each.
class DetailList {
 public:
  DetailList(const MixedModel& real, const MixedModel& typed) : real_(real), typed_(typed) {}

  void add_node(const std::string& name) {
    const Layer* real = find_layer(real_, name);
    const Layer* typed = real == nullptr ? nullptr : find_layer(typed_, real->node->name);
    if (typed == nullptr) {
      return;
    }
    add_result(name, *real, *typed, 0);
    const size_t inputs = std::min(real->node->inputs.size(), typed->node->inputs.size());
    for (size_t i = 0; i < std::min(inputs, kMostInputs); ++i) {
      const ValueId input = real->node->inputs[i];
      const bool is_weights = i == 1 && has_weights(*real);
      const char* role = real->graph->constant(input) ? "constant" : "input";
      add(name, is_weights ? "weights" : role, *real, input, *typed->graph, typed->node->inputs[i]);
    }
  }

  /// It is listed under no node.
  void add_tensor(const std::string& name) {
    const Graph& graph = real_.graph();
    const ValueId id = graph.find_value(name);
    if (id == kNone || graph.producer(id) == kNone) {
      return;
    }
    const Node& node = graph.node(graph.producer(id));
    if (const Layer* typed = find_layer(typed_, node.name)) {
      const auto position = std::find(node.outputs.begin(), node.outputs.end(), id);
      add_result({}, {&graph, &node}, *typed, static_cast<size_t>(position - node.outputs.begin()));
    }
  }

  Json take(const Engine& real, const Engine& typed, Workspace& workspace) {
    measure_details(real, typed, workspace, watched_);
    Json list = Json::array();
    for (size_t i = 0; i < watched_.size(); ++i) {
      if (watched_[i].detail.count() > 0) {
        entries_[i]["values"] = plumb::to_json(watched_[i].detail);
        list.push_back(entries_[i]);
      }
    }
    return list;
  }

 private:
  void add_result(const Json& node, const Layer& real, const Layer& typed, size_t position) {
    if (position < std::min(real.node->outputs.size(), typed.node->outputs.size())) {
      add(node, "result", real, real.node->outputs[position], *typed.graph,
          after_rounding(*typed.graph, typed.node->outputs[position]));
    }
  }

  void add(const Json& node, std::string_view role, const Layer& layer, ValueId real_id,
           const Graph& typed_graph, ValueId typed_id) {
    if (real_id == kNone || typed_id == kNone) {
      return;
    }
    const Value& real = layer.graph->value(real_id);
    const Value& typed = typed_graph.value(typed_id);
    if (!is_lowerable(real.dtype) || !is_lowerable(typed.dtype)) {
      return;
    }
    const NodeMatch dequantize =
        NodeMatch::producer(typed_graph, typed_id).has(&Traits::dequantizes);
    const DType type = dequantize ? typed_graph.value(dequantize.input(0)).dtype : typed.dtype;
    // The dequantized float32 graph has tensors that the quantized model lacks.
    const bool is_known = typed_graph.find_value(real.name) != kNone;
    watched_.push_back({real.name, typed.name, layer.node, role == "weights"});
    entries_.push_back(Json::object({{"node", node},
                                     {"role", role},
                                     {"tensor", identity_of(is_known ? real : typed)},
                                     {"dtype", name_of(type)},
                                     {"grid", to_json(written_params(typed_graph, typed_id))}}));
  }

  const MixedModel& real_;
  const MixedModel& typed_;
  std::vector<WatchedTensor> watched_;
  std::vector<Json> entries_;
};

}  // namespace

Json outline_of(const Graph& graph) {
  ConstantConverter constants;
  const MixedModel model(graph, {}, constants);
  Json nodes = Json::array();
  for (size_t id = 0; id < model.layers().size(); ++id) {
    const Node& node = *model.layer(id).node;
    const LayerSet readers = model.followers_of(id);
    Json entry = Json::object({{"name", node.name},
                               {"op", node.op->type()},
                               {"readers", std::vector<size_t>(readers.begin(), readers.end())}});
    if (node.sources != std::vector{node.name}) {
      entry["sources"] = node.sources;
    }
    nodes.push_back(std::move(entry));
  }
  return nodes;
}

Json measure_state(const ModelState& state, Workspace& workspace) {
  const MixedModel real(widen(state.real, workspace.constants()), {}, workspace.constants());
  const MixedModel typed(state.typed, {}, workspace.constants());
  const Engine wide = workspace.build(real.graph());

  // Turn off integer kernels, which fuse nodes and so hide their intermediate results.
  EngineOptions literal = wide.options();
  literal.integers = false;
  const Engine narrow(typed.graph(), literal);

  std::vector<LayerRow> layers = state.layers;
  if (layers.empty()) {
    layers = is_quantized(state.typed) ? compare_layers(state.typed, real.graph(), workspace)
                                       : measure_layers(typed, narrow, wide, workspace);
  }
  // Drop the clamps that were added to the dequantized float32 graph: the user's model has none.
  std::erase_if(layers, [&](const LayerRow& row) {
    const LayerSet named = typed.layers_named({row.node});
    return named.empty() || typed.layer(*named.begin()).node->op->type() != row.op;
  });

  DetailList details(real, typed);
  std::set<std::string> seen;
  for (const std::string& node : state.nodes) {
    if (seen.size() < kMostNodes && seen.insert(node).second) {
      details.add_node(node);
    }
  }
  details.add_tensor(state.tensor);
  return Json::object({{"name", state.name},
                       {"layers", to_json(layers)},
                       {"grids", params_of(state.typed)},
                       {"closeups", details.take(wide, narrow, workspace)}});
}

}  // namespace plumb
