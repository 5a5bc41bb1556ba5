#include "targets/tensorrt/calibration_cache.h"

#include <fmt/core.h>

#include <bit>

namespace plumb {

std::string tensorrt_calibration_cache(const IntegerPlan& plan) {
  std::string text = "TRT-8601-EntropyCalibration2\n";
  const PlanParams all_params = params_of(plan);
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    std::vector<ValueId> ids = plan.layout().tensors[i].copies;
    ids.insert(ids.begin(), plan.layout().tensors[i].root);
    for (const ValueId id : plan.tensors[i].format.is_float() ? std::vector<ValueId>() : ids) {
      text += fmt::format("{}: {:08x}\n", plan.graph().value(id).name,
                          std::bit_cast<uint32_t>(all_params.tensors[i].scale));
    }
  }
  return text;
}

}  // namespace plumb
