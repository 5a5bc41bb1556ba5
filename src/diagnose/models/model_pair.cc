#include "diagnose/models/model_pair.h"

#include <set>

#include "candidates/counterparts.h"
#include "candidates/module.h"
#include "diagnose/integers/written_out.h"
#include "ops/quantized/real_bindings.h"
#include "precision/quantized.h"

namespace plumb {
namespace {

/// The ratio from which a span of floats is sound. Float32 leaves a span over 100 dB, and constants
/// in float16 about 70, so the marks lie well under those. Beside a quantized model the mark is
/// lower still, since a quantizer moves the biases of the floats between its layers to make up for
/// their rounding.
double sound_db_of(const Graph& model, const Graph& reference) {
  if (is_quantized(model) || is_quantized(reference)) {
    return 25;
  }
  const auto is_rounded = [](const Graph& graph) {
    return is_narrow_float(coarsest_type(graph)) || has_half_weights(graph);
  };
  const bool has_bfloat =
      coarsest_type(model) == DType::BFloat16 || coarsest_type(reference) == DType::BFloat16;
  return has_bfloat ? 35 : (is_rounded(model) || is_rounded(reference) ? 50 : 80);
}

}  // namespace

bool has_half_weights(const Graph& graph) {
  constexpr int64_t kFewestToTell = 256;
  int64_t half = 0;
  int64_t other = 0;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (const Tensor& weights = owner.weights(node); weights.dtype() == DType::Float32) {
      const std::span<const float> values = weights.values<float>();
      const auto fits = [](float x) { return round_to(DType::Float16, x) == x; };
      (std::all_of(values.begin(), values.end(), fits) ? half : other) += weights.size();
    }
  });
  return half >= kFewestToTell && half > other;
}

ModelPair::ModelPair(const Graph& model, const Graph& reference, Workspace& workspace,
                     size_t sample)
    : workspace_(workspace),
      is_narrow_(is_narrow_float(coarsest_type(model))),
      sound_db_(sound_db_of(model, reference)),
      model_(widen(with_real_outputs(with_pairs_written_out(model)), workspace.constants())),
      reference_(
          widen(with_real_outputs(with_pairs_written_out(reference)), workspace.constants())),
      alignment_(align_models(model_, reference_, workspace.load(sample), workspace, sound_db_)) {
  const auto add = [&](ValueId id) {
    if (const Counterpart& found = alignment_.counterparts[id]) {
      partners_.emplace(found.position, id);
      if (model_.producer(id) != kNone) {
        spans_.push_back(alignment_.span_before(model_, id));
      }
    }
  };
  std::for_each(model_.inputs().begin(), model_.inputs().end(), add);
  for (const Node& node : model_.nodes()) {
    std::for_each(node.outputs.begin(), node.outputs.end(), add);
  }
}

const Node& ModelPair::main_node(const ModelSpan& span) const {
  const auto merit = [&](NodeId id) {
    const Op& op = *model_.node(id).op;
    const Traits traits = op.traits();
    if (traits.quantizes || traits.dequantizes ||
        op.is_any({"Cast", "DynamicQuantizeLinear", "Identity"})) {
      return std::pair(traits.quantizes ? 1 : 0, id);
    }
    if (traits.layer || reads_quantized(op)) {
      return std::pair(5, id);
    }
    return std::pair(traits.moves_data() ? 2 : (traits.role == Role::Pointwise ? 3 : 4), id);
  };
  return model_.node(*std::max_element(span.nodes.begin(), span.nodes.end(),
                                       [&](NodeId a, NodeId b) { return merit(a) < merit(b); }));
}

std::string ModelPair::name_of(const ModelSpan& span) const {
  constexpr size_t kMostNodesToBlameOne = 16;
  return span.layer_count > 1 || span.nodes.size() > kMostNodesToBlameOne
             ? model_.node(span.nodes.front()).name + " to " + model_.node(span.nodes.back()).name
             : main_node(span).name;
}

std::span<const ReferenceTensor> ModelPair::module_steps(const ModelSpan& span) const {
  const size_t last = counterpart(span).position;
  size_t first = last;
  while (first > 0 && expected(span).id == kNone && !partners_.contains(first - 1) &&
         alignment_.reference[first - 1].id == kNone) {
    --first;
  }
  return std::span(alignment_.reference.tensors()).subspan(first, last - first + 1);
}

