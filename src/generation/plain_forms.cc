#include "generation/plain_forms.h"

#include <cmath>
#include <limits>

#include "graph/match.h"
#include "ops/builder.h"
#include "ops/microsoft/family.h"
#include "ops/microsoft/group_query.h"
#include "ops/registry.h"

namespace plumb {
namespace {

void inline_body(const Graph& body, NodeId owner, Rewrite& rewrite) {
  const Node& branching = rewrite.graph().node(owner);
  ValueIds outer(body.values().size(), kNone);
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    outer[body.inputs()[i]] = branching.inputs[1 + i];
  }
  const auto outside = [&](ValueIds ids) {
    for (ValueId& id : ids) {
      if (id != kNone && outer[id] == kNone) {
        const Value& value = body.value(id);
        outer[id] = value.constant ? rewrite.add_constant(value.name, value.constant)
                                   : rewrite.add_value(value.name, value.dtype);
      }
      id = id == kNone ? kNone : outer[id];
    }
    return ids;
  };
  for (const Node& node : body.nodes()) {
    rewrite.insert_before(owner, {node.name, node.op, outside(node.inputs), outside(node.outputs)});
  }
  const ValueIds results = outside(body.outputs());
  for (size_t i = 0; i < results.size(); ++i) {
    rewrite.insert_before(
        owner,
        {.op = make_op({"Identity"}), .inputs = {results[i]}, .outputs = {branching.outputs[i]}});
  }
  rewrite.remove(owner);
}

bool is_group_query(const Node& node) {
  return node.op->type() == "GroupQueryAttention";
}

class GroupQuerySpeller : GroupQueryInputs {
 public:
  GroupQuerySpeller(NodeId id, Rewrite& rewrite)
      : id_(id),
        graph_(rewrite.graph()),
        node_(graph_.node(id)),
        patch_(rewrite, node_.name + "/", kLatestOpset),
        heads_(attribute("num_heads", 1)),
        key_heads_(attribute("kv_num_heads", 1)) {}

  /// Adds the nodes before this one, unless it has a feature that they lack.
  bool spell_out() && {
    const ValueId past = node_.input(kPastKey);
    if (past == kNone || node_.outputs.size() != 3 || node_.input(kPositionIds) != kNone ||
        node_.input(kScoreBias) != kNone || !graph_.value(past).declared ||
        node_.op->spec().arithmetic != DType::Float32 ||
        node_.op->spec().accumulator != DType::Float32) {
      return false;
    }
    size_ = graph_.value(past).declared->back().size;
    total_ =
        patch_.apply("Reshape", {cast(node_.inputs[kTotal], DType::Int64), patch_.integers({})});
    const ValueId tokens =
        patch_.apply("Gather", {patch_.apply("Shape", {node_.inputs[kQuery]}), integer(1)});
    past_ = patch_.apply("Sub", {total_, tokens});

    const ValueIds parts = split_by_heads();
    const ValueId query = rotated(cast(parts[0], DType::Float32), heads_);
    const ValueId keys = cached(kPastKey, rotated(parts[1], key_heads_), node_.outputs[1]);
    const ValueId values = cached(kPastValue, parts[2], node_.outputs[2]);
    const ValueId mixed = patch_.apply("MatMul", {weights(query, keys), values});
    const ValueId flat =
        patch_.apply("Reshape", {swap(mixed, {0, 2, 1, 3}), patch_.integers({0, 0, -1})});
    patch_.apply_into(node_.outputs[0], "Cast", {flat},
                      {{"to", static_cast<int64_t>(patch_.type_of(node_.outputs[0]))}});
    patch_.insert_before(id_);
    return true;
  }

 private:
  int64_t attribute(std::string_view name, int64_t fallback) const {
    return node_.op->attribute(name, fallback);
  }

  ValueId integer(int64_t value) { return patch_.constant(Tensor::scalar(value)); }

