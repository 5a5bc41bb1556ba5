#include "ops/plugins/bind.h"

#include "ops/bodies.h"
#include "support/error.h"

namespace plumb {
namespace {

const UnsupportedOp* as_unsupported(const Node& node) {
  return dynamic_cast<const UnsupportedOp*>(node.op.get());
}

/// It copies graphs without a Rewrite, which would drop nodes that --output may yet ask for.
class Binder {
 public:
  Binder(Model& model, const PluginSet& plugins) : model_(model), plugins_(plugins) {}

  /// Whether a plugin supplies the node's operator, or would have to.
  bool concerns(const Node& node) const {
    const OpSpec& spec = node.op->spec();
    if (model_.is_built) {
      return is_needed(spec, model_.plugins);
    }
    const bool is_unreadable_constant = node.op->is("Constant");
    return !is_unreadable_constant &&
           (plugins_.find(spec) || find_op(spec.domain, spec.type) == nullptr);
  }

  /// `outer` are the input types of the node that owns the graph, if it is a body.
  Graph bound(const Graph& graph, const std::vector<DType>& outer) const {
    std::vector<Value> values = graph.values();
    type_inputs(graph, outer, values);
    std::vector<Node> nodes = graph.nodes();
    for (Node& node : nodes) {
      within(describe(node), [&] { bind(node, values); });
    }
    Graph result(graph.opset(), graph.limits());
    for (Value& value : values) {
      result.add_value(std::move(value));
    }
    for (Node& node : nodes) {
      result.add_node(std::move(node));
    }
    result.set_inputs(graph.inputs(), graph.capture_count());
    result.set_outputs(graph.outputs());
    return result;
  }

 private:
  /// A body's last inputs are its owner's last, whatever the operator.
  static void type_inputs(const Graph& body, const std::vector<DType>& outer,
                          std::vector<Value>& values) {
    for (size_t back = 1; back <= std::min(outer.size(), body.inputs().size()); ++back) {
      DType& type = values[body.inputs()[body.inputs().size() - back]].dtype;
      if (type == DType::Undefined || back <= body.capture_count()) {
        type = outer[outer.size() - back];
      }
    }
  }

  void bind(Node& node, std::vector<Value>& values) const {
    std::vector<DType> input_types;
    bool are_known = true;
    for (const ValueId id : node.inputs) {
      input_types.push_back(id == kNone ? DType::Undefined : values[id].dtype);
      are_known = are_known && (id == kNone || input_types.back() != DType::Undefined);
    }
    try {
      if (concerns(node)) {
        node.op = supplied_op(node);
      } else if (as_unsupported(node) == nullptr && !bodies_of(node).empty()) {
        node = with_bodies(node, [&](const Graph& body) { return bound(body, input_types); });
      }
      if (are_known && as_unsupported(node) == nullptr) {
        type_outputs(node, checked_output_types(*node.op, input_types), values);
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        throw;
      }
      node.op = std::make_shared<UnsupportedOp>(node.op->spec(), error.what());
    }
  }

  OpPtr supplied_op(const Node& node) const {
    const OpSpec& spec = node.op->spec();
    if (PluginOperatorPtr supplied = plugins_.find(spec)) {
      return std::make_shared<PluginOp>(spec, std::move(supplied));
    }
    const std::string name = qualified_name(spec.domain, spec.type);
    if (model_.is_built) {
      fail(ErrorKind::Unsupported, "the engine was built with a plugin for {} at version {}; {}",
           name, spec.opset, plugins_.advice());
    }
    fail(ErrorKind::Unsupported, "operator {} is not supported at version {}; {}", name, spec.opset,
         plugins_.advice());
  }

  void type_outputs(const Node& node, const std::vector<DType>& types,
                    std::vector<Value>& values) const {
    for (size_t i = 0; i < types.size(); ++i) {
      Value& value = values[node.outputs[i]];
      if (types[i] == DType::Undefined || types[i] == value.dtype) {
        continue;
      }
      if (model_.is_built) {
        fail(ErrorKind::Malformed,
             "'{}' was {} when the engine was built, and is now {}; load the same plugin, or build "
             "the engine again",
             value.name, name_of(value.dtype), name_of(types[i]));
      }
      if (value.dtype != DType::Undefined && is_plugin(*node.op)) {
        model_.notes.push_back(fmt::format("Tensor '{}' is declared as {}, but computed as {}.",
                                           value.name, name_of(value.dtype), name_of(types[i])));
      }
      value.dtype = types[i];
    }
  }

  Model& model_;
  const PluginSet& plugins_;
};

}  // namespace

void bind_plugins(Model& model, const PluginSet& plugins) {
  const Binder binder(model, plugins);
  bool has_work = false;
  for_each_node(model.graph, [&](const Graph& /*owner*/, const Node& node) {
    has_work = has_work || binder.concerns(node);
  });
  if (has_work) {
    model.graph = binder.bound(model.graph, {});
  }
}

std::vector<PluginNeed> plugins_needed(const Model& model) {
  std::vector<PluginNeed> needs = model.plugins;
  for_each_node(model.graph, [&](const Graph& /*owner*/, const Node& node) {
    const OpSpec& spec = node.op->spec();
    if (is_plugin(*node.op) && !is_needed(spec, needs)) {
      needs.push_back({spec.domain, spec.type, spec.opset});
    }
  });
  return needs;
}

bool is_needed(const OpSpec& spec, const std::vector<PluginNeed>& needs) {
  return std::any_of(needs.begin(), needs.end(), [&](const PluginNeed& need) {
    return need.domain == spec.domain && need.name == spec.type;
  });
}

}  // namespace plumb
