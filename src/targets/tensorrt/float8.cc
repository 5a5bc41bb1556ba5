#include "targets/tensorrt/float8.h"

#include <fmt/core.h>

#include "quantize/plan.h"
#include "support/text.h"

namespace plumb {
namespace {

bool has_float8_kernel(const Graph& graph, const WeightedLayer& layer) {
  constexpr int64_t kChannelMultiple = 16;
  const Op& op = *graph.node(layer.node).op;
  const Shape& shape = weights_of(graph, layer).shape();
  return !op.is_any({"Conv", "ConvTranspose"}) ||
         (op.attribute<int64_t>("group", 1) == 1 && shape[0] % kChannelMultiple == 0 &&
          shape[1] % kChannelMultiple == 0);
}

}  // namespace

void TensorRtFloat8::configure(IntegerPlan& plan) const {
  std::vector<bool> is_needed(plan.tensors.size());
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    if (!has_float8_kernel(plan.graph(), plan.layout().layers[i])) {
      plan.set_weights(i, DType::Float32);
    } else if (plan.input_of(i) != kNone) {
      is_needed[plan.input_of(i)] = true;
    }
  }
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    plan.tensors[i].format = is_needed[i] ? plan.tensors[i].format : DType::Float32;
  }
}

std::vector<std::string> TensorRtFloat8::notes(const IntegerPlan& plan) const {
  std::vector<std::string> names;
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    const WeightedLayer& layer = plan.layout().layers[i];
    if (plan.weights[i].format.is_float() && !has_float8_kernel(plan.graph(), layer)) {
      names.push_back(plan.graph().node(layer.node).name);
    }
  }
  if (names.empty()) {
    return {};
  }
  return {
      fmt::format("TensorRT has no FP8 kernel for a convolution with groups, or whose channels "
                  "are not multiples of 16, so these stay in float32: {}",
                  listed(names, 3))};
}

}  // namespace plumb