  ValueId cast(ValueId x, DType type) {
    return patch_.type_of(x) == type
               ? x
               : patch_.apply("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  }

  ValueId swap(ValueId x, std::vector<int64_t> order) {
    return patch_.apply("Transpose", {x}, {{"perm", std::move(order)}});
  }

  ValueId by_heads(ValueId x) {
    return swap(patch_.apply("Reshape", {x, patch_.integers({0, 0, -1, size_})}), {0, 2, 1, 3});
  }

  ValueIds split_by_heads() {
    if (node_.input(kKey) != kNone) {
      return {by_heads(node_.inputs[kQuery]), by_heads(node_.inputs[kKey]),
              by_heads(node_.inputs[kValue])};
    }
    return patch_.apply(
        "Split",
        {by_heads(node_.inputs[kQuery]), patch_.integers({heads_, key_heads_, key_heads_})},
        {{"axis", int64_t{1}}}, 3);
  }

  ValueId rotated(ValueId x, int64_t heads) {
    if (attribute("do_rotary", 0) == 0) {
      return x;
    }
    const Tensor& table = graph_.constant(node_.input(kCos));
    const OpPtr rotary =
        make_op({.type = "RotaryEmbedding",
                 .attributes = {{"num_heads", heads},
                                {"rotary_embedding_dim", table ? 2 * table.shape().back() : 0},
                                {"interleaved", attribute("rotary_interleaved", 0)}},
                 .opset = 1,
                 .domain = std::string(kMicrosoftDomain)});
    const DType type = patch_.type_of(x);
    return patch_.apply_as(
        node_.name + "/rotated", rotary,
        {x, past_, cast(node_.input(kCos), type), cast(node_.input(kSin), type)});
  }

  /// Writes `present`, and gives it in float32, repeated for each head of the queries.
  ValueId cached(Input past, ValueId fresh, ValueId present) {
    patch_.apply_into(present, "Concat", {node_.inputs[past], fresh}, {{"axis", int64_t{2}}});
    const ValueId apart =
        patch_.apply("Unsqueeze", {cast(present, DType::Float32), patch_.integers({2})});
    const ValueId repeated =
        patch_.apply("Tile", {apart, patch_.integers({1, 1, heads_ / key_heads_, 1, 1})});
    return patch_.apply("Reshape", {repeated, patch_.integers({0, heads_, -1, size_})});
  }

  ValueId weights(ValueId query, ValueId keys) {
    const auto times = [&](ValueId x, double factor) {
      return patch_.apply("Mul", {x, patch_.scalar(factor, x)});
    };
    const float scale = node_.op->attribute("scale", 0.0F);
    query = times(query, scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(size_)));
    ValueId scores = patch_.apply("MatMul", {query, swap(keys, {0, 1, 3, 2})});
    if (const float cap = node_.op->attribute("softcap", 0.0F); cap > 0) {
      scores = times(patch_.apply("Tanh", {times(scores, 1.0 / cap)}), cap);
    }
    return patch_.apply("Softmax", {patch_.apply("Add", {scores, mask_like(scores)})});
  }

  ValueId mask_like(ValueId scores) {
    const ValueId places = patch_.apply("Range", {past_, total_, integer(1)});
    const ValueId age =
        patch_.apply("Sub", {patch_.apply("Unsqueeze", {places, patch_.integers({1})}),
                             patch_.apply("Range", {integer(0), total_, integer(1)})});
    ValueId is_seen = patch_.apply("GreaterOrEqual", {age, integer(0)});
    if (const int64_t window = attribute("local_window_size", -1); window >= 0) {
      is_seen = patch_.apply("And", {is_seen, patch_.apply("Less", {age, integer(window)})});
    }
    return patch_.apply("Where", {is_seen, patch_.scalar(0, scores),
                                  patch_.scalar(-std::numeric_limits<double>::infinity(), scores)});
  }

  NodeId id_;
  const Graph& graph_;
  const Node& node_;
  Patch patch_;
  int64_t heads_;
  int64_t key_heads_;
  int64_t size_ = 0;
  ValueId total_ = kNone;
  ValueId past_ = kNone;
};

}  // namespace

Graph with_branch(const Graph& graph, const DecoderBindings& decoder, bool uses_cache) {
  Rewrite rewrite(graph);
  const ValueId flag = graph.inputs()[decoder.cache_flag];
  for (const NodeId id : graph.consumers(flag)) {
    if (const NodeMatch branching = NodeMatch(graph, id).is("If"); branching.input(0) == flag) {
      const Attributes& attributes = branching->op->spec().attributes;
      inline_body(*std::get<GraphPtr>(*attributes.find(uses_cache ? "then_branch" : "else_branch")),
                  id, rewrite);
    }
  }
  return std::move(rewrite).finish();
}

Graph with_attention_spelled_out(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    if (is_group_query(graph.node(id)) && GroupQuerySpeller(id, rewrite).spell_out()) {
      rewrite.remove(id);
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
