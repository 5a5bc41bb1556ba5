#include "compare/probes.h"

#include <algorithm>

#include "graph/data_flow.h"

namespace plumb {
namespace {

bool reads_shape(const Node& node) {
  return node.op->traits().role == Role::ReadsShape;
}

/// Whether the node computes with a matrix of constants. This is wider than `is_layer`: after an
/// LSTM or an Einsum too, an output is computed by the network and not merely selected.
bool reads_weights(const Graph& graph, const Node& node) {
  return node.op->traits().role == Role::Computes &&
         std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
           return is_float(graph.constant(id).dtype()) && graph.constant(id).rank() >= 2;
         });
}

class ProbeChooser {
 public:
  explicit ProbeChooser(const Graph& graph)
      : graph_(graph), is_selected_(follows_selection(graph)) {}

  std::vector<Probe> choose() && {
    for (const ValueId output : graph_.outputs()) {
      const Value& value = graph_.value(output);
      const std::vector<Probe> behind = probes_behind(output);
      ProbeKind kind = is_float(value.dtype) ? ProbeKind::Selected : ProbeKind::Indices;
      if (std::none_of(behind.begin(), behind.end(), is_judged)) {
        add({.tensor = value.name, .output = value.name});
        continue;
      }
      add({.kind = kind, .tensor = value.name, .output = value.name});
      for (const Probe& probe : behind) {
        if (!graph_.is_output(graph_.find_value(probe.tensor))) {
          add(probe);
        }
      }
    }
    return std::move(probes_);
  }

 private:
  static bool is_judged(const Probe& probe) { return probe.kind == ProbeKind::Values; }

  bool is_continuous(ValueId id) const {
    return is_float(graph_.value(id).dtype) && !is_selected_[id];
  }

  /// The continuous tensors and the indices from which an output is selected. Nothing, if it is to
  /// be judged as it stands.
  std::vector<Probe> probes_behind(ValueId output) const {
    std::vector<Probe> probes;
    const std::string& name = graph_.value(output).name;
    std::set<NodeId> pending;
    if (!is_continuous(output)) {
      pending.insert(graph_.producer(output));
    }
    pending.erase(kNone);
    while (!pending.empty()) {
      const Node& node = graph_.node(pending.extract(std::prev(pending.end())).value());
      if (reads_weights(graph_, node)) {
        return {};
      }
      for (size_t i = 0; i < node.inputs.size() && !reads_shape(node); ++i) {
        const ValueId input = node.inputs[i];
        if (input == kNone || graph_.constant(input)) {
          continue;
        }
        const Value& value = graph_.value(input);
        const NodeId producer = graph_.producer(input);
        if (is_continuous(input)) {
          probes.push_back({ProbeKind::Values, value.name, name, node.name, i});
        } else if (producer != kNone) {
          pending.insert(producer);
          if (selects(graph_.node(producer)) && !is_float(value.dtype)) {
            probes.push_back({ProbeKind::Indices, value.name, name});
          }
        }
      }
    }
    return probes;
  }

  void add(Probe probe) {
    if (probed_.insert(probe.tensor).second) {
      probes_.push_back(std::move(probe));
    }
  }

  const Graph& graph_;
  std::vector<bool> is_selected_;
  std::set<std::string> probed_;
  std::vector<Probe> probes_;
};

}  // namespace

bool selects(const Node& node) {
  const bool has_data_dependent_shape = dynamic_cast<const DynamicOp*>(node.op.get()) != nullptr &&
                                        bodies_of(node).empty() &&
                                        !node.op->traits().is_whole_model;
  return node.op->traits().role == Role::Selects || has_data_dependent_shape;
}

std::vector<bool> follows_selection(const Graph& graph) {
  std::vector<bool> follows(graph.values().size());
  for (const Node& node : graph.nodes()) {
    const bool reads_selected = std::any_of(node.inputs.begin(), node.inputs.end(),
                                            [&](ValueId id) { return id != kNone && follows[id]; });
    for (const ValueId output : node.outputs) {
      follows[output] = selects(node) || (reads_selected && !reads_shape(node));
    }
  }
  return follows;
}

std::vector<Probe> choose_probes(const Graph& reference) {
  return ProbeChooser(reference).choose();
}

std::vector<Probe> choose_probes(const Graph& reference, const std::set<ValueId>& recorded) {
  const std::vector<bool> is_selected = find_selected(reference);
  const std::vector<bool> is_data = depends_on_data(reference);
  std::set<ValueId> seen;
  for (std::vector<ValueId> pending = reference.outputs(); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id != kNone && is_data[id] && seen.insert(id).second &&
        (!recorded.contains(id) || is_selected[id]) && reference.producer(id) != kNone) {
      const std::vector<ValueId>& inputs = reference.node(reference.producer(id)).inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
  }
  std::vector<Probe> probes;
  for (const ValueId id : seen) {
    if (recorded.contains(id) && (!is_selected[id] || reference.is_output(id))) {
      const Value& value = reference.value(id);
      const ProbeKind selected = is_float(value.dtype) ? ProbeKind::Selected : ProbeKind::Indices;
      probes.push_back({is_selected[id] ? selected : ProbeKind::Values, value.name, value.name});
    }
  }
  return probes;
}

std::vector<bool> find_selected(const Graph& graph) {
  std::vector<bool> is_selected(graph.values().size());
  for (const Probe& probe : choose_probes(graph)) {
    if (const ValueId id = find_probe(graph, probe);
        id != kNone && probe.kind != ProbeKind::Values) {
      is_selected[id] = true;
    }
  }
  for (const Node& node : graph.nodes()) {
    const bool reads_selected =
        std::any_of(node.inputs.begin(), node.inputs.end(),
                    [&](ValueId id) { return id != kNone && is_selected[id]; });
    for (const ValueId id : node.outputs) {
      is_selected[id] = is_selected[id] || (reads_selected && !graph.is_output(id));
    }
  }
  return is_selected;
}

ValueId find_probe(const Graph& graph, const Probe& probe) {
  // What the reader gets may be a narrowed copy, and it is the copy that decides the selection.
  for (const Node& node : graph.nodes()) {
    if (node.name == probe.reader && probe.reader_input < node.inputs.size()) {
      return node.inputs[probe.reader_input];
    }
  }
  return graph.find_value(probe.tensor);
}

}  // namespace plumb
