#include "formats/tensorflow/step.h"

#include <array>
#include <numeric>

#include "support/error.h"
#include "support/text.h"

namespace plumb::tensorflow {
namespace {

/// Attributes that restate the types or number of a node's inputs, or that cannot change a result.
constexpr std::array<std::string_view, 26> kIdleAttributes = {"Index",
                                                              "N",
                                                              "SrcT",
                                                              "T",
                                                              "TI",
                                                              "Taxis",
                                                              "Tblock_shape",
                                                              "Tcrops",
                                                              "Tdim",
                                                              "Tidx",
                                                              "Tindices",
                                                              "Tlen",
                                                              "Tmultiples",
                                                              "Tpaddings",
                                                              "Tparams",
                                                              "Tperm",
                                                              "Tshape",
                                                              "U",
                                                              "grad_a",
                                                              "grad_b",
                                                              "grad_x",
                                                              "grad_y",
                                                              "index_type",
                                                              "T_threshold",
                                                              "use_cudnn_on_gpu",
                                                              "validate_indices"};

/// A Transpose between the two layouts serves every reader, so it belongs to the tensor's maker and
/// takes its precision. That of an input belongs to its first reader.
ValueId twin_of(Translation& translation, ValueId id, const std::vector<int64_t>& order,
                bool is_plain) {
  Draft& draft = translation.draft;
  const auto origin = translation.origins.find(id);
  if (origin == translation.origins.end()) {
    return draft.transpose(id, order);
  }
  const std::vector<std::string> sources = draft.sources();
  const auto& [name, maker] = origin->second;
  if (!maker.empty()) {
    draft.stand_for({maker});
  }
  const ValueId twin = draft.transpose(id, order);
  draft.name(twin, is_plain ? name : name + std::string(kMovedSuffix), is_plain);
  // Its name is in none of the user's scopes.
  std::string flat = name.substr(0, name.find(';', 1));  // TFLite lists all that it has fused.
  std::replace(flat.begin(), flat.end(), '/', '.');
  draft.name_producer(twin, fmt::format("{}({})", is_plain ? "to_nhwc" : "to_nchw", flat));
  draft.stand_for(sources);
  return twin;
}

}  // namespace

int64_t moved_axis(int64_t axis, size_t rank) {
  return restored_order(rank)[resolve_axis(axis, rank)];
}

std::vector<int64_t> moved_order(size_t rank) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

std::vector<int64_t> restored_order(size_t rank) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    add_control_rules(all);
    add_array_rules(all);
    add_convolution_rules(all);
    add_layer_rules(all);
    add_math_rules(all);
    add_reduction_rules(all);
    add_slicing_rules(all);
    return all;
  }();
  return rules;
}

void Translation::name(Edge edge, Origin origin) {
  draft.name(edge.id, edge.is_moved ? origin.tensor + std::string(kMovedSuffix) : origin.tensor,
             !edge.is_moved);
  origins.emplace(edge.id, std::move(origin));
}

Edges Translation::apply(const std::string& type, Edges inputs, Attributes attributes) {
  NodeDef node{.name = draft.sources().front()};
  node.spec.type = type;
  node.spec.attributes = std::move(attributes);
  Step step(*this, node, std::move(inputs));
  Edges results = all_rules().at(type)(step);
  step.require_all_used(results);
  return results;
}

ValueId Translation::plain(Edge edge) {
  if (!edge.is_moved) {
    return edge.id;
  }
  if (!plain_twins.contains(edge.id)) {
    const ValueId twin =
        twin_of(*this, edge.id, restored_order(draft[edge.id].shape->size()), true);
    plain_twins[edge.id] = twin;
    moved_twins[twin] = edge.id;
  }
  return plain_twins[edge.id];
}

ValueId Translation::moved(Edge edge, size_t rank) {
  const std::optional<Shape>& shape = draft[edge.id].shape;
  if (shape && shape->size() != rank) {
    fail(ErrorKind::BadShape, "its input has {} axes, but it needs {}", shape->size(), rank);
  }
  if (edge.is_moved) {
    return edge.id;
  }
  if (!moved_twins.contains(edge.id)) {
    draft.demand(edge.id, Shape(rank, kOpen));
    const ValueId twin = twin_of(*this, edge.id, moved_order(rank), false);
    moved_twins[edge.id] = twin;
    plain_twins[twin] = edge.id;
  }
  return moved_twins[edge.id];
}

Step::Step(Translation& translation, const NodeDef& node, Edges inputs, Producers producers)
    : OpReader(node.spec),
      translation_(translation),
      node_(node),
      inputs_(std::move(inputs)),
      producers_(std::move(producers)) {
  for (const std::string_view name : kIdleAttributes) {
    ignore(name);
  }
}

