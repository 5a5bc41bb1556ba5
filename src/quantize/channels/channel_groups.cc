#include "quantize/channels/channel_groups.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace plumb {
namespace {

/// How far back, through values that are not rounded, a constant is looked for.
constexpr int kLongestFold = 12;

/// A Mul costs next to nothing on a tensor this many times smaller than the one that it serves, as
/// the gate of a squeeze-and-excite block is.
constexpr int64_t kMuchSmaller = 8;

class DisjointSets {
 public:
  /// Gives the first of the new elements.
  size_t add(size_t count) {
    const size_t first = parents_.size();
    parents_.resize(first + count);
    std::iota(parents_.begin() + static_cast<ptrdiff_t>(first), parents_.end(), first);
    return first;
  }

  size_t find(size_t element) {
    while (parents_[element] != element) {
      element = parents_[element] = parents_[parents_[element]];
    }
    return element;
  }

  void join(size_t a, size_t b) { parents_[find(a)] = find(b); }

 private:
  std::vector<size_t> parents_;
};

/// The graph's shapes with each open size of its inputs doubled, and halved. Open sizes that are
/// equal and on the same axis change together. A walk may fail part of the way.
std::vector<ShapeWalk> walks_at_other_sizes(const ShapeWalk& shapes) {
  const Graph& graph = shapes.graph();
  std::map<std::pair<size_t, int64_t>, std::vector<size_t>> open;  // the inputs, by axis and size
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const std::optional<DeclaredShape>& declared = graph.value(graph.inputs()[i]).declared;
    const Shape& shape = shapes.inputs()[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!declared || axis >= declared->size() || !(*declared)[axis].is_fixed()) {
        open[{axis, shape[axis]}].push_back(i);
      }
    }
  }
  std::vector<ShapeWalk> walks;
  for (const auto& [place, inputs] : open) {
    const auto [axis, size] = place;
    for (const int64_t other : {2 * size, size > 1 ? size / 2 : size + 2}) {
      std::vector<Operand> changed = shapes.inputs();
      for (const size_t input : inputs) {
        changed[input].shape[axis] = other;
      }
      walks.emplace_back(graph, std::move(changed));
    }
  }
  return walks;
}

/// Walks back from each layer's input.
class GroupFinder {
 public:
  GroupFinder(const ShapeWalk& shapes, const Layout& layout, bool allows_mul)
      : shapes_(shapes),
        at_other_sizes_(walks_at_other_sizes(shapes)),
        graph_(shapes.graph()),
        layout_(layout),
        allows_mul_(allows_mul) {}

  std::vector<ChannelGroup> find() && {
    for (size_t i = 0; i < layout_.layers.size(); ++i) {
      add_reader(i);
    }
    for (size_t i = 0; i < found_.size(); ++i) {
      follow(i);
    }
    return gather();
  }

 private:
  struct Entry {
    ChannelGroup::Member member;
    size_t first_channel = 0;
    std::vector<size_t> readers;
    bool is_ambiguous = false;  // its channels were wanted on two axes
  };

  bool is_rounded(ValueId id) const { return layout_.tensor_of[id] != kNone; }
  int64_t size_of_value(ValueId id) const { return element_count(shapes_[id].shape); }

  size_t enter(ValueId id, size_t axis) {
    const auto [place, is_new] = places_.try_emplace(id, found_.size());
    if (is_new) {
      const Shape& shape = shapes_[id].shape;
      found_.push_back(
          {{id, axis, shape.size(), std::vector<size_t>(static_cast<size_t>(shape[axis]))},
           channels_.add(static_cast<size_t>(shape[axis]))});
      values_.add(1);
    }
    Entry& entry = found_[place->second];
    entry.is_ambiguous = entry.is_ambiguous || entry.member.axis != axis;
    return place->second;
  }

