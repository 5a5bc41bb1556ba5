#include "align/name_index.h"

#include <algorithm>
#include <array>

#include "candidates/dumps/dump.h"

namespace plumb {
namespace {

/// What runtimes add to a name when they convert, reorder or number a tensor.
constexpr std::array<std::string_view, 6> kSuffixes = {":0",     "_netFormat", "_original",
                                                       "_nchwc", "_output_0",  "_output"};

/// A name that stands for two tensors stands for neither.
void add(std::map<std::string, ValueId>& table, const std::string& name, ValueId id) {
  if (const auto [entry, is_new] = table.try_emplace(name, id); !is_new && entry->second != id) {
    entry->second = kNone;
  }
}

/// The members of "PWN(a, b)", "a + b" or, as a file's name has it, "a___b".
std::vector<std::string> members_of(std::string name) {
  for (size_t at = 0; (at = name.find("___", at)) != std::string::npos;) {
    name.replace(at, 3, " ");
  }
  std::vector<std::string> members;
  constexpr std::string_view kBetween = " +,()|";
  for (size_t start = 0; (start = name.find_first_not_of(kBetween, start)) != std::string::npos;) {
    members.push_back(name.substr(start, name.find_first_of(kBetween, start) - start));
    start += members.back().size();
  }
  // A bare number is more likely a runtime's own count than a tensor's name.
  std::erase_if(members, [](const std::string& member) {
    return member.find_first_not_of("0123456789") == std::string::npos;
  });
  return members;
}

}  // namespace

NameIndex::NameIndex(const Graph& graph) {
  const auto add_tensor = [&](ValueId id) {
    const std::string& name = graph.value(id).name;
    add(tensors_, name, id);
    add(mangled_tensors_, file_safe_name(name), id);
    add(plain_tensors_, plain_name(name), id);
  };
  for (ValueId id = 0; id < graph.values().size(); ++id) {
    if (graph.constant(id) || graph.producer(id) != kNone) {
      add_tensor(id);
    }
  }
  std::for_each(graph.inputs().begin(), graph.inputs().end(), add_tensor);
  for (const Node& node : graph.nodes()) {
    add(nodes_, node.name, node.outputs.front());
    add(plain_nodes_, plain_name(node.name), node.outputs.front());
  }
  // Of the nodes that one of the user's layers became, the last has its result.
  for (const Node& node : graph.nodes()) {
    for (const std::string& source : node.sources) {
      nodes_[source] = node.outputs.front();
    }
  }
  plain_tensors_.erase("");
  plain_nodes_.erase("");
}

ValueId NameIndex::find_one(const std::string& name) const {
  const std::string plain = plain_name(name);
  for (const Table* table :
       {&tensors_, &nodes_, &mangled_tensors_, &plain_tensors_, &plain_nodes_}) {
    const bool is_plain = table == &plain_tensors_ || table == &plain_nodes_;
    if (const auto found = table->find(is_plain ? plain : name); found != table->end()) {
      return found->second;
    }
  }
  return kNone;
}

ValueId NameIndex::find(const std::string& name) const {
  ValueId id = find_one(name);
  for (const std::string_view suffix : kSuffixes) {
    if (id == kNone && name.ends_with(suffix)) {
      id = find_one(name.substr(0, name.size() - suffix.size()));
    }
  }
  const std::vector<std::string> members = members_of(name);
  return id == kNone && members.size() > 1 ? find_one(members.back()) : id;
}

}  // namespace plumb
