#include "api/quantizing.h"

#include "api/workflow.h"
#include "diagnose/runtimes/tensorrt_form.h"
#include "formats/tidl/frames.h"
#include "passes/raise_opset.h"
#include "precision/tensorrt.h"
#include "quantize/lower.h"
#include "quantize/tidl/wide_layers.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

void advise_on_tensorrt(const Graph& graph, const std::string& path, Terminal& out, Json& report) {
  const std::string typed =
      trtexec_command(path.empty() ? "model.onnx" : path, graph, {"--stronglyTyped"});
  out.line();
  // An engine that is saved later keeps its int8 constants, which early releases of 8 refuse.
  out.line(path.empty() ? "TensorRT 10 and later:"
                        : "TensorRT 10 and later; for 8, use --int8 in place of --stronglyTyped:");
  out.line(typed, 2);
  if (const std::string advice = advice_on_shapes(graph); !advice.empty()) {
    out.paragraph(advice);
  }
  report["trtexec"] = Json::object({{"strongly_typed", typed}});
}

void advise_on_tidl(const IntegerPlan& plan, Terminal& out, Json& report) {
  const std::vector<std::string> lines = tidl::config_lines(plan);
  out.line();
  out.line("For TIDL's import config:");
  for (const std::string& line : lines) {
    out.line(line, 2);
  }
  report["tidl"] = lines;
}

}  // namespace

std::optional<ConfiguredJob> configured_job(const std::string& model_path) {
  const std::optional<tidl::Config> config = tidl::Config::read(model_path);
  if (!config || !config->is_import()) {
    return std::nullopt;
  }
  ConfiguredJob job{.settings = tidl::settings_of(*config),
                    .has_frames = tidl::names_frames(*config)};
  for (const int bits : {16, 12, 8}) {
    job.precision_bits = job.settings.weight_bits <= bits ? bits : job.precision_bits;
  }
  return job;
}

Scheme scheme_for(SchemeRequest request, const std::optional<ConfiguredJob>& job) {
  if (job && (request.profile == Profile::Plumb || request.profile == Profile::Tidl)) {
    request.profile = Profile::Tidl;
    request.config = job->settings;
  } else if (job && !request.bits) {
    request.bits = job->precision_bits;
  }
  return resolve(request);
}

void adopt(Model& model, const IntegerPlan& plan) {
  model.graph = lower(plan);
  convert_opset(model, required_opset(model.graph));
}

void adopt_for_export(Model& model, const IntegerPlan& plan, std::optional<int> opset) {
  const int original = model.graph.opset();
  adopt(model, plan);
  const int needed = model.graph.opset();
  if (opset && *opset < needed) {
    fail(ErrorKind::Usage, "in {}, the model needs opset {} or later; found {}", plan.scheme.name(),
         needed, *opset);
  }
  convert_opset(model, opset.value_or(needed));
  if (plan.scheme.profile == Profile::TensorRt) {
    model.graph = in_tensorrt_form(model.graph);
  }
  if (!opset && needed != original) {
    model.notes.push_back(
        fmt::format("the opset was raised from {} to {}, the first in which ONNX can express it",
                    original, needed));
  }
}

void advise_on_loading(Model& model, const IntegerPlan& plan, const std::string& path,
                       Terminal& out, Json& report) {
  const Profile profile = plan.scheme.profile;
  if (profile == Profile::TensorRt) {
    advise_on_tensorrt(model.graph, path, out, report);
  } else if (profile == Profile::Tidl) {
    advise_on_tidl(plan, out, report);
  } else if (profile != Profile::Plumb && plan.scheme.weight_bits == 8) {
    model.notes.emplace_back(
        "on x86 processors without VNNI, that runtime's 8-bit sums can saturate; --weight-bits 7 "
        "rules it out");
  }
}

}  // namespace plumb