ValueId ModelPair::partner_for(const ModelSpan& span, ValueId reference_id) const {
  ValueId latest = kNone;
  const auto [first, end] = partners_.equal_range(alignment_.reference.position_of(reference_id));
  for (auto entry = first; entry != end; ++entry) {
    const NodeId producer = model_.producer(entry->second);
    if (std::count(span.inputs.begin(), span.inputs.end(), entry->second) > 0) {
      return entry->second;
    }
    latest = producer == kNone || producer < model_.producer(span.end) ? entry->second : latest;
  }
  return latest;
}

std::vector<NodeId> ModelPair::reference_nodes(const ModelSpan& span) const {
  const ValueId end = expected(span).id;
  std::set<NodeId> nodes;
  for (ValueIds pending = end != kNone ? ValueIds{end} : find_module_call(reference_)->inputs;
       !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    const NodeId producer = id == kNone ? kNone : reference_.producer(id);
    if (producer != kNone && partner_for(span, id) == kNone && nodes.insert(producer).second) {
      const ValueIds& inputs = reference_.node(producer).inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
  }
  return {nodes.begin(), nodes.end()};
}

Recording ModelPair::expected_values(const Sample& sample, const Replayer& reference) const {
  const Node* call = find_module_call(reference_);
  std::vector<std::string> names =
      call != nullptr ? value_names(reference_, call->inputs) : std::vector<std::string>();
  for (const ModelSpan& span : spans_) {
    names.push_back(expected(span).name);
  }
  Recording own = reference.run(workspace_.feed(reference_, sample), names).value_or(Recording());
  if (call != nullptr) {
    for (ModuleTensor& each : record_module(*call, pick_recorded(reference_, call->inputs, own))) {
      own.try_emplace(each.name, std::move(each.values));
    }
  }
  Recording in_model_form;
  for (const ModelSpan& span : spans_) {
    if (const auto found = own.find(expected(span).name); found != own.end()) {
      in_model_form[model_.value(span.end).name] = counterpart(span).in_model_form(found->second);
    }
  }
  return in_model_form;
}

std::vector<LayerRow> ModelPair::measure_layers(const Graph& typed,
                                                std::shared_ptr<const Backend> backend) const {
  const Replayer model(with_real_outputs(with_pairs_written_out(typed)), workspace_,
                       std::move(backend));
  const Replayer reference(reference_, workspace_);
  std::map<std::string, DType> types;
  for (const Value& value : model.graph().values()) {
    types[value.name] = value.dtype;
  }
  std::vector<LayerResult> layers;
  std::vector<const ModelSpan*> measured;
  std::vector<std::string> names;
  for (const ModelSpan& span : spans_) {
    const Value& end = model_.value(span.end);
    // What a Q/DQ pair loses is in the ranking, and shows in the next row.
    if (is_float(end.dtype) && types.contains(end.name) &&
        !main_node(span).op->traits().quantizes) {
      const auto node = static_cast<NodeId>(&main_node(span) - model_.nodes().data());
      layers.push_back(
          {node, span.end, span.rounds ? narrowest_format(typed).type : types[end.name]});
      measured.push_back(&span);
      names.push_back(end.name);
    }
  }
  RecordedLayerMeter meter(model_, layers);
  for (const size_t id : workspace_.all_samples()) {
    workspace_.report("Comparing the layers", id, workspace_.samples().size());
    const Sample sample = workspace_.load(id);
    const Tensors inputs = workspace_.feed(model.graph(), sample);
    Recording wanted = expected_values(sample, reference);
    LocalErrors local;
    for (const LocalError& error : model.replay(inputs, wanted, /*allows_width=*/false)) {
      // The replay is the one to be judged here, and not the recording.
      local[model.graph().value(error.tensor).name] =
          compare_locally(model.graph(), error.tensor, error.recorded, error.expected).sums;
    }
    meter.add([&](ValueId end) { return wanted[model_.value(end).name]; },
              model.run(inputs, names).value_or(Recording()), local);
  }
  std::vector<LayerRow> rows = meter.rows();
  std::map<std::string, std::string> counterparts;
  for (const ModelSpan* span : measured) {
    counterparts[main_node(*span).name] = expected(*span).node;
  }
  for (LayerRow& row : rows) {
    row.counterpart = counterparts[row.node];
  }
  return rows;
}

}  // namespace plumb