Edge Step::edge(size_t input) {
  if (input >= input_count()) {
    fail(ErrorKind::Malformed, "it has {}, which is too few",
         counted(static_cast<int64_t>(input_count()), "input"));
  }
  inputs_read_ = std::max(inputs_read_, input + 1);
  return inputs_[input];
}

Edges Step::edges(size_t begin, size_t end) {
  Edges list = {edge(begin)};
  for (size_t input = begin + 1; input < end; ++input) {
    list.push_back(edge(input));
  }
  return list;
}

const Tensor& Step::require_constant(size_t input, std::string_view what) {
  if (!constant(input)) {
    fail(ErrorKind::Unsupported, "{} needs constant {}", type(), what);
  }
  return constant(input);
}

std::optional<size_t> Step::rank_of(Edge held) const {
  const std::optional<Shape>& shape = draft()[held.id].shape;
  return shape ? std::optional(shape->size()) : std::nullopt;
}

size_t Step::require_rank(Edge held) const {
  const std::optional<size_t> rank = rank_of(held);
  if (!rank) {
    fail(ErrorKind::Unsupported,
         "this {} needs to know how many axes its input has; give the placeholders shapes", type());
  }
  return *rank;
}

ValueId Step::shape_of(Edge held) {
  const ValueId sizes = draft().apply("Shape", {held.id});
  return held.is_moved ? draft().pick(sizes, restored_order(require_rank(held))) : sizes;
}

DType Step::element_type(std::string_view attribute, DType fallback) {
  const std::optional<int64_t> code = find<int64_t>(attribute);
  return code ? dtype_from_code(*code) : fallback;
}

std::optional<Step> Step::producer(size_t input) {
  edge(input);
  return producers_ ? std::optional(producers_(input)) : std::nullopt;
}

void Step::require_all_used(const Edges& results) {
  for (const Edge result : results) {
    if (result.is_moved && rank_of(result).value_or(0) < 3) {
      fail(ErrorKind::BadShape, "its inputs and attributes do not fit together");
    }
  }
  if (inputs_read_ < input_count()) {
    fail(ErrorKind::Malformed, "it has {} inputs, but takes {}", input_count(), inputs_read_);
  }
  try {
    require_all_read();
  } catch (const Error& error) {
    // The message ends with an opset, which TensorFlow does not have.
    const std::string_view message = error.what();
    fail(error.kind(), "{}", message.substr(0, message.rfind(" at opset")));
  }
}

Aligned align(Step& step, const Edges& edges) {
  const auto moved = std::find_if(edges.begin(), edges.end(), std::mem_fn(&Edge::is_moved));
  const size_t rank = moved == edges.end() ? 0 : step.require_rank(*moved);
  Aligned aligned{.is_moved = rank > 0 && std::all_of(edges.begin(), edges.end(), [&](Edge edge) {
                                return step.rank_of(edge).value_or(rank + 1) <= rank;
                              })};
  for (const Edge edge : edges) {
    const size_t own_rank = step.rank_of(edge).value_or(0);
    if (!aligned.is_moved || own_rank == 0) {
      aligned.ids.push_back(step.plain_value(edge));
    } else if (own_rank == rank) {
      aligned.ids.push_back(step.moved_value(edge, rank));
    } else {
      std::vector<int64_t> leading(rank - own_rank);
      std::iota(leading.begin(), leading.end(), 0);
      const ValueId full = step.draft().unsqueeze(step.plain_value(edge), leading);
      aligned.ids.push_back(step.moved_value(full, rank));
    }
  }
  return aligned;
}

AxesOf along_axes(const Step& step, Edge x, std::vector<int64_t> axes) {
  if (x.is_moved) {
    for (int64_t& axis : axes) {
      axis = moved_axis(axis, step.require_rank(x));
    }
  }
  return {x.id, std::move(axes), x.is_moved};
}

AxesOf without_axes(Step& step, Edge x, const std::vector<int64_t>& axes) {
  AxesOf held = along_axes(step, x, axes);
  if (!x.is_moved) {
    return held;
  }
  const auto drops = [&](int64_t axis) {
    return std::find(held.axes.begin(), held.axes.end(), axis) != held.axes.end();
  };
  // Without the channels, or with nothing that they were moved past, the order is TensorFlow's.
  const size_t kept_between = step.require_rank(x) - 2 + (drops(0) ? 1 : 0);
  if (drops(1) || axes.size() >= kept_between) {
    held.is_result_moved = false;
    return held;
  }
  return drops(0) ? AxesOf{step.plain_value(x), axes} : held;
}

}  // namespace plumb::tensorflow
