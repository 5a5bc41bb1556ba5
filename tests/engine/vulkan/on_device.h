#pragma once

#include <string>
#include <vector>

#include "engine/random_case.h"
#include "engine/tested_device.h"
#include "engine/vulkan/adapter.h"
#include "kernels/thread_pool.h"

namespace plumb::testing {

/// The tested device's, for a test to change.
inline vulkan::Adapter tested_adapter() {
  return vulkan::choose_adapter(vulkan::find_adapters(), tested_backend()->device().id);
}

inline Tensors run_on_device(const Graph& graph, const Tensors& inputs,
                             const EngineOptions& options = {.backend = tested_backend()}) {
  ThreadPool pool(1);
  const Engine engine(graph, options);
  return Context(engine, pool).run(inputs);
}

/// The kernel of each step, in order, with "cpu " before those that no shader ran.
inline std::vector<std::string> placement_of(const Graph& graph, const Tensors& inputs,
                                             const EngineOptions& options = {
                                                 .backend = tested_backend()}) {
  ThreadPool pool(1);
  const Engine engine(graph, options);
  std::vector<std::string> kernels;
  for (const StepProfile& step : Context(engine, pool).profile(inputs)) {
    kernels.push_back((step.is_on_device || step.submissions > 0 ? "" : "cpu ") + step.kernel);
  }
  return kernels;
}

}  // namespace plumb::testing
