// If, Loop and TensorIterator, whose bodies are networks of their own.

#include <utility>

#include "formats/openvino/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

/// A layer's body, and the map from the layer's ports to the body's Parameters and Results.
class Body {
 public:
  Body(Layer& layer, const char* network, const char* port_map)
      : layer_(layer),
        scope_(layer.scope().reading(), layer.def().xml.child(network), layer.scope().depth() + 1),
        map_(layer.def().xml.child(port_map)) {
    scope_.draft().stand_for({fmt::format("{}/{}", layer.def().name, network)});
  }

  Scope& scope() { return scope_; }
  auto entries(const char* side) const { return map_.children(side); }

  size_t inner_layer(pugi::xml_node entry, const char* attribute = "internal_layer_id") const {
    return scope_.network().layer_with_id(entry.attribute(attribute).value());
  }

  /// An If counts its inputs from 0, and the others give their ids.
  size_t outer_input(pugi::xml_node entry) const {
    const pugi::xml_attribute id = entry.attribute("external_port_id");
    return layer_.type() == "If" ? id.as_uint()
                                 : port_position(layer_.def().xml, "input", id.value());
  }

  /// The entries for the layer's outputs. Writers number them differently, so only the order
  /// counts.
  std::vector<pugi::xml_node> output_entries() const {
    std::map<int, pugi::xml_node> by_port;
    for (const pugi::xml_node entry : entries("output")) {
      if (const int port = entry.attribute("external_port_id").as_int(-1); port >= 0) {
        by_port[port] = entry;
      }
    }
    if (by_port.size() != layer_.def().outputs.size()) {
      fail(ErrorKind::Malformed, "its {} gives {} outputs, but it has {}", map_.name(),
           by_port.size(), layer_.def().outputs.size());
    }
    std::vector<pugi::xml_node> found;
    for (const auto& [port, entry] : by_port) {
      found.push_back(entry);
    }
    return found;
  }

  /// The Result for each Parameter that has a back edge.
  std::map<size_t, size_t> back_edges() const {
    std::map<size_t, size_t> results;
    for (const pugi::xml_node edge : layer_.def().xml.child("back_edges").children("edge")) {
      results[inner_layer(edge, "to-layer")] = inner_layer(edge, "from-layer");
    }
    return results;
  }

  /// A new input of the body, of the type and shape of an outer value.
  ValueId input_like(ValueId outer) { return input(layer_.draft()[outer]); }

  ValueId input(const Facts& facts) {
    if (facts.dtype == DType::Undefined) {
      fail(ErrorKind::Unsupported, "its body cannot be read without the types of its inputs");
    }
    return scope_.draft().input(
        fmt::format("{}/input_{}", scope_.draft().sources().front(), input_count_++), facts.dtype,
        facts.shape);
  }

  /// The body's own reference to an outer constant, or else a new input.
  ValueId capture(ValueId outer) {
    const Tensor& constant = layer_.draft()[outer].constant;
    return constant ? scope_.draft().constant(constant) : input_like(outer);
  }

  ValueId result(size_t layer) {
    const LayerDef& def = scope_.network().layers()[layer];
    if (def.type != "Result") {
      fail(ErrorKind::Malformed, "its port map leads to {}, which is no Result", describe(def));
    }
    return scope_.value(def.inputs.front());
  }

  GraphPtr finish(const ValueIds& results, size_t capture_count) {
    GraphPtr graph = std::move(scope_.draft()).finish_body(results, capture_count);
    require_supported(*graph);
    return graph;
  }

 private:
  Layer& layer_;
  Scope scope_;
  pugi::xml_node map_;
  size_t input_count_ = 0;
};

ValueIds computed_among(const Draft& draft, ValueIds values) {
  std::erase_if(values, [&](ValueId id) { return static_cast<bool>(draft[id].constant); });
  return values;
}

GraphPtr branch(Layer& layer, const ValueIds& outer, const char* network, const char* port_map) {
  Body body(layer, network, port_map);
  ValueIds inner;
  for (const ValueId id : outer) {
    inner.push_back(body.capture(id));
  }
  for (const pugi::xml_node entry : body.entries("input")) {
    layer.slot(body.outer_input(entry));
    body.scope().bind(body.inner_layer(entry), inner[body.outer_input(entry)]);
  }
  body.scope().translate_layers();
  ValueIds results;
  for (const pugi::xml_node entry : body.output_entries()) {
    results.push_back(body.result(body.inner_layer(entry)));
  }
  return body.finish(results, computed_among(layer.draft(), outer).size());
}

ValueIds conditional(Layer& layer) {
  const ValueIds outer = layer.inputs(std::max<size_t>(layer.def().inputs.size(), 1));
  Attributes branches = {{"then_branch", branch(layer, outer, "then_body", "then_port_map")}};
  branches.set("else_branch", branch(layer, outer, "else_body", "else_port_map"));
  ValueIds inputs = computed_among(layer.draft(), outer);
  inputs.insert(inputs.begin(), outer.front());
  return layer.draft().apply("If", inputs, branches, layer.def().outputs.size());
}

