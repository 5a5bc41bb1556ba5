#include "surgery/blocks.h"

#include <map>
#include <optional>
#include <set>

#include "graph/data_flow.h"
#include "support/text.h"

namespace plumb {
namespace {

/// "upsample_2" without its number.
std::string_view unnumbered(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  return last != std::string_view::npos && last + 1 < name.size() && name[last] == '_'
             ? name.substr(0, last)
             : name;
}

/// The shortest beginning of `name` that ends in a match.
std::optional<std::string_view> matched_prefix(std::string_view name, std::string_view pattern) {
  std::vector<size_t> starts = {0};
  for (size_t end = 0; end <= name.size(); ++end) {
    if (end < name.size() && name[end] != '/') {
      continue;
    }
    for (const size_t start : starts) {
      const std::string_view parts = name.substr(start, end - start);
      if (!parts.empty() &&
          (glob_matches(pattern, parts) || glob_matches(pattern, unnumbered(parts)))) {
        return name.substr(0, end);
      }
    }
    starts.push_back(end + 1);
  }
  return std::nullopt;
}

std::string_view scope_of(std::string_view name) {
  const size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

/// Takes out of `left` the first node and those connected to it within its scope.
std::vector<NodeId> take_connected(const Graph& graph, std::set<NodeId>& left) {
  const std::string_view scope = scope_of(graph.node(*left.begin()).name);
  std::set<NodeId> taken;
  for (std::vector<NodeId> pending = {*left.begin()}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!left.contains(id) || scope_of(graph.node(id).name) != scope) {
      continue;
    }
    taken.insert(left.extract(id));
    for (const ValueId input : graph.node(id).inputs) {
      pending.push_back(input == kNone ? kNone : graph.producer(input));
    }
    for (const ValueId output : graph.node(id).outputs) {
      pending.insert(pending.end(), graph.consumers(output).begin(), graph.consumers(output).end());
    }
  }
  return {taken.begin(), taken.end()};
}

void find_boundary(const Graph& graph, const std::vector<bool>& is_data, Block& block) {
  const auto is_inside = [&](NodeId id) {
    return std::binary_search(block.nodes.begin(), block.nodes.end(), id);
  };
  for (const NodeId id : block.nodes) {
    for (const ValueId input : graph.node(id).inputs) {
      if (input != kNone && is_data[input] && !is_inside(graph.producer(input)) &&
          std::count(block.inputs.begin(), block.inputs.end(), input) == 0) {
        block.inputs.push_back(input);
      }
    }
    for (const ValueId output : graph.node(id).outputs) {
      const std::vector<NodeId>& readers = graph.consumers(output);
      if (graph.is_output(output) || !std::all_of(readers.begin(), readers.end(), is_inside)) {
        block.outputs.push_back(output);
      }
    }
  }
}

}  // namespace

std::vector<Block> find_blocks(const Graph& graph, const std::string& pattern) {
  const std::string_view trimmed =
      std::string_view(pattern).substr(0, pattern.find_last_not_of('/') + 1);
  std::map<std::string_view, std::vector<NodeId>> scopes;
  std::set<NodeId> loose;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    // A node that an importer added is matched by its source node's name. Layout transposes stay
    // outside blocks, so that all of a block's inputs and outputs have the same layout.
    const Node& node = graph.node(id);
    if (node.name.starts_with("to_nchw(") || node.name.starts_with("to_nhwc(")) {
      continue;
    }
    const std::string& name = node.sources.empty() ? node.name : node.sources.front();
    const std::optional<std::string_view> prefix = matched_prefix(name, trimmed);
    if (prefix && prefix->size() < name.size()) {
      scopes[*prefix].push_back(id);
    } else if (prefix) {
      loose.insert(id);
    }
  }
  std::vector<Block> blocks;
  for (auto& [scope, nodes] : scopes) {
    // The node that ends a scope often bears the scope's own name.
    const std::string name(scope);
    const auto is_namesake = [&](NodeId id) { return graph.node(id).name == name; };
    if (const auto last = std::find_if(loose.begin(), loose.end(), is_namesake);
        last != loose.end()) {
      nodes.insert(std::upper_bound(nodes.begin(), nodes.end(), *last), *last);
      loose.erase(last);
    }
    blocks.push_back({name, std::move(nodes)});
  }
  while (!loose.empty()) {
    std::vector<NodeId> nodes = take_connected(graph, loose);
    blocks.push_back({graph.node(nodes.back()).name, std::move(nodes)});
  }
  const std::vector<bool> is_data = depends_on_data(graph);
  for (Block& block : blocks) {
    find_boundary(graph, is_data, block);
  }
  std::erase_if(blocks, [](const Block& block) { return block.outputs.empty(); });
  std::sort(blocks.begin(), blocks.end(),
            [](const Block& a, const Block& b) { return a.nodes.back() < b.nodes.back(); });
  return blocks;
}

}  // namespace plumb
