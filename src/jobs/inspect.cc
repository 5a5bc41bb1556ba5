#include "jobs/inspect.h"

#include <algorithm>
#include <set>

#include "data/input_spec.h"
#include "data/paths.h"
#include "graph/rewrite.h"
#include "jobs/loading.h"
#include "jobs/writing.h"
#include "ops/shape_walk.h"
#include "shapes/explain.h"
#include "support/files.h"
#include "support/text.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

constexpr size_t kMostSamplesInspected = 100;

/// The first of the first `most` samples whose shapes do not fit the graph, or else the first one.
Sample misfitting_sample(const Graph& graph, const Samples& samples, size_t most) {
  std::set<std::vector<Shape>> walked;
  for (size_t i = 0; i < std::min(samples.size(), most); ++i) {
    Sample sample = samples.load(i);
    std::vector<Shape> shapes;
    for (const Tensor& input : sample.inputs) {
      shapes.push_back(input.shape());
    }
    if (walked.insert(shapes).second && ShapeWalk(graph, operands_of(sample.inputs)).failure()) {
      return sample;
    }
  }
  return samples.load(0);
}

Inspection inspect_with_data(const Graph& graph, const Samples& samples) {
  const Sample sample = misfitting_sample(graph, samples, kMostSamplesInspected);
  Inspection inspection = plumb::inspect(graph, operands_of(sample.inputs));
  for (Finding& finding : inspection.findings) {
    finding.sample = sample.origin;
  }
  if (samples.size() > 1) {
    inspection.notes.push_back(fmt::format("The shapes are those of {}.", sample.origin));
  }
  if (samples.size() > kMostSamplesInspected && inspection.findings.empty()) {
    inspection.notes.push_back(
        fmt::format("Only the first {} of {} were tried.", kMostSamplesInspected,
                    counted(static_cast<int64_t>(samples.size()), "sample")));
  }
  return inspection;
}

Inspection inspect_with_shapes(const Graph& graph, const std::vector<std::string>& shapes) {
  Rewrite narrowed(graph);
  std::vector<Operand> operands;
  bool is_complete = true;
  for (const InputSpec& spec : input_specs(graph, shapes)) {
    narrowed.set_declared(graph.inputs()[operands.size()], spec.shape);
    Operand& operand = operands.emplace_back(Operand{.dtype = spec.dtype});
    is_complete = is_complete && spec.shape;
    for (const Dim& dim : spec.shape.value_or(DeclaredShape())) {
      is_complete = is_complete && dim.is_fixed();
      operand.shape.push_back(dim.size);
    }
  }
  return is_complete ? plumb::inspect(graph, std::move(operands))
                     : plumb::inspect(std::move(narrowed).finish());
}

Inspection inspect_as_asked(Job& job) {
  const Request& request = job.request();
  const Graph& graph = job.model().graph;
  if (request.data.is_given()) {
    return inspect_with_data(graph, job.open(graph, request.data, /*rounds=*/false));
  }
  return request.shapes.empty() ? plumb::inspect(graph)
                                : inspect_with_shapes(graph, request.shapes);
}

void require_room_for_listing(const std::string& path) {
  require_room_for(path);
  // In `--csv model.onnx`, a user who took the option for a flag would otherwise lose the model.
  if (is_file(path) && extension_of(path) != ".csv") {
    fail(ErrorKind::Usage, "<<csv>> would overwrite {}; name a file that ends in .csv", path);
  }
}

void write_listing(Job& job, InspectionSummary& summary) {
  const Target& target = target_with(&TargetTraits::lists_layers);
  const Project* project = job.project();
  PrecisionRequest precision;
  if (const std::optional<int> bits = job.request().quantizer.weight_bits) {
    precision.format = NumberFormat::integer(*bits);
  }
  const Scheme scheme = project != nullptr && project->format()
                            ? project->scheme_for(precision, {}, project->images())
                            : target.scheme_for(precision, {});
  std::vector<Operand> inputs;
  for (const TensorSummary& input : summary.inspection.inputs) {
    inputs.push_back(input.shape ? Operand{input.dtype, *input.shape} : Operand());
  }
  const LayerListing listing = target.list_layers(job.model().graph, inputs, scheme);
  write_file(summary.listing_path, listing.csv);
  summary.listing = listing.summary;
}

void inspect_model(Job& job) {
  const std::string& listing = job.request().output.listing;
  if (!listing.empty()) {
    require_room_for_listing(listing);
  }
  read_model(job, /*only_to_describe=*/true);
  const Model& model = job.model();
  InspectionSummary summary{inspect_as_asked(job), model.info, model.graph.opset(), listing};
  job.note(summary.inspection.notes);
  const std::vector<Value>& values = model.graph.values();
  if (std::any_of(values.begin(), values.end(),
                  [](const Value& value) { return value.name.ends_with(":nchw"); })) {
    job.note(
        "Layers hold TensorFlow's tensor NAME with its channels first, as NAME:nchw, and their "
        "shapes are shown so. <<output NAME>> gives it in TensorFlow's layout.");
  }
  if (!listing.empty()) {
    write_listing(job, summary);
  }
  job.report().inspection = std::move(summary);
}

/// Listing loads every driver, any of which may be slow or broken, so it is done only on request.
void inspect_model_and_devices(Job& job) {
  const Request& request = job.request();
  if (!request.lists_devices || !request.model.path.empty()) {
    inspect_model(job);
  }
  if (request.lists_devices) {
    job.report().devices = list_devices();
    job.note(
        job.report().devices.size() > 1
            ? "<<device vulkan>> takes the best of these, and <<device vulkan:N>> the one named"
            : "there is no Vulkan device; a GPU needs its driver and the Vulkan loader");
  }
}

}  // namespace

Report inspect(const Request& request) {
  return run_job("inspect", request, inspect_model_and_devices);
}

std::vector<Finding> explain_shape_error(const std::string& command, const Request& request) {
  try {
    Request again = request;
    again.guard = std::make_shared<FileGuard>();
    again.device.clear();
    Job job(command, again);
    // Do not simplify, so that the findings name the user's own nodes.
    read_model(job, /*only_to_describe=*/true);
    const Graph& graph = job.model().graph;
    const Samples& samples = job.open(graph, job.judged_data(), /*rounds=*/true);
    const Sample sample = misfitting_sample(graph, samples, samples.size());
    std::vector<Finding> findings =
        shapes::explain_failure(ShapeWalk(graph, operands_of(sample.inputs))).findings;
    for (Finding& finding : findings) {
      finding.sample = sample.origin;
    }
    return findings;
  } catch (const Error&) {
    return {};  // The files cannot be read, which the job's own error reports.
  }
}

}  // namespace plumb::jobs