bool is_sliced(pugi::xml_node entry) {
  return !entry.attribute("axis").empty();
}

struct Traversals {
  Shape axes;
  Shape directions;

  void add(pugi::xml_node entry) {
    const int64_t stride = entry.attribute("stride").as_int(1);
    const int64_t start = entry.attribute("start").as_int(0);
    const int64_t end = entry.attribute("end").as_int(-1);
    const bool is_whole =
        stride == 1 ? start == 0 && end == -1 : stride == -1 && start == -1 && end == 0;
    if (!is_whole || entry.attribute("part_size").as_int(1) != 1 ||
        entry.attribute("axis").as_int() < 0) {
      fail(ErrorKind::Unsupported,
           "a loop is supported where it takes a whole axis, one item at a time");
    }
    axes.push_back(entry.attribute("axis").as_int());
    directions.push_back(stride < 0 ? 1 : 0);
  }
};

ValueId last_of(Draft& draft, ValueId stack) {
  return draft.apply("Gather", {stack, draft.constant(Tensor::scalar<int64_t>(-1))});
}

/// A TensorIterator as a Scan. Its slices keep the axis that they are cut from, with size 1.
class Iteration {
 public:
  explicit Iteration(Layer& layer)
      : layer_(layer),
        draft_(layer.draft()),
        body_(layer, "body", "port_map"),
        fed_back_(body_.back_edges()) {}

  ValueIds translate() {
    bind_inputs();
    body_.scope().translate_layers();
    ValueIds results;
    for (const size_t result : state_results_) {
      results.push_back(body_.result(result));
    }
    const std::vector<pugi::xml_node> entries = body_.output_entries();
    Traversals writing;
    for (const pugi::xml_node entry : entries) {
      results.push_back(body_.result(body_.inner_layer(entry)));
      writing.add(entry);
    }
    const Attributes attributes = {{"body", body_.finish(results, capture_count_)},
                                   {"num_scan_inputs", std::ssize(reading_.axes)},
                                   {"scan_input_axes", reading_.axes},
                                   {"scan_input_directions", reading_.directions},
                                   {"scan_output_axes", writing.axes},
                                   {"scan_output_directions", writing.directions}};
    const ValueIds stacks = draft_.apply("Scan", inputs_, attributes, results.size());
    ValueIds outputs;
    for (size_t i = 0; i < entries.size(); ++i) {
      const ValueId stack = stacks[state_results_.size() + i];
      outputs.push_back(is_sliced(entries[i]) ? draft_.squeeze(stack, {writing.axes[i] + 1})
                                              : last_of(draft_, stack));
    }
    return outputs;
  }

 private:
  /// A Scan takes its states first, then its sequences, and then what it captures.
  void bind_inputs() {
    enum class Kind { State, Sequence, Invariant };
    for (const Kind wanted : {Kind::State, Kind::Sequence, Kind::Invariant}) {
      for (const pugi::xml_node entry : body_.entries("input")) {
        const size_t parameter = body_.inner_layer(entry);
        const Kind kind = is_sliced(entry)
                              ? Kind::Sequence
                              : (fed_back_.contains(parameter) ? Kind::State : Kind::Invariant);
        const ValueId outer = layer_.input(body_.outer_input(entry));
        if (kind == wanted) {
          body_.scope().bind(parameter, kind == Kind::State
                                            ? add_state(parameter, outer)
                                            : (kind == Kind::Sequence ? add_sequence(entry, outer)
                                                                      : add_invariant(outer)));
        }
      }
    }
  }

  ValueId add_state(size_t parameter, ValueId outer) {
    state_results_.push_back(fed_back_.at(parameter));
    inputs_.push_back(outer);
    return body_.input_like(outer);
  }

  ValueId add_sequence(pugi::xml_node entry, ValueId outer) {
    reading_.add(entry);
    const int64_t axis = reading_.axes.back();
    inputs_.push_back(draft_.unsqueeze(outer, {axis + 1}));
    return body_.input_like(
        draft_.apply("Gather", {outer, draft_.integers({0})}, {{"axis", axis}}));
  }

  ValueId add_invariant(ValueId outer) {
    if (!draft_[outer].constant) {
      inputs_.push_back(outer);
      ++capture_count_;
    }
    return body_.capture(outer);
  }

  Layer& layer_;
  Draft& draft_;
  Body body_;
  std::map<size_t, size_t> fed_back_;
  std::vector<size_t> state_results_;
  ValueIds inputs_;
  Traversals reading_;
  size_t capture_count_ = 0;
};

/// A Loop, as ONNX's. Its body takes the turn, the condition, the states and what it captures, and
/// gives the condition, the states and what is collected.
class Repetition {
 public:
  explicit Repetition(Layer& layer)
      : layer_(layer),
        draft_(layer.draft()),
        body_(layer, "body", "port_map"),
        inner_(body_.scope().draft()),
        fed_back_(body_.back_edges()) {}

