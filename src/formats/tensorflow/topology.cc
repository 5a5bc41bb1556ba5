#include "formats/tensorflow/topology.h"

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::tensorflow {
namespace {

/// Operators whose results are not what a model is run for.
constexpr std::array<std::string_view, 17> kBystanders = {
    "Apply*",    "Assert",        "Assign*",
    "Const",     "*Initialized*", "MergeV2Checkpoints",
    "NoOp",      "Placeholder*",  "ResourceApply*",
    "Restore*",  "Save*",         "Shape",
    "*Summary*", "Switch",        "VarHandleOp",
    "Variable*", "ReadVariableOp"};

bool is_bystander(const NodeDef& node) {
  // A Saver and an optimizer each keep to a scope of their own.
  return node.name.starts_with("save/") || node.name.starts_with("gradients/") ||
         std::any_of(kBystanders.begin(), kBystanders.end(), [&](std::string_view pattern) {
           return glob_matches(pattern, node.spec.type);
         });
}

}  // namespace

Topology::Topology(const GraphDef& graph) : nodes_(graph.nodes), links_(graph.nodes.size()) {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].name.empty()) {
      fail(ErrorKind::Malformed, "node {} of {} has no name", i + 1, nodes_.size());
    }
    if (!positions_.emplace(nodes_[i].name, i).second) {
      fail(ErrorKind::Malformed, "two nodes are named '{}'", nodes_[i].name);
    }
  }
  for (size_t i = 0; i < nodes_.size(); ++i) {
    link(i);
  }
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].spec.type.ends_with("Switch") && links_[i].inputs.size() == 2) {
      mark_predicate(links_[i].inputs[1].node);
    }
  }
}

void Topology::link(size_t node) {
  for (const std::string_view input : nodes_[node].inputs) {
    const bool is_control = input.starts_with('^');
    const std::optional<Port> port = find(input.substr(is_control ? 1 : 0));
    if (!port && is_control) {
      continue;  // Tools that strip training nodes leave these behind, and they carry no data.
    }
    if (!port) {
      fail(ErrorKind::Malformed,
           "{} reads '{}', which is not in the graph; the file may be cut short",
           describe(nodes_[node]), input);
    }
    Links& producer = links_[port->node];
    if (is_control) {
      links_[node].controls.push_back(port->node);
      producer.is_awaited = true;
    } else {
      links_[node].inputs.push_back(*port);
      producer.outputs_read = std::max(producer.outputs_read, port->output + 1);
    }
  }
}

void Topology::mark_predicate(size_t node) {
  while (!links_[node].is_predicate) {
    links_[node].is_predicate = true;
    const std::string& type = nodes_[node].spec.type;
    const bool passes_on = type == "Identity" || type == "Squeeze" || type == "Cast" ||
                           type == "LogicalNot" || type == "Switch" ||
                           type == "PlaceholderWithDefault";
    if (passes_on && !links_[node].inputs.empty()) {
      node = links_[node].inputs.front().node;
    }
  }
}

std::optional<Port> Topology::find(std::string_view tensor) const {
  Port port;
  if (const size_t colon = tensor.rfind(':'); colon != std::string_view::npos) {
    port.output = parse_number<size_t>(tensor.substr(colon + 1)).value_or(kMostOutputs);
    if (port.output >= kMostOutputs) {
      return std::nullopt;
    }
    tensor = tensor.substr(0, colon);
  }
  const auto found = positions_.find(tensor);
  if (found == positions_.end()) {
    return std::nullopt;
  }
  port.node = found->second;
  return port;
}

std::string Topology::name_of(Port port) const {
  const std::string& name = nodes_[port.node].name;
  return port.output == 0 ? name : fmt::format("{}:{}", name, port.output);
}

std::vector<size_t> Topology::likely_outputs() const {
  std::vector<size_t> outputs;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (links_[i].outputs_read == 0 && !links_[i].is_awaited && !is_bystander(nodes_[i])) {
      outputs.push_back(i);
    }
  }
  return outputs;
}

bool Topology::is_random(size_t node, int depth) const {
  const std::vector<Port>& inputs = links_[node].inputs;
  return nodes_[node].spec.type == "RandomUniform" ||
         (depth > 0 && inputs.size() <= 2 &&
          std::any_of(inputs.begin(), inputs.end(),
                      [&](Port input) { return is_random(input.node, depth - 1); }));
}

std::optional<Port> Topology::dropout_input(size_t node) const {
  // (x / keep) * floor(keep + noise), (x * scale) * cast(noise >= rate), or a choice by the same.
  constexpr int kStepsFromNoise = 4;
  const std::vector<Port>& inputs = links_[node].inputs;
  const std::string& type = nodes_[node].spec.type;
  const bool chooses = type == "SelectV2" && inputs.size() == 3;
  if ((!chooses && (type != "Mul" || inputs.size() != 2)) ||
      lowercase(nodes_[node].name).find("dropout") == std::string::npos) {
    return std::nullopt;
  }
  const size_t scaled = inputs[chooses ? 1 : 0].node;
  const std::string& scaling = nodes_[scaled].spec.type;
  const std::string_view name = nodes_[node].name;
  const bool is_scaled = (scaling == "RealDiv" || scaling == "Div" || scaling == "Mul") &&
                         links_[scaled].inputs.size() == 2 &&
                         nodes_[scaled].name.starts_with(name.substr(0, name.rfind('/') + 1));
  if (!is_scaled || !is_random(inputs[chooses ? 0 : 1].node, kStepsFromNoise)) {
    return std::nullopt;
  }
  return links_[scaled].inputs.front();
}

std::vector<size_t> Topology::dependencies_of(size_t node) const {
  if (nodes_[node].spec.type == "NextIteration") {
    return {};  // It closes a loop.
  }
  std::vector<size_t> needed;
  for (const Port& input : links_[node].inputs) {
    needed.push_back(input.node);
  }
  needed.insert(needed.end(), links_[node].controls.begin(), links_[node].controls.end());
  return needed;
}

std::vector<size_t> Topology::running_order(const std::vector<size_t>& wanted) const {
  enum class State { Waiting, OnPath, Placed };
  struct Visit {
    size_t node;
    std::vector<size_t> dependencies;
    size_t next = 0;
  };
  std::vector<State> states(nodes_.size(), State::Waiting);
  std::vector<size_t> order;

  // Depth first, on a stack of our own: a path may be as long as the graph.
  std::vector<Visit> path;
  const auto enter = [&](size_t node) {
    if (states[node] == State::OnPath) {
      fail(ErrorKind::Malformed, "the graph has a cycle: {} needs its own output",
           describe(nodes_[node]));
    }
    if (states[node] == State::Waiting) {
      states[node] = State::OnPath;
      path.push_back({node, dependencies_of(node)});
    }
  };
  for (const size_t start : wanted) {
    enter(start);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next < visit.dependencies.size()) {
        enter(visit.dependencies[visit.next++]);
      } else {
        states[visit.node] = State::Placed;
        order.push_back(visit.node);
        path.pop_back();
      }
    }
  }
  // TensorFlow writes nodes in the order in which they were made, which users know, and which is
  // nearly always a running order.
  const bool is_sorted = std::all_of(order.begin(), order.end(), [&](size_t node) {
    const std::vector<size_t> needed = dependencies_of(node);
    return std::all_of(needed.begin(), needed.end(), [&](size_t other) { return other < node; });
  });
  if (is_sorted) {
    std::sort(order.begin(), order.end());
  }
  return order;
}

}  // namespace plumb::tensorflow
