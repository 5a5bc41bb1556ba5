#include <algorithm>
#include <cmath>

#include "candidates/dumps/recorder.h"
#include "candidates/dumps/write_dump.h"
#include "cli/commands.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "data/npz.h"
#include "data/paths.h"
#include "engine/engine.h"
#include "kernels/thread_pool.h"
#include "ops/array/noise.h"
#include "report/progress.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

/// What became of one output over all samples.
struct OutputTally {
  std::string name;
  DType dtype = DType::Undefined;
  Shape first_shape;
  bool shape_varies = false;
  int64_t non_finite_samples = 0;
  std::string first_non_finite;
};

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

/// Writes --trace, if it was asked for.
class TraceWriter {
 public:
  TraceWriter(const Arguments& arguments, const Graph& graph)
      : folder_(arguments.text("--trace")), guard_(arguments.files()) {
    if (arguments.has("--trace")) {
      recorder_.emplace(graph);
    } else if (arguments.has("--trace-format")) {
      fail(ErrorKind::Usage, "--trace-format has no effect without --trace DIR");
    }
    if (const std::string format = arguments.text("--trace-format", "npy"); format != "npy") {
      format_ = format == "tidl" ? DumpFormat::Tidl : DumpFormat::Polygraphy;
    }
  }

  Observer* observer() { return recorder_ ? &*recorder_ : nullptr; }

  void write(const Sample& sample) {
    if (recorder_) {
      const auto others = write_dump(folder_, sample.name, recorder_->tensors(), format_, guard_);
      stale_.insert(stale_.end(), others.begin(), others.end());
    }
  }

  void report(const Invocation& invocation) const {
    if (!recorder_) {
      return;
    }
    invocation.out.paragraph(fmt::format("Traced {} of each sample to {}.",
                                         counted(std::ssize(recorder_->tensors()), "tensor"),
                                         folder_));
    invocation.report["trace"] =
        Json::object({{"path", folder_}, {"tensors", recorder_->tensors().size()}});
    if (!stale_.empty()) {
      invocation.out.warning(fmt::format(
          "files of an earlier run are still among the traces, and will be read with them: {}",
          listed(stale_, 3)));
    }
  }

 private:
  std::string folder_;
  FileGuard& guard_;
  DumpFormat format_ = DumpFormat::Npy;
  std::optional<TraceRecorder> recorder_;
  std::vector<std::string> stale_;
};

/// Where each sample's outputs go. Fails before anything is written if one would replace an input.
std::vector<std::string> result_paths(const Arguments& arguments, const OpenedSamples& samples) {
  std::vector<std::string> paths;
  for (size_t i = 0; i < samples.size(); ++i) {
    paths.push_back(join_path(arguments.text("-o"), samples.name(i) + ".npz"));
    arguments.files().will_write(paths.back(), "-o");
  }
  return paths;
}

void report_outputs(const Invocation& invocation, const std::vector<OutputTally>& tallies,
                    int64_t sample_count) {
  Table table{.columns = {{}, {}, {}}};
  Json outputs = Json::array();
  for (const OutputTally& tally : tallies) {
    table.rows.push_back({tally.name, std::string(name_of(tally.dtype)),
                          to_string(tally.first_shape) + (tally.shape_varies ? " (varies)" : "")});
    outputs.push_back(Json::object({{"name", tally.name},
                                    {"dtype", name_of(tally.dtype)},
                                    {"shape", tally.shape_varies ? Json() : tally.first_shape},
                                    {"non_finite_samples", tally.non_finite_samples}}));
  }
  invocation.out.table(table, 2);
  invocation.report["outputs"] = outputs;
  for (const OutputTally& tally : tallies) {
    if (tally.non_finite_samples > 0) {
      invocation.out.warning(fmt::format(
          "output '{}' holds NaN or infinity in {} of {}, first in {}; `plumb check` finds the "
          "cause",
          tally.name, with_commas(tally.non_finite_samples), counted(sample_count, "sample"),
          tally.first_non_finite));
    }
  }
}

ExitStatus run_run(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  ThreadPool pool(chosen_threads(arguments));
  Model model = load_simplified_model(arguments);
  const DataOptions data = chosen_data(arguments, model);
  require_supported(model.graph);
  if (data.inputs.empty() && !model.graph.inputs().empty()) {
    fail(ErrorKind::Usage, "there is nothing to run the model on; name the data with --input PATH");
  }
  apply_chosen_precision(model, invocation);
  const Engine engine(with_fresh_noise(std::move(model.graph)));
  const Graph& graph = engine.graph();
  const auto samples = open_samples(graph, data);
  const std::vector<std::string> paths = result_paths(arguments, *samples);

  std::vector<OutputTally> tallies;
  for (const ValueId output : graph.outputs()) {
    tallies.push_back({.name = graph.value(output).name});
  }
  TraceWriter trace(arguments, graph);
  Context context(engine, pool);
  Progress progress;
  for (size_t i = 0; i < samples->size(); ++i) {
    progress.update("running", i, samples->size());
    const Sample sample = samples->load(i);
    const Tensors outputs =
        within(sample.origin, [&] { return context.run(sample.inputs, trace.observer()); });
    trace.write(sample);
    NamedTensors results;
    for (size_t k = 0; k < outputs.size(); ++k) {
      record(tallies[k], outputs[k], sample);
      results.push_back({tallies[k].name, outputs[k]});
    }
    make_folder(arguments.text("-o"));
    write_npz(paths[i], results);
  }
  progress.clear();

  invocation.out.paragraph(paths.size() == 1
                               ? fmt::format("Wrote {}.", paths.front())
                               : fmt::format("Wrote {} to {}.", counted(std::ssize(paths), "file"),
                                             arguments.text("-o")));
  invocation.report["samples"] = samples->size();
  invocation.report["files"] = paths;
  report_outputs(invocation, tallies, std::ssize(paths));
  trace.report(invocation);
  report_notes(invocation, model.notes);
  report_notes(invocation, samples->notes());
  return ExitStatus::Done;
}

}  // namespace

Command run_command() {
  const OptionGroup results = {
      "Result",
      {{.name = "-o",
        .value = "DIR",
        .help = "The folder to write to. It is made if need be.",
        .required = true},
       {.name = "--trace",
        .value = "DIR",
        .help =
            "Also save the inputs and every layer's result there, for `diff` or `check --traces`."},
       {.name = "--trace-format",
        .help = "How they are saved. Default: npy, with a folder for each sample.",
        .choices = {"npy", "tidl", "polygraphy"}}}};
  return {.name = "run",
          .summary = "Run a model on samples, and save its outputs",
          .description =
              "Runs a model, and writes one .npz for each sample, named after it and keyed "
              "by output name. NumPy has no bfloat16, so that is widened to float32.",
          .groups = {model_options(), results, precision_options(),
                     quantizer_options_with_runtime(), data_options(), runtime_options()},
          .examples =
              {{"A folder of .npz files, each keyed by input name",
                "plumb run model.onnx --input samples/ -o results/"},
               {"Pictures, scaled to the range -1 to 1",
                "plumb run model.onnx --input photos/ --mean 127.5 --scale 1/127.5 -o results/"},
               {"Two inputs, and a tensor from the middle of the model",
                "plumb run bert.onnx --input ids=ids.npy --input mask=mask.npy --output "
                "embeddings -o results/"}},
          .run = run_run};
}

}  // namespace plumb::cli