  ValueIds translate() {
    const ValueId count = draft_.reshape(layer_.indices(0), {});
    const ValueId is_endless = with_scalar(draft_, "Less", count, 0);
    inputs_ = {
        draft_.apply("Where", {is_endless, draft_.constant(Tensor::scalar(INT64_MAX)), count}),
        draft_.reshape(layer_.input(1), {})};
    bind_turn(body_.input({DType::Int64, Shape()}));
    ValueId goes_on = body_.input({DType::Bool, Shape()});
    bind_inputs(/*are_states=*/true);
    bind_inputs(/*are_states=*/false);
    body_.scope().translate_layers();
    if (const pugi::xml_node entry = special("output", "execution_condition")) {
      goes_on = inner_.reshape(body_.result(body_.inner_layer(entry)), {});
    }
    ValueIds results = {goes_on};
    for (const size_t result : state_results_) {
      results.push_back(body_.result(result));
    }
    const std::vector<pugi::xml_node> entries = body_.output_entries();
    std::vector<size_t> ranks;
    for (const pugi::xml_node entry : entries) {
      if (!state_of(entry)) {
        results.push_back(body_.result(body_.inner_layer(entry)));
      }
      ranks.push_back(inner_[results.back()].shape.value_or(Shape()).size());
    }
    const size_t capture_count = inputs_.size() - 2 - state_results_.size();
    const ValueIds all = draft_.apply(
        "Loop", inputs_, {{"body", body_.finish(results, capture_count)}}, results.size() - 1);
    ValueIds outputs;
    size_t next = state_results_.size();
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::optional<size_t> state = state_of(entries[i]);
      outputs.push_back(state ? all[*state] : collected(entries[i], all[next++], ranks[i]));
    }
    return outputs;
  }

 private:
  pugi::xml_node special(const char* side, std::string_view purpose) const {
    for (const pugi::xml_node entry : body_.entries(side)) {
      if (entry.attribute("purpose").value() == purpose) {
        return entry;
      }
    }
    return {};
  }

  Layer parameter(size_t position) {
    return {body_.scope(), body_.scope().network().layers()[position]};
  }

  void bind_turn(ValueId turn) {
    if (const pugi::xml_node entry = special("input", "current_iteration")) {
      turn_parameter_ = body_.inner_layer(entry);
      const Layer own = parameter(turn_parameter_);
      const Shape shape(declared_shape_of(own).value_or(Shape()).size(), 1);
      body_.scope().bind(turn_parameter_, inner_.cast(inner_.reshape(turn, shape),
                                                      own.element_type("element_type")));
    }
  }

  /// A state may change its shape, so only its Parameter knows what holds for every turn.
  void bind_inputs(bool are_states) {
    for (const pugi::xml_node entry : body_.entries("input")) {
      const size_t position = body_.inner_layer(entry);
      if (position == turn_parameter_ || fed_back_.contains(position) != are_states) {
        continue;
      }
      if (is_sliced(entry)) {
        fail(ErrorKind::Unsupported, "a Loop that slices an input is not supported");
      }
      const ValueId outer = layer_.input(body_.outer_input(entry));
      if (are_states || !draft_[outer].constant) {
        inputs_.push_back(outer);
      }
      if (are_states) {
        state_results_.push_back(fed_back_.at(position));
      }
      body_.scope().bind(
          position,
          are_states ? body_.input({draft_.type_of(outer), declared_shape_of(parameter(position))})
                     : body_.capture(outer));
    }
  }

  /// The state whose last value this output is, if any.
  std::optional<size_t> state_of(pugi::xml_node entry) const {
    const auto found =
        std::find(state_results_.begin(), state_results_.end(), body_.inner_layer(entry));
    return is_sliced(entry) || found == state_results_.end()
               ? std::nullopt
               : std::optional<size_t>(found - state_results_.begin());
  }

  /// The output, from a stack with an item of `rank` for each turn.
  ValueId collected(pugi::xml_node entry, ValueId stack, size_t rank) {
    if (!is_sliced(entry)) {
      return last_of(draft_, stack);
    }
    Traversals writing;
    writing.add(entry);
    const int64_t axis = writing.axes.front();
    if (writing.directions.front() != 0 || (axis > 0 && std::cmp_greater_equal(axis, rank))) {
      fail(ErrorKind::Unsupported,
           "a Loop's results are joined only in order, and with known ranks");
    }
    Shape order = nn::counting(0, rank + 1);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    return draft_.squeeze(draft_.transpose(stack, order), {axis + 1});
  }

  Layer& layer_;
  Draft& draft_;
  Body body_;
  Draft& inner_;
  std::map<size_t, size_t> fed_back_;
  size_t turn_parameter_ = kNone;
  std::vector<size_t> state_results_;
  ValueIds inputs_;
};

}  // namespace

void add_control_rules(Rules& rules) {
  rules["Loop"] = [](Layer& layer) { return Repetition(layer).translate(); };
  rules["If"] = conditional;
  rules["TensorIterator"] = [](Layer& layer) { return Iteration(layer).translate(); };
}

}  // namespace plumb::openvino
