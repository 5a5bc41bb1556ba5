// If and TensorIterator, whose bodies are networks of their own.

#include "formats/openvino/layer.h"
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

  /// An If counts each side's ports from 0, and a TensorIterator gives their ids.
  size_t outer_port(pugi::xml_node entry) const {
    const pugi::xml_attribute id = entry.attribute("external_port_id");
    return layer_.type() == "If" ? id.as_uint()
                                 : port_position(layer_.def().xml, entry.name(), id.value());
  }

  /// A new input of the body, of the type and rank of an outer value.
  ValueId input_like(ValueId outer) {
    const Facts& facts = layer_.draft()[outer];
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
    layer.slot(body.outer_port(entry));
    body.scope().bind(body.inner_layer(entry), inner[body.outer_port(entry)]);
  }
  body.scope().translate_layers();
  ValueIds results(layer.def().outputs.size(), kNone);
  for (const pugi::xml_node entry : body.entries("output")) {
    if (body.outer_port(entry) < results.size()) {
      results[body.outer_port(entry)] = body.result(body.inner_layer(entry));
    }
  }
  if (std::count(results.begin(), results.end(), kNone) > 0) {
    fail(ErrorKind::Malformed, "its {} does not give each of its outputs", network);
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

/// A TensorIterator as a Scan. Its slices keep the axis that they are cut from, with size 1.
class Iteration {
 public:
  explicit Iteration(Layer& layer)
      : layer_(layer), draft_(layer.draft()), body_(layer, "body", "port_map") {
    for (const pugi::xml_node edge : layer.def().xml.child("back_edges").children("edge")) {
      fed_back_[body_.inner_layer(edge, "to-layer")] = body_.inner_layer(edge, "from-layer");
    }
  }

  ValueIds translate() {
    bind_inputs();
    body_.scope().translate_layers();
    ValueIds results;
    for (const size_t result : state_results_) {
      results.push_back(body_.result(result));
    }
    std::vector<pugi::xml_node> entries(layer_.def().outputs.size());
    for (const pugi::xml_node entry : body_.entries("output")) {
      entries[body_.outer_port(entry)] = entry;
    }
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
      outputs.push_back(
          is_sliced(entries[i])
              ? draft_.squeeze(stack, {writing.axes[i] + 1})
              : draft_.apply("Gather", {stack, draft_.constant(Tensor::scalar<int64_t>(-1))}));
    }
    return outputs;
  }

 private:
  static bool is_sliced(pugi::xml_node entry) { return !entry.attribute("axis").empty(); }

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
             "a TensorIterator is supported where it takes a whole axis, one item at a time");
      }
      axes.push_back(entry.attribute("axis").as_int());
      directions.push_back(stride < 0 ? 1 : 0);
    }
  };

  /// A Scan takes its states first, then its sequences, and then what it captures.
  void bind_inputs() {
    enum class Kind { State, Sequence, Invariant };
    for (const Kind wanted : {Kind::State, Kind::Sequence, Kind::Invariant}) {
      for (const pugi::xml_node entry : body_.entries("input")) {
        const size_t parameter = body_.inner_layer(entry);
        const Kind kind = is_sliced(entry)
                              ? Kind::Sequence
                              : (fed_back_.contains(parameter) ? Kind::State : Kind::Invariant);
        const ValueId outer = layer_.input(body_.outer_port(entry));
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
  std::map<size_t, size_t> fed_back_;  // the Result for each Parameter that has a back edge
  std::vector<size_t> state_results_;
  ValueIds inputs_;
  Traversals reading_;
  size_t capture_count_ = 0;
};

}  // namespace

void add_control_rules(Rules& rules) {
  rules["If"] = conditional;
  rules["TensorIterator"] = [](Layer& layer) { return Iteration(layer).translate(); };
}

}  // namespace plumb::openvino
