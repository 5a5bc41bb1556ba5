#include "diagnose/integers/planned.h"

#include <algorithm>

#include "quantize/lower.h"

namespace plumb {

PlannedQuantizers::PlannedQuantizers(IntegerPlan plan) : plan_(std::move(plan)) {
  plan_.forget_bias_errors();
  const Graph& graph = plan_.graph();
  for (size_t i = 0; i < plan_.weights.size(); ++i) {
    const Node& node = graph.node(plan_.layout().layers[i].node);
    if (plan_.weights[i].format.is_quantized()) {
      quantizers_.push_back({true, node.name, node.op->type(),
                             graph.value(node.inputs[plan_.layout().layers[i].weight_input()]).name,
                             plan_.weights[i].format.bits});
      indices_.push_back(i);
    }
  }
  for (size_t i = 0; i < plan_.tensors.size(); ++i) {
    if (plan_.tensors[i].format.is_quantized()) {
      quantizers_.push_back(
          quantizer_of(graph, plan_.layout().tensors[i].original(), plan_.tensors[i].format.bits));
      indices_.push_back(i);
    }
  }
}

IntegerPlan PlannedQuantizers::plan_with_only(const Sites& active) const {
  IntegerPlan plan = plan_;
  for (size_t i = 0; i < quantizers_.size(); ++i) {
    bool& is_skipped = quantizers_[i].is_weights ? plan.weights[indices_[i]].is_skipped
                                                 : plan.tensors[indices_[i]].is_skipped;
    is_skipped = !active.contains(i);
  }
  return plan;
}

Graph PlannedQuantizers::with_only(const Sites& active) const {
  return lower(plan_with_only(active));
}

Graph PlannedQuantizers::with_edited(size_t position, const QuantizerEdit& edit) const {
  IntegerPlan plan = plan_with_only({position});
  if (quantizers_[position].is_weights) {
    WeightChoice& choice = plan.weights[indices_[position]];
    if (edit.scales && edit.scales != choice.format.scales) {
      choice.format.scales = *edit.scales;
      choice.compensated = nullptr;
    }
    return lower(plan);
  }
  TensorChoice& choice = plan.tensors[indices_[position]];
  choice.extent = edit.extent.value_or(choice.extent);
  if (edit.bits) {
    choice.format =
        edit.bits > NumberFormat::kMostBits ? DType::Float32 : NumberFormat::integer(*edit.bits);
  }
  return lower(plan);
}

Suspect PlannedQuantizers::describe(size_t position, const RangeStatistics& ranges,
                                    Workspace& /*workspace*/) const {
  const size_t index = indices_[position];
  const PlanParams params = params_of(plan_);
  Suspect suspect;
  if (quantizers_[position].is_weights) {
    const std::vector<QuantParams>& scales = params.weights[index];
    const Node& node = graph().node(plan_.layout().layers[index].node);
    suspect.params =
        *std::max_element(scales.begin(), scales.end(),
                          [](const auto& a, const auto& b) { return a.scale < b.scale; });
    suspect.is_depthwise = is_depthwise(graph(), node);
    if (scales.size() == 1 && !node.op->is("ConvTranspose")) {
      suspect.channel_peaks = plan_.source->weights[index]->peaks();
    }
  } else {
    const ValueId root = plan_.layout().tensors[index].root;
    suspect.params = params.tensors[index];
    suspect.statistics = plan_.source->statistics[index];
    suspect.seen = ranges[graph().value(root)].range;
    suspect.parts = parts_of(graph(), root, ranges);
  }
  return suspect;
}

}  // namespace plumb
