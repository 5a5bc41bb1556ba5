#include "formats/openvino/layer.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

/// A later opset may give an operation that plumb knows another meaning.
constexpr int kLatestKnownOpset = 16;

const Rules& known_rules() {
  static const Rules rules = [] {
    Rules all;
    add_array_rules(all);
    add_control_rules(all);
    add_detection_rules(all);
    add_math_rules(all);
    add_normalization_rules(all);
    add_resampling_rules(all);
    add_sequence_rules(all);
    add_window_rules(all);
    all["FakeQuantize"] = fake_quantize;
    all["Const"] = [](Layer& layer) {
      return ValueIds{layer.draft().constant(read_constant(layer))};
    };
    all["Parameter"] = [](Layer& layer) {
      if (layer.scope().depth() > 0 || layer.def().outputs.empty()) {
        fail(ErrorKind::Malformed, "nothing is passed to it, or it has no output");
      }
      const std::string& name = layer.def().outputs.front().name;
      return ValueIds{
          layer.draft().input(name, layer.element_type("element_type"), declared_shape_of(layer))};
    };
    return all;
  }();
  return rules;
}

/// Empty if there is a rule for the layer.
std::string why_unknown(const LayerDef& def) {
  if (def.type == "ReadValue") {
    return "state that is kept between runs is not supported; export the model without it, as with "
           "optimum-cli's --disable-stateful";
  }
  if (!known_rules().contains(def.type)) {
    return fmt::format("OpenVINO's operation {} is not supported", def.type);
  }
  if (def.version < 1 || def.version > kLatestKnownOpset) {
    return fmt::format("{} is supported up to opset{}, and not in '{}'", def.type,
                       kLatestKnownOpset, def.xml.attribute("version").value());
  }
  return "";
}

ValueIds apply_rule(Layer& layer) {
  ValueIds results = known_rules().find(layer.type())->second(layer);
  for (size_t i = results.size(); i < layer.def().outputs.size(); ++i) {
    if (layer.is_read(i)) {
      fail(ErrorKind::Unsupported, "output {} of {} is not supported", i, layer.type());
    }
  }
  return results;
}

size_t rank_of(const OutputDef& output) {
  const auto sizes = output.xml.children("dim");
  return static_cast<size_t>(std::distance(sizes.begin(), sizes.end()));
}

}  // namespace

Scope::Scope(Reading& reading, pugi::xml_node xml, int depth)
    : reading_(reading),
      network_(xml, reading.names),
      depth_(depth),
      slots_(network_.layers().size()) {
  reading.options.limits.require_nesting(depth, "its body");
}

void Scope::bind(size_t parameter, ValueId id) {
  const LayerDef& def = network_.layers()[parameter];
  if (def.type != "Parameter" || def.outputs.size() != 1 || !slots_[parameter].empty()) {
    fail(ErrorKind::Malformed, "its port map leads to {}, which is no free Parameter",
         describe(def));
  }
  slots_[parameter] = {{id}};
}

void Scope::translate_layers() {
  // Parameters come first, since their order is that of the model's inputs.
  for (const std::vector<size_t>& order :
       {network_.layers_of("Parameter"), network_.running_order()}) {
    for (const size_t position : order) {
      const LayerDef& def = network_.layers()[position];
      if (slots_[position].empty() && !def.outputs.empty()) {
        within(describe(def), [&] { visit(position); });
      }
    }
  }
}

ValueId Scope::value(Port port) {
  Slot& held = slots_[port.layer][port.output];
  if (held.id == kNone) {
    held.id = draft().cast(held.levels, DType::Float32);
    if (held.zeros) {
      held.id = draft().apply("Sub", {held.id, draft().constant(held.zeros)});
    }
  }
  return held.id;
}

void Scope::visit(size_t position) {
  const LayerDef& def = network_.layers()[position];
  draft().stand_for({def.name});
  std::vector<Slot>& slots = slots_[position];
  if (const std::optional<Slot> step = decompress(Layer(*this, def))) {
    slots = {*step};
  } else {
    for (const ValueId id : translated(def)) {
      slots.push_back({id});
    }
  }
  slots.resize(def.outputs.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const OutputDef& output = def.outputs[i];
    const std::vector<std::string>& cuts = reading_.options.new_inputs;
    const bool is_cut = depth_ == 0 && def.type != "Parameter" &&
                        std::count(cuts.begin(), cuts.end(), output.name) > 0;
    if (is_cut && slots[i].levels != kNone) {
      slots[i] = {value({position, i})};
    }
    if (slots[i].id == kNone) {
      continue;
    }
    // A port's sizes go stale when someone edits the input's by hand, but its rank does not.
    if (const size_t rank = rank_of(output); rank > 0 && rank <= kMaxRank) {
      draft().demand(slots[i].id, Shape(rank, kOpen));
    }
    if (is_cut) {
      cut({position, i});
    }
    draft().name(slots[i].id, output.name, /*is_users=*/true);
  }
}

/// From now on, the readers of this tensor read a new input.
void Scope::cut(Port port) {
  const OutputDef& output = network_.output(port);
  ValueId& id = slots_[port.layer][port.output].id;
  const Facts& facts = draft()[id];
  const bool is_float =
      std::string_view(output.xml.attribute("precision").value()).starts_with("FP");
  if (facts.dtype == DType::Undefined && !is_float) {
    fail(ErrorKind::Usage, "'{}' cannot become an input: its type is not known", output.name);
  }
  id = draft().input(output.name, facts.dtype == DType::Undefined ? DType::Float32 : facts.dtype,
                     facts.shape);
}

/// The layer's results, or placeholders for them.
ValueIds Scope::translated(const LayerDef& def) {
  Layer layer(*this, def);
  if (def.type == "Parameter") {
    return apply_rule(layer);
  }
  std::optional<std::string> refusal = why_unknown(def);
  try {
    if (refusal->empty()) {
      return apply_rule(layer);
    }
  } catch (const Error& error) {
    refusal = draft().refusal_for(error, layer.inputs(def.inputs.size()));
    if (!refusal) {
      throw;
    }
  }
  draft().stand_for({def.name});
  return draft().unsupported(
      {.type = def.type, .opset = 1, .output_count = def.outputs.size(), .domain = "openvino"},
      *refusal, layer.inputs(def.inputs.size()));
}

}  // namespace plumb::openvino
