#include "quantize/vendor_files.h"

#include <fmt/core.h>

#include <bit>

#include "support/text.h"

namespace plumb {
namespace {

constexpr int kTidlFreeScales = 2;
constexpr int kTidlPowerOfTwoScales = 3;

}  // namespace

std::string tensorrt_calibration_cache(const IntegerPlan& plan) {
  std::string text = "TRT-8601-EntropyCalibration2\n";
  const Grids grids = grids_of(plan);
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    std::vector<ValueId> ids = plan.layout().tensors[i].copies;
    ids.insert(ids.begin(), plan.layout().tensors[i].root);
    for (const ValueId id : plan.tensors[i].bits == kFloatBits ? std::vector<ValueId>() : ids) {
      text += fmt::format("{}: {:08x}\n", plan.graph().value(id).name,
                          std::bit_cast<uint32_t>(grids.tensors[i].scale));
    }
  }
  return text;
}

std::vector<std::string> tidl_config_lines(const IntegerPlan& plan) {
  const Scheme& scheme = plan.scheme;
  std::vector<std::string> features;
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    if (plan.tensors[i].bits > scheme.activation_bits) {
      features.push_back(plan.graph().value(plan.layout().tensors[i].root).name);
    }
  }
  std::vector<std::string> parameters;
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    if (plan.weights[i].bits > scheme.weight_bits) {
      parameters.push_back(plan.graph().value(plan.layout().layers[i].result).name);
    }
  }
  std::vector<std::string> lines = {
      fmt::format("numParamBits = {}", scheme.weight_bits),
      fmt::format("numFeatureBits = {}", scheme.activation_bits),
      fmt::format("quantizationStyle = {}",
                  scheme.power_of_two ? kTidlPowerOfTwoScales : kTidlFreeScales)};
  if (!features.empty()) {
    lines.push_back(fmt::format("outputFeature16bitNamesList = \"{}\"", join(features, ", ")));
  }
  if (!parameters.empty()) {
    lines.push_back(fmt::format("params16bitNamesList = \"{}\"", join(parameters, ", ")));
  }
  return lines;
}

}  // namespace plumb
