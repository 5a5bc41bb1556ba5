#pragma once

#include <string>
#include <vector>

#include "candidates/workspace.h"
#include "jobs/job.h"

namespace plumb::jobs {

struct WidenedModel {
  const Graph& graph;
  const std::vector<std::string>& wide_layers;
  const Graph& float_model;  ///< The job's own or, if that arrived quantized, its reference.
};

/// Gives the summary the names that the wide layers have in the float model's file, and the code
/// that keeps each vendor's quantizer off them. Those take only ONNX, so other formats get none.
void add_exclusions(Job& job, const WidenedModel& model, Workspace& workspace,
                    RepairSummary& summary);

}  // namespace plumb::jobs
