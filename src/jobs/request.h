#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "candidates/dumps/dump.h"
#include "candidates/judging.h"
#include "candidates/module.h"
#include "candidates/runtime.h"
#include "candidates/workspace.h"
#include "compare/accuracy/scoring_options.h"
#include "data/open_samples.h"
#include "ops/plugins/plugin_set.h"
#include "quantize/scheme.h"
#include "support/file_guard.h"

namespace plumb {
struct Report;
}  // namespace plumb

namespace plumb::jobs {

/// How the caller follows a job, which prints nothing itself. All are called on the caller's
/// thread.
struct Listener {
  ProgressCallback progress;
  /// For `check` and `fix`: the report so far, before a search starts and after each early finding.
  std::function<void(const Report&)> on_report;
  /// For those and `reduce`: asked often. True ends the job as its time limit would.
  std::function<bool()> should_stop;
};

struct ModelSource {
  std::string path;
  std::string weights;                    ///< The .caffemodel that goes with a .prototxt.
  std::optional<std::string_view> bytes;  ///< An ONNX model or an engine, in place of a path.
  Module module;                          ///< The same, for a reference only.
};

struct DataSource {
  std::vector<std::string> paths;  ///< Each "[NAME=]PATH".
  /// Samples that the caller holds, in place of paths.
  std::function<std::unique_ptr<OpenedSamples>(const Graph&)> open;

  bool is_given() const { return !paths.empty() || open; }
};

/// Image preprocessing. A field that is absent takes its value from the model's file.
struct ImageRequest {
  std::optional<std::vector<double>> mean;
  std::optional<std::vector<double>> scale;
  std::optional<ChannelOrder> channel_order;
  std::optional<ResizeMode> resize;
  std::optional<int64_t> shorter_side;
  std::optional<ResizeFilter> filter;
  bool may_go_unused = false;  ///< It is no mistake if the data has no images.
};

struct RepairRequest {
  bool allows_float32 = true;
  bool allows_edits = true;
  std::optional<double> headroom;
  std::optional<double> max_drop;  ///< In percentage points of accuracy.
};

/// Edits of the graph, as in `Surgery`.
struct EditRequest {
  std::vector<std::string> added_outputs;
  std::vector<std::string> new_inputs;
  std::vector<std::string> replacements;  ///< Each "PATTERN=OP".
  bool fold = false;
};

/// What to write, and where.
struct OutputRequest {
  std::string path;  ///< A file or a folder. Without one, a model stays in the report.
  std::optional<int> opset;
  bool force = false;  ///< Write the model even if it fails its check.
  std::string calibration_cache;
  std::string listing;  ///< A CSV file, for a vendor's table of layers.
  std::string trace_folder;
  std::optional<std::string> trace_format;  ///< One of `trace_formats()`.
  bool real_weights = false;  ///< A reduced model keeps its weights, in place of random ones.
};

struct DiffRequest {
  std::string expected;
  std::string actual;
  std::optional<std::pair<Dump, Dump>> in_memory;  ///< In place of those paths.
  DType dtype = DType::Undefined;                  ///< Of a raw `expected`.
};

/// The options of all jobs. Each job reads those that concern it. Messages name a field by its
/// command-line option, as report/wording.h describes.
struct Request {
  ModelSource model;
  std::vector<std::string> outputs;  ///< Any tensors, in place of the model's own outputs.
  PluginSet plugins;
  Limits limits;

  DataSource data;
  std::vector<std::string> shapes;  ///< Each "[NAME=]1x3x224x224".
  bool rounds_inputs = false;       ///< A check always rounds wide floats for a narrow input.
  ImageRequest images;

  PrecisionRequest precision;
  QuantizerRequest quantizer;
  DataSource calibration;        ///< It and `data` each default to the other.
  std::string load_calibration;  ///< A file that takes the place of calibration data.
  std::string save_calibration;
  std::string target;          ///< The name of the runtime or toolchain that will load the model.
  std::string target_options;  ///< A dictionary for that toolchain's compiler, or its file.

  std::optional<ModelSource> reference;
  std::optional<double> min_sqnr_db;
  Judging judging;
  bool layers = false;
  std::string device;          ///< As `open_backend` takes it. Without one, the CPU.
  bool lists_devices = false;  ///< For `inspect`, which then needs no model.
  RuntimeOptions runtime;      ///< Another runtime to run on.
  std::string traces;  ///< A dump of an earlier run, to check in place of running the model.
  DumpOptions dumps;   ///< Its limits and guard are the request's.

  RepairRequest repair;
  ScoringOptions scoring;  ///< Its input and images are the request's.
  bool ignores_labels = false;
  EditRequest edits;
  OutputRequest output;
  DiffRequest diff;
  std::optional<int64_t> generate;  ///< The tokens that a decoder adds to each sample, greedily.
  std::optional<int64_t> runs;
  std::optional<int64_t> warm_up;

  bool draws_outline = false;  ///< Collect the HTML page's data that needs no extra runs.
  bool draws_charts = false;   ///< Collect all of the page's data, running the model again for it.
  bool draws_images = false;   ///< With small copies of the user's images.

  std::optional<int> threads;        ///< By default, one for each available CPU.
  std::optional<double> time_limit;  ///< In seconds, for `check`, `fix` and `reduce`.
  Listener listener;

  /// Set if the process exists only for this job, as on the command line. The whole process's
  /// memory then counts against the limit, and weights may stay memory-mapped.
  bool owns_process = false;

  /// The model, data, precision and runtime as shell arguments, from which a report builds the
  /// command to run next.
  std::string shell_words;

  /// Stops an output from overwriting an input. The job registers every file that it reads or
  /// writes, and the caller adds those that it writes itself.
  std::shared_ptr<FileGuard> guard = std::make_shared<FileGuard>();
};

}  // namespace plumb::jobs