  void add_reader(size_t index) {
    const WeightedLayer& layer = layout_.layers[index];
    const Node& node = graph_.node(layer.node);
    const Operand& input = shapes_[node.inputs.front()];
    if (layer.is_table || input.rank() == 0 || node.op->attribute<int64_t>("transA", 0) != 0) {
      return;
    }
    Entry& entry = found_[enter(node.inputs.front(),
                                node.op->is_any({"Gemm", "MatMul"}) ? input.rank() - 1 : 1)];
    entry.readers.push_back(index);
    entry.member.scaled_uses.emplace_back(layer.node, 0);
  }

  bool reads_elements(NodeId id) const {
    return graph_.node(id).op->traits().role != Role::ReadsShape;
  }

  bool has_one_reader(ValueId id) const {
    const std::vector<NodeId>& readers = graph_.consumers(id);
    return !graph_.is_output(id) &&
           std::count_if(readers.begin(), readers.end(),
                         [&](NodeId reader) { return reads_elements(reader); }) == 1;
  }

  /// The passage into a value, if it is the same at every size of the inputs.
  std::optional<Passage> steady_passage(ValueId id, size_t axis) const {
    const auto find = [&](const ShapeWalk& walk) {
      return find_passage(walk, id, axis, [&](ValueId input) { return is_rounded(input); });
    };
    std::optional<Passage> passage = find(shapes_);
    const auto agrees = [&](const ShapeWalk& walk) {
      return !walk[id] || (walk[id].rank() == shapes_[id].rank() && find(walk) == passage &&
                           keeps_channels(walk, id, *passage));
    };
    return passage && std::ranges::all_of(at_other_sizes_, agrees) ? passage : std::nullopt;
  }

  bool keeps_channels(const ShapeWalk& walk, ValueId id, const Passage& passage) const {
    return std::ranges::all_of(passage.carried, [&](const Passage::Carried& carried) {
      const ValueId input = graph_.node(graph_.producer(id)).inputs[carried.input];
      return walk[input].shape[carried.axis] == shapes_[input].shape[carried.axis];
    });
  }

  /// The passage into a value, if taking it saves a Mul on a tensor of that value's size.
  std::optional<Passage> worthwhile_passage(ValueId id, size_t axis, int depth = 0) const {
    std::optional<Passage> passage = steady_passage(id, axis);
    if (!passage || depth > kLongestFold) {
      return std::nullopt;
    }
    const auto is_served = [&](const Passage::Carried& carried) {
      const ValueId input = graph_.node(graph_.producer(id)).inputs[carried.input];
      return !graph_.constant(input) &&
             (is_rounded(input) || size_of_value(input) * kMuchSmaller <= size_of_value(id) ||
              (has_one_reader(input) && worthwhile_passage(input, carried.axis, depth + 1)));
    };
    return std::all_of(passage->carried.begin(), passage->carried.end(), is_served) ? passage
                                                                                    : std::nullopt;
  }

  void follow(size_t place) {
    const ValueId id = found_[place].member.value;
    const std::optional<Passage> passage = worthwhile_passage(id, found_[place].member.axis);
    found_[place].member.passage = passage;
    for (const Passage::Carried& carried : passage.value_or(Passage()).carried) {
      const NodeId producer = graph_.producer(id);
      const size_t source = enter(graph_.node(producer).inputs[carried.input], carried.axis);
      found_[source].member.scaled_uses.emplace_back(producer, carried.input);
      values_.join(place, source);
      for (int64_t i = 0; i < carried.count && !found_[source].is_ambiguous; ++i) {
        channels_.join(
            found_[place].first_channel + static_cast<size_t>(carried.first_in_result + i),
            found_[source].first_channel + static_cast<size_t>(carried.first_in_input + i));
      }
    }
  }

  /// Sets `has_other_uses`. False if one of those needs the member's own levels.
  bool review_uses(ChannelGroup::Member& member) const {
    member.has_other_uses = graph_.is_output(member.value);
    for (const NodeId reader : graph_.consumers(member.value)) {
      const Node& node = graph_.node(reader);
      for (size_t i = 0; i < node.inputs.size() && reads_elements(reader); ++i) {
        if (node.inputs[i] != member.value) {
          continue;
        }
        const bool is_scaled = std::count(member.scaled_uses.begin(), member.scaled_uses.end(),
                                          std::pair(reader, i)) > 0;
        // A Split passes the factors on to all its results, wanted or not.
        const bool is_sound =
            is_scaled ? all_results_follow(node) : !needs_levels(node, member.value);
        if (!is_sound) {
          return false;
        }
        member.has_other_uses = member.has_other_uses || !is_scaled;
      }
    }
    return true;
  }

