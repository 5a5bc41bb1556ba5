#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "buffers/diff.h"
#include "candidates/placement.h"
#include "compare/accuracy/scorer.h"
#include "diagnose/check_result.h"
#include "graph/model.h"
#include "quantize/quantizer.h"
#include "report/redactor.h"
#include "shapes/inspection.h"
#include "support/budget.h"
#include "support/memory.h"
#include "surgery/replace.h"
#include "targets/target.h"

namespace plumb {

/// The results of calibration and tuning.
struct QuantizerSummary {
  size_t calibration_samples = 0;
  std::vector<TuningStep> steps;
  size_t layers = 0;
  /// Of a model whose weights alone are quantized, the layers that have more than 4 bits.
  std::optional<std::vector<std::string>> wide_layers;
};

struct InspectionSummary {
  Inspection inspection;
  ModelInfo info;
  int opset = 0;
  std::string listing_path;  ///< Of a vendor's table of layers, if one was written.
  std::string listing;       ///< What that holds, in a few words.
};

/// A model's accuracy on labelled data, and perhaps an engine's beside it.
struct AccuracySummary {
  size_t samples = 0;
  std::string labels;  ///< Empty if the reference's predictions serve as labels.
  HeadKind head = HeadKind::Classes;
  double min_score = 0;
  std::string better_numbering;
  std::vector<AccuracyMetric> reference;  ///< The headline first.
  std::string reference_name;             ///< Such as "float".
  std::string engine_name;                ///< Such as "int8".
  std::string runtime;             ///< The one that `eval` scored, with its version and device.
  bool is_beside_verdict = false;  ///< It is part of a check.
  std::optional<AccuracyChange> engine;  ///< For a repair, that of the repaired model.
  std::optional<AccuracyChange> before;  ///< Only for a repair, which may lose `max_drop` points.
  double max_drop = 0;
};

struct TimeSpread {
  double median_ms = 0;
  double least_ms = 0;
  double p90_ms = 0;
};

struct GenerationTiming {
  int64_t tokens = 0;
  int64_t prompt_tokens = 0;
  TimeSpread prompt;  ///< Up to the first token.
  TimeSpread token;   ///< Of each further one.
};

struct Timing {
  TimeSpread latency;  ///< Of a run, or of a whole generation.
  std::optional<GenerationTiming> generation;
  double first_ms = 0;
  size_t runs = 0;
  int threads = 0;
  std::optional<int64_t> peak_memory_bytes;
  std::vector<TensorSummary> inputs;
  std::optional<std::vector<StepProfile>> steps;  ///< Each with its median time.
};

/// Statistics of one output over all samples.
struct OutputTally {
  std::string name;
  DType dtype = DType::Undefined;
  Shape first_shape;
  bool shape_varies = false;
  int64_t non_finite_samples = 0;
  std::string first_non_finite;
};

struct RunSummary {
  std::string folder;
  std::vector<std::string> files;  ///< One for each sample.
  std::vector<OutputTally> outputs;
  std::string trace_folder;  ///< Empty if nothing was traced.
  size_t traced_tensors = 0;
  std::vector<std::string> stale_traces;  ///< Files of an earlier run.
};

struct ReductionSummary {
  std::vector<std::string> files;  ///< Empty if the reduction failed; `obstacle` then says why.
  std::string obstacle;
  size_t nodes_before = 0;
  size_t nodes = 0;
  bool has_random_weights = false;
  Finding finding;
};

/// The device that a job was asked to use.
struct DeviceSummary {
  DeviceInfo info;
  std::optional<Placement> placement;  ///< Of one run or, in a generation, of one token.
  bool is_of_token = false;
};

/// What a job made of the model.
struct Product {
  std::string path;  ///< Empty for an engine in memory.
  NumberFormat format;
  size_t nodes = 0;
  std::optional<int> opset;  ///< Absent for a vendor's project.
};

/// All that a job has found and made. It has the parts that its command fills in. Text, JSON and
/// the page are made from it alone.
struct Report {
  std::string command;
  bool lists_all = false;     ///< List every layer or tensor, and not only the notable ones.
  bool is_unchecked = false;  ///< A model was made with no data to check it on.
  bool is_withheld = false;   ///< No model was written, since it failed its check.
  std::optional<StopReason> cut_short;  ///< Why it holds only what had been found by then.
  bool lacks_verdict = false;           ///< It was cut short before it had one.
  bool is_repairable = false;           ///< `fix` may cure a finding, given the same arguments.

  std::optional<DeviceSummary> device;
  std::vector<DeviceInfo> devices;       ///< All that there are, if they were asked for.
  std::optional<ReplaceResult> surgery;  ///< Without its graph.
  std::optional<QuantizerSummary> quantizer;
  std::optional<CheckResult> check;
  std::optional<InspectionSummary> inspection;
  std::optional<DiffResult> diff;
  std::optional<AccuracySummary> accuracy;
  std::optional<Timing> timing;
  std::optional<RunSummary> run;
  std::optional<ReductionSummary> reduction;
  std::optional<Product> product;
  Advice advice;
  std::vector<std::string> restrictions;  ///< The options that made a repair harder to find.
  std::string vendor_command;  ///< The `plumb reduce` command that reports a runtime's fault.
  std::vector<std::string> notes;

  Json page = Json::object();  ///< What the page draws beyond the JSON; see html/page.h.
  Redactor redactor;

  std::optional<Model> engine;            ///< The typed model, if no file was named for it.
  const Target* engine_target = nullptr;  ///< Whose form `engine` still has to take as ONNX.
  std::shared_ptr<const Backend> backend = cpu_backend();  ///< What `engine` is to run on.
  std::shared_ptr<MemoryAccount> memory;  ///< The job's account, which `engine` is charged to.

  /// The findings and doubts of all parts of the report.
  std::vector<Finding> findings() const;
  std::vector<Doubt> doubts() const;

  /// Pass, for a job that checks nothing.
  Outcome outcome() const;
  bool has_verdict() const {
    return check || inspection || diff || (surgery && !surgery->blocks.empty());
  }

  /// The SQNR that decides the verdict, if anything was compared.
  std::optional<double> sqnr_db() const;
};

}  // namespace plumb
