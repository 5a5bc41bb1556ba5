#include "quantize/quantizer.h"

#include "graph/decoder_bindings.h"
#include "graph/match.h"
#include "graph/rewrite.h"
#include "passes/raise_opset.h"
#include "passes/tie_embeddings.h"
#include "precision/quantized.h"
#include "quantize/tuning/bias_correction.h"
#include "quantize/tuning/bit_allocation.h"
#include "quantize/tuning/weights_only.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// The first opset with a scale for each channel.
constexpr int kQuantizedOpset = 13;

constexpr size_t kEnoughCalibrationSamples = 16;

/// With fewer samples, tuning overfits: it gains on them, and harms other data.
constexpr size_t kFewestTuningSamples = 4;

int least_opset_for(const Scheme& scheme) {
  constexpr int kFloat8Opset = 19;
  constexpr int kOutputTypeAnd4BitOpset = 21;
  if (scheme.is_float8 ||
      std::any_of(scheme.layers.begin(), scheme.layers.end(),
                  [](const LayerRule& rule) { return rule.format.is_float8(); })) {
    return scheme.needs_float8_zero_points ? kFloat8Opset : kOutputTypeAnd4BitOpset;
  }
  return scheme.weight_bits == 4 && scheme.allows_4_bit_type ? kOutputTypeAnd4BitOpset
                                                             : kQuantizedOpset;
}

/// A model that was converted to float32 keeps the types of its outputs, through a Cast each.
DType coarsest_type_inside(const Graph& model) {
  ValueIds results = model.outputs();
  for (ValueId& id : results) {
    const NodeMatch cast = NodeMatch::producer(model, id).is("Cast");
    id = cast ? cast.input(0) : id;
  }
  return coarsest_type(extract(model, model.inputs(), results));
}

Graph prepared(const Graph& model, int opset) {
  if (is_quantized(model)) {
    fail(ErrorKind::Usage,
         "the model is already quantized; leave out the integer precision to take it as it is, or "
         "start from its float original");
  }
  if (coarsest_type(model) != DType::Float32 && coarsest_type_inside(model) != DType::Float32) {
    fail(ErrorKind::Usage,
         "the model computes in {}; quantize its float32 original, or first write one with <<plumb "
         "convert>> with <<precision fp32>>",
         name_of(coarsest_type(model)));
  }
  require_supported(model);
  return model.opset() < opset ? raise_opset(model, opset) : model;
}

void note_calibration(const CalibratedGraph& source, const Samples& samples,
                      std::vector<std::string>& notes) {
  if (std::optional<std::string> odd =
          describe_odd_sample(source.graph, source.layout, source.statistics, samples.size())) {
    notes.push_back(std::move(*odd));
  }
  if (!samples.is_random() && samples.size() < kEnoughCalibrationSamples) {
    notes.push_back(
        fmt::format("{} calibrated on only {}, and other data may {}; 100 or so are usual",
                    source.layout.tensors.empty() ? "it was" : "ranges were",
                    counted(static_cast<int64_t>(samples.size()), "sample"),
                    source.layout.tensors.empty() ? "fare worse" : "be clipped"));
  }
  for (size_t i = 0; i < source.statistics.size(); ++i) {
    if (source.statistics[i].range.infinities() > 0) {
      notes.push_back(
          fmt::format("'{}' holds an infinity on the calibration data, so it stays in float32, as "
                      "does any other that does",
                      source.graph.value(source.layout.tensors[i].root).name));
      break;
    }
  }
  const auto has_body = [](const Node& node) { return !bodies_of(node).empty(); };
  if (std::any_of(source.graph.nodes().begin(), source.graph.nodes().end(), has_body)) {
    notes.emplace_back("the bodies of If, Loop and Scan stay in float32");
  }
}

bool is_tuned(const Scheme& scheme) {
  return scheme.tuning && !scheme.is_prescribed;
}

Tuned without_tuning(const Graph& graph, Layout layout, const Scheme& scheme,
                     Workspace& workspace) {
  IntegerPlan plan =
      make_integer_plan(calibrate(graph, std::move(layout), workspace, nullptr), scheme);
  require_size_within_reach(plan);
  if (scheme.corrects_biases) {
    correct_biases(plan, workspace);
  }
  return {.plan = plan, .untuned = plan.source};
}

}  // namespace

Graph prepare_to_quantize(const Graph& model, const Scheme& scheme) {
  Graph graph = prepared(model, least_opset_for(scheme));
  return scheme.device->prepare(scheme.is_weights_only ? tie_embeddings(std::move(graph))
                                                       : std::move(graph));
}

Quantized quantize(const Graph& model, const Scheme& scheme, Workspace& workspace) {
  return quantize_prepared(prepare_to_quantize(model, scheme), scheme, workspace);
}

Quantized quantize_prepared(const Graph& graph, const Scheme& scheme, Workspace& workspace) {
  Layout layout = find_layout(graph, scheme);
  if (layout.tensors.empty() && layout.layers.empty()) {
    const std::optional<DecoderBindings> decoder = find_decoder(graph);
    fail(ErrorKind::Unsupported,
         "there is nothing to quantize: the main graph has no convolution or matrix product with "
         "constant float32 weights{}",
         decoder && decoder->cache_flag != kNone
             ? ". A merged decoder has them in the branches of an If, where plumb does not "
               "quantize; export it as one graph, as Optimum does for models without an encoder"
             : "");
  }
  const bool has_enough = workspace.samples().size() >= kFewestTuningSamples;
  Tuned tuned = is_tuned(scheme) && has_enough
                    ? (scheme.is_weights_only ? tune_weights_only : calibrate_and_tune)(
                          graph, std::move(layout), scheme, workspace)
                    : without_tuning(graph, std::move(layout), scheme, workspace);
  std::vector<std::string> notes = scheme.device->notes(tuned.plan);
  if (is_tuned(scheme) && !has_enough) {
    notes.push_back(
        fmt::format("nothing was tuned, since that takes at least {} calibration samples",
                    kFewestTuningSamples));
  }
  note_calibration(*tuned.untuned, workspace.samples(), notes);
  return {std::move(tuned.plan), std::move(tuned.steps), std::move(notes), std::move(tuned.edits)};
}

}  // namespace plumb