  bool all_results_follow(const Node& node) const {
    return !node.op->is("Split") ||
           std::all_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) {
             return places_.contains(id) && found_[places_.at(id)].member.passage;
           });
  }

  /// Whether the node is a layer, or gives a copy that shares the value's scale.
  bool needs_levels(const Node& node, ValueId id) const {
    const auto is_copy = [&](ValueId result) {
      return is_rounded(result) && layout_.tensor_of[result] == layout_.tensor_of[id];
    };
    return (graph_.weights(node) && node.inputs.front() == id) ||
           std::any_of(node.outputs.begin(), node.outputs.end(), is_copy);
  }

  /// Adds a member to its group. False if that rules the group out.
  bool admit(Entry& entry, ChannelGroup& group, std::map<size_t, size_t>& numbers) {
    ChannelGroup::Member member = entry.member;
    const bool is_copy = is_rounded(member.value) &&
                         layout_.tensors[layout_.tensor_of[member.value]].root != member.value;
    if (entry.is_ambiguous || (is_copy && !member.passage) || !review_uses(member)) {
      return false;
    }
    for (size_t i = 0; i < member.channels.size(); ++i) {
      member.channels[i] =
          numbers.try_emplace(channels_.find(entry.first_channel + i), numbers.size())
              .first->second;
    }
    for (const size_t reader : entry.readers) {
      group.readers.push_back({reader, group.members.size()});
    }
    for (size_t i = 0; i < layout_.layers.size() && member.passage; ++i) {
      if (!layout_.layers[i].is_table && layout_.layers[i].node == graph_.producer(member.value)) {
        group.writers.push_back({i, group.members.size()});
      }
    }
    const bool needs_mul = !member.passage || member.has_other_uses;
    const bool is_small =
        size_of_value(member.value) == std::ssize(member.channels) * shapes_[member.value].shape[0];
    group.adds_nodes = group.adds_nodes || (!is_small && (needs_mul || member.passage->is_bound));
    group.channel_count = numbers.size();
    group.members.push_back(std::move(member));
    return allows_mul_ || !needs_mul;
  }

  std::vector<ChannelGroup> gather() {
    std::map<size_t, size_t> order;
    std::vector<std::vector<size_t>> sets;
    for (size_t place = 0; place < found_.size(); ++place) {
      const auto [set, is_new] = order.try_emplace(values_.find(place), sets.size());
      sets.resize(order.size());
      sets[set->second].push_back(place);
    }
    std::vector<ChannelGroup> groups;
    for (const std::vector<size_t>& places : sets) {
      ChannelGroup group;
      std::map<size_t, size_t> numbers;
      if (std::all_of(places.begin(), places.end(),
                      [&](size_t place) { return admit(found_[place], group, numbers); }) &&
          group.channel_count > 1) {
        groups.push_back(std::move(group));
      }
    }
    return groups;
  }

  const ShapeWalk& shapes_;
  std::vector<ShapeWalk> at_other_sizes_;
  const Graph& graph_;
  const Layout& layout_;
  bool allows_mul_;
  std::vector<Entry> found_;
  std::map<ValueId, size_t> places_;  // among those found
  DisjointSets values_;
  DisjointSets channels_;
};

}  // namespace

std::vector<float> ChannelGroup::Member::pick(std::span<const float> of_group) const {
  std::vector<float> picked(channels.size());
  std::transform(channels.begin(), channels.end(), picked.begin(),
                 [&](size_t channel) { return of_group[channel]; });
  return picked;
}

std::vector<ChannelGroup> find_channel_groups(const ShapeWalk& shapes, const Layout& layout,
                                              bool allows_mul) {
  return GroupFinder(shapes, layout, allows_mul).find();
}

}  // namespace plumb
