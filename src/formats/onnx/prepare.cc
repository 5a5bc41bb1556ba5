#include "formats/onnx/prepare.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace plumb::onnx {
namespace {

void collect_nodes(GraphProto& graph, std::vector<NodeProto*>& nodes) {
  for (NodeProto& node : *graph.mutable_nodes()) {
    nodes.push_back(&node);
  }
  for (NodeProto& node : *graph.mutable_nodes()) {
    for (AttributeProto& attribute : *node.mutable_attributes()) {
      if (attribute.has_graph()) {
        collect_nodes(*attribute.mutable_graph(), nodes);
      }
    }
  }
}

std::vector<std::string> names_read(const NodeProto& node) {
  std::vector<std::string> names = outer_names(node);
  names.insert(names.end(), node.inputs().begin(), node.inputs().end());
  std::erase(names, "");
  return names;
}

/// For each node, the nodes whose outputs it reads.
std::vector<std::vector<size_t>> dependencies_of(const GraphProto& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  size_t position = 0;
  for (const NodeProto& node : graph.nodes()) {
    for (const std::string& output : node.outputs()) {
      producers.emplace(output, position);
    }
    ++position;
  }
  std::vector<std::vector<size_t>> dependencies;
  for (const NodeProto& node : graph.nodes()) {
    std::vector<size_t>& needed = dependencies.emplace_back();
    for (const std::string& name : names_read(node)) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        needed.push_back(producer->second);
      }
    }
  }
  return dependencies;
}

[[noreturn]] void fail_for_cycle(const GraphProto& graph, const std::vector<size_t>& path,
                                 size_t first) {
  std::vector<std::string> names;
  for (auto step = std::find(path.begin(), path.end(), first); step != path.end(); ++step) {
    names.push_back(fmt::format("'{}'", graph.nodes(static_cast<int>(*step)).name()));
  }
  fail(ErrorKind::Malformed, "the graph has a cycle: node {} needs its own output, through {}",
       names.front(), listed(names));
}

}  // namespace

void name_nodes(GraphProto& graph) {
  std::vector<NodeProto*> nodes;
  collect_nodes(graph, nodes);
  NamePool names;
  std::vector<size_t> unnamed;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]->name().empty() || !names.reserve(nodes[i]->name())) {
      unnamed.push_back(i);
    }
  }
  for (const size_t i : unnamed) {
    NodeProto& node = *nodes[i];
    node.set_name(
        names.claim(node.name().empty() ? fmt::format("{}_{}", node.type(), i) : node.name()));
  }
}

std::unordered_set<std::string> names_defined(const GraphProto& graph) {
  std::unordered_set<std::string> names;
  for (const ValueProto& input : graph.inputs()) {
    names.insert(input.name());
  }
  for (const TensorProto& initializer : graph.initializers()) {
    names.insert(initializer.name());
  }
  for (const SparseTensorProto& initializer : graph.sparse_initializers()) {
    names.insert(initializer.values().name());
  }
  for (const NodeProto& node : graph.nodes()) {
    names.insert(node.outputs().begin(), node.outputs().end());
  }
  return names;
}

std::vector<std::string> outer_names(const NodeProto& node) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  for (const AttributeProto& attribute : node.attributes()) {
    if (!attribute.has_graph()) {
      continue;
    }
    const std::unordered_set<std::string> local = names_defined(attribute.graph());
    const auto note = [&](const std::string& name) {
      if (!local.contains(name) && seen.insert(name).second) {
        names.push_back(name);
      }
    };
    for (const NodeProto& inner : attribute.graph().nodes()) {
      for (const std::string& name : names_read(inner)) {
        note(name);
      }
    }
    for (const ValueProto& output : attribute.graph().outputs()) {
      note(output.name());
    }
  }
  return names;
}

std::vector<int> running_order(const GraphProto& graph) {
  enum class State { Waiting, OnPath, Placed };
  const std::vector<std::vector<size_t>> dependencies = dependencies_of(graph);
  std::vector<State> states(dependencies.size(), State::Waiting);
  std::vector<size_t> visited_counts(dependencies.size());
  std::vector<int> order;

  // Depth first, on a stack of our own: a path may be as long as the graph.
  std::vector<size_t> path;
  const auto enter = [&](size_t node) {
    if (states[node] == State::OnPath) {
      fail_for_cycle(graph, path, node);
    }
    if (states[node] == State::Waiting) {
      states[node] = State::OnPath;
      path.push_back(node);
    }
  };
  for (size_t start = 0; start < dependencies.size(); ++start) {
    enter(start);
    while (!path.empty()) {
      const size_t node = path.back();
      if (visited_counts[node] < dependencies[node].size()) {
        enter(dependencies[node][visited_counts[node]++]);
      } else {
        states[node] = State::Placed;
        order.push_back(static_cast<int>(node));
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace plumb::onnx
