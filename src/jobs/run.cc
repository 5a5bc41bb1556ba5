#include <algorithm>
#include <cmath>

#include "candidates/counterparts.h"
#include "candidates/dumps/recorder.h"
#include "candidates/dumps/write_dump.h"
#include "data/npz.h"
#include "data/paths.h"
#include "generation/generator.h"
#include "jobs/calibrator.h"
#include "jobs/loading.h"
#include "jobs/placement.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

bool is_all_finite(const Tensor& tensor) {
  bool finite = true;
  if (is_float(tensor.dtype())) {
    const Tensor wide = tensor.converted(carrier_of(tensor.dtype()));
    dispatch_float(wide.dtype(), [&]<typename T>(T /*type*/) {
      const std::span<const T> values = wide.values<T>();
      finite = std::all_of(values.begin(), values.end(), [](T x) { return std::isfinite(x); });
    });
  }
  return finite;
}

void record(OutputTally& tally, const Tensor& output, const Sample& sample) {
  if (tally.dtype == DType::Undefined) {
    tally.dtype = output.dtype();
    tally.first_shape = output.shape();
  }
  tally.shape_varies = tally.shape_varies || output.shape() != tally.first_shape;
  if (!is_all_finite(output) && tally.non_finite_samples++ == 0) {
    tally.first_non_finite = sample.origin;
  }
}

/// Names each sample's file before anything is written, so that none replaces an input.
RunSummary plan_results(const Request& request, const Graph& graph, const OpenedSamples& samples) {
  RunSummary summary{.folder = request.output.path, .trace_folder = request.output.trace_folder};
  for (size_t i = 0; i < samples.size(); ++i) {
    request.guard->will_write(
        summary.files.emplace_back(join_path(summary.folder, samples.name(i) + ".npz")), "<<o>>");
  }
  for (std::string& name : request.generate ? std::vector<std::string>{"tokens"}
                                            : value_names(graph, graph.outputs())) {
    summary.outputs.push_back({.name = std::move(name)});
  }
  return summary;
}

void write_trace(const DumpFormat* format, const Sample& sample, const NamedTensors& tensors,
                 FileGuard& guard, RunSummary& summary) {
  const std::vector<std::string> stale =
      format != nullptr ? format->write(summary.trace_folder, sample.name, tensors, guard)
                        : write_npy_dump(summary.trace_folder, sample.name, tensors, guard);
  summary.stale_traces.insert(summary.stale_traces.end(), stale.begin(), stale.end());
  summary.traced_tensors = tensors.size();
}

void run_model(Job& job) {
  const Request& request = job.request();
  if (request.output.trace_format && request.output.trace_folder.empty()) {
    fail(ErrorKind::Usage, "<<trace-format>> has no effect without <<trace DIR>>");
  }
  const DumpFormat* format = trace_format_named(request.output.trace_format.value_or("npy"));
  open_model(job);
  if (!request.data.is_given() && !job.model().graph.inputs().empty()) {
    fail(ErrorKind::Usage,
         "there is nothing to run the model on; name the data with <<input PATH>>");
  }
  const Engine engine = engine_to_run(job);
  const OpenedSamples& samples = job.open(engine.graph(), request.data, /*rounds=*/false);
  RunSummary summary = plan_results(request, engine.graph(), samples);
  const auto recorder =
      summary.trace_folder.empty() ? nullptr : std::make_unique<TraceRecorder>(engine.graph());
  Context context(engine, job.pool());
  const auto generator =
      request.generate ? std::make_unique<Generator>(engine, job.pool()) : nullptr;
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto steps = static_cast<size_t>(request.generate.value_or(1));
    const auto tell = [&](int64_t done) {
      if (request.listener.progress) {
        request.listener.progress("running", i * steps + done, samples.size() * steps);
      }
    };
    tell(0);
    const Sample sample = samples.load(i);
    const Tensors outputs = within(sample.origin, [&] {
      return generator ? Tensors{generate_greedily(*generator, sample.inputs,
                                                   {*request.generate, {}, tell})}
                       : context.run(sample.inputs, recorder.get());
    });
    if (recorder) {
      write_trace(format, sample, recorder->tensors(), *request.guard, summary);
    }
    NamedTensors results;
    for (size_t k = 0; k < outputs.size(); ++k) {
      record(summary.outputs[k], outputs[k], sample);
      results.push_back({summary.outputs[k].name, outputs[k]});
    }
    make_folder(summary.folder);
    write_npz(summary.files[i], results);
  }
  report_placement(job, [&] {
    return generator ? generator->profile() : context.profile(samples.load(0).inputs);
  });
  if (generator && !generator->keeps_cache()) {
    job.note(std::string(kCopiedCacheNote));
  }
  job.report().run = std::move(summary);
}

}  // namespace

Report run(const Request& request) {
  return run_job("run", request, run_model);
}

}  // namespace plumb::jobs
