#pragma once

// The steps at an integer precision that the command line and the public interface share.

#include <optional>
#include <string>

#include "graph/model.h"
#include "quantize/quantizer.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// What a TIDL import config, given as the model, says about the job.
struct ConfiguredJob {
  tidl::Settings settings;
  std::optional<int> precision_bits;  ///< 8, 12 or 16, whichever holds its weights. None for float.
  bool has_frames = false;            ///< The config itself then serves as data.
};

/// Nothing for any other model.
std::optional<ConfiguredJob> configured_job(const std::string& model_path);

/// A config is rehearsed as TIDL would take it, unless the request is for another runtime.
Scheme scheme_for(SchemeRequest request, const std::optional<ConfiguredJob>& job);

/// Gives the model the plan's graph, at the opset that it needs.
void adopt(Model& model, const IntegerPlan& plan);

/// The same for an ONNX file: at `opset`, or else with a note if the model's own had to be raised.
void adopt_for_export(Model& model, const IntegerPlan& plan, std::optional<int> opset);

/// Prints and reports how to load the plan, written to `path`, in its profile's runtime.
void advise_on_loading(Model& model, const IntegerPlan& plan, const std::string& path,
                       Terminal& out, Json& report);

}  // namespace plumb
