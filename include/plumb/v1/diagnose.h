#pragma once

#include <plumb/v1/engine.h>
#include <plumb/v1/error.h>

#include <cstdint>
#include <functional>
#include <map>

namespace plumb::v1 {

/// Called often, on the caller's thread; `total` is 0 where it is not known. To cancel, throw: the
/// exception reaches the caller unchanged.
using Progress = std::function<void(std::string_view stage, size_t done, size_t total)>;

/// Another runtime, which runs the model in a process of its own. docs/runtimes.md is the guide.
struct RuntimeOptions {
  std::string name = {};                   ///< As `--on` takes it, such as "openvino:GPU".
  std::vector<std::string> options = {};   ///< Flags, or NAME=VALUE for a provider or a device.
  std::optional<std::string> python = {};  ///< One that has the runtime.
  std::optional<int64_t> timeout = {};     ///< The seconds of one build. By default, 1800.
  /// Stands in for `python`, but is no mistake with a runtime that needs none. If empty, python3.
  std::string default_python = {};
};

/// How a dump of tensors is read.
struct DumpOptions {
  std::string layer_info = {};  ///< TIDL's layer_info.txt. By default, one near the traces.
  std::string runner = {};      ///< Polygraphy's. By default, the first but ONNX Runtime.
};

/// The web page of `check`, `fix`, `eval` and `diff`.
struct PageOptions {
  std::string path = {};  ///< A file to write it to, with charts.
  bool charts = false;    ///< Draw each layer's range and error, which takes further runs.
  bool pictures = false;  ///< Put small copies of your pictures in it.
};

/// How accuracy is measured.
struct ScoringOptions {
  /// Lines of a file and its class, COCO JSON, or a folder of masks. By default, the label column
  /// or class folders of the data, or else float's answers.
  std::string labels = {};
  std::vector<int64_t> label_values = {};  ///< In place of that file, each sample's class.
  bool use_labels = true;                  ///< If not, float's answers serve.
  std::string classes = {};  ///< A file of the model's classes, for labels that are names.
  std::optional<int64_t> label_offset = {};  ///< A label plus this is the model's class.
  std::string numbering = {};                ///< For a detector: "ids", "sorted" or "coco80".
  std::string head = {};                     ///< Such as "yolox"; docs/eval.md lists them.
  std::optional<double> min_score = {};      ///< From which a box counts. By default, 0.5.
  std::optional<double> nms_iou = {};        ///< By default, what the head's authors use.
};

struct Report;

/// What the outputs mean, and how many of their answers must survive. docs/verdict.md is the guide.
/// The two functions get all outputs of one sample, on the caller's thread, and may keep them. Give
/// at most one. What they throw reaches the caller unchanged.
struct JudgeOptions {
  /// A glob of output names, and a kind such as "logits". Later ones win.
  std::vector<std::pair<std::string, std::string>> kinds = {};
  /// From 0 to 1. By default, under 0.85 fails and from 0.97 passes.
  std::optional<double> min_agreement = {};
  /// How much of the result survives, from 0 to 1.
  std::function<double(const Tensors& expected, const Tensors& actual)> metric = {};
  /// The answers, such as words, in their order.
  std::function<std::vector<std::string>(const Tensors& outputs)> decode = {};

  /// Judge logits by their mean divergence, in nats. In Int4, it also decides which layers get 8
  /// bits.
  std::optional<double> max_divergence = {};
};

struct CheckOptions {
  std::optional<Source> reference = {};    ///< The original from which the model was made.
  std::optional<double> min_sqnr_db = {};  ///< The pass mark. By default, the precision's.
  bool layers = false;                     ///< Add each layer's range and error to text and JSON.
  int threads = 0;                         ///< 0 is one for each available CPU.
  Progress progress = {};
  bool force = false;       ///< For `build`: give the engine even if it fails.
  RuntimeOptions on = {};   ///< For `check`, `fix` and `reduce`: judge the model there.
  std::string traces = {};  ///< For `check`: judge a run made elsewhere, from its dump.
  DumpOptions dumps = {};
  PageOptions html = {};  ///< For `check` and `fix`.

  /// For `check`, `fix` and `reduce`: the seconds after which they give what they have found.
  std::optional<double> time_limit = {};
  /// Asked as often as `progress` is called, and while another runtime is at work. True ends those
  /// jobs as the time limit does.
  std::function<bool()> should_stop = {};
  /// For `check` and `fix`: gets the report so far before a search starts, and after each finding
  /// that more work follows. It has no page.
  std::function<void(const Report&)> on_report = {};
  JudgeOptions judge = {};
  ScoringOptions scoring = {};  ///< For `check`: the accuracy beside the verdict.
  /// For `check` and `fix`: judge so many steps of a decoder's generation after each sample.
  std::optional<int64_t> generate = {};
  /// For `check`: a file for `Report::junit`. If the check throws, the file holds that error.
  std::string junit = {};
};

/// `allow_edits` and `headroom` are for floats, and `max_drop` for integers.
struct RepairOptions {
  bool allow_float32 = true;  ///< Nodes may be kept in float32.
  bool allow_edits = true;    ///< Constants may be clamped, raised and rescaled.
  double headroom = 2;        ///< The factor by which values should stay below overflow.

  /// A file to write in place of the engine: .onnx, .plumb or, for a TIDL config, .txt. With
  /// another runtime, it is the very file that was verified there.
  std::string path = {};
  std::optional<int> opset = {};        ///< By default the source's, raised only if it must be.
  std::string calibration_cache = {};   ///< A file for the scales, in TensorRT's form.
  std::optional<double> max_drop = {};  ///< The points by which top-1, AP50 or mean IoU may fall.
  ScoringOptions scoring = {};          ///< For `max_drop`.
};

/// One root cause.
struct Finding {
  std::string cause;  ///< As in JSON: "overflow", "underflow", "constant-range" and so on.
  std::string node;   ///< The model's own name for the node to blame.
  std::string message;
  std::string remedy;
  /// Those that recover the outputs when they run in float32, or the trail from a wrong size to the
  /// failure.
  std::vector<std::string> nodes;
  /// For a "model-difference", the node or submodule of the reference that it differs from.
  std::string reference_node = {};
};

/// What a job throws where sizes do not fit. Its kind is BadShape.
class PLUMB_API ShapeError : public Error {
 public:
  ShapeError(const std::string& message, std::vector<Finding> findings);
  ~ShapeError() override;

  /// They name the node that made the wrong size. None if that could not be told.
  const std::vector<Finding>& findings() const noexcept { return *findings_; }

 private:
  std::shared_ptr<const std::vector<Finding>> findings_;  // So that copying cannot throw.
};

/// Only a check that finds no fault can be inconclusive.
enum class Outcome { Pass, Fail, Inconclusive };

/// Why a check that found no fault does not show that the model is right.
struct Doubt {
  std::string reason;  ///< As in JSON: "made-up-inputs", "no-reference" and so on.
  std::string message;
  std::string remedy;  ///< What would settle it.
};

struct Report {
  bool passed = false;  ///< Whether `verdict` is Pass.
  /// Of the worst output and sample or, for integers, the median sample unless one is ruined. NaN
  /// if it is not finite, or if nothing was compared.
  double sqnr_db = 0;
  std::vector<Finding> findings;  ///< Worst first; none unless it failed.
  std::vector<std::string> notes;
  std::string text;  ///< As the command prints it.
  std::string json;  ///< As the command writes it.
  Outcome verdict = Outcome::Fail;
  std::vector<Doubt> doubts;
  std::string html;  ///< The page, which works offline. Empty for a job that has none.
  std::vector<std::string> files;  ///< Those that the job wrote.
  std::string cut_short;  ///< "time-limit" or "interrupt". Empty if the job ran to its end.
  /// The share of float32's answers that survive, in the output that keeps the fewest.
  std::optional<double> agreement;
  /// Where there are labels, the model's metrics and the float model's, as `eval` gives them.
  std::map<std::string, double> accuracy = {};
  std::map<std::string, double> reference_accuracy = {};
  /// JUnit XML, for a CI server, in which only a pass is green. Empty for any job but `check`.
  std::string junit = {};
};

/// One thing that a repair did to the model.
struct Change {
  std::string method;  ///< As in JSON: "rescale", "float32" and so on.
  std::string node;    ///< The one that was blamed or, of many, changed most.
  std::string message;
  std::vector<std::string> nodes;  ///< Those that it widens or rewrites.
};

/// What the float model, the model as first quantized, or one step of its repair gives and costs.
struct Price {
  std::string step;               ///< Such as "fp32", "int8" or "+ int16".
  std::optional<double> sqnr_db;  ///< Absent for the float model, as `agreement` is.
  std::optional<double> agreement;
  bool on_runtime = false;         ///< Those two were measured on the runtime, and not in plumb.
  std::optional<double> accuracy;  ///< The headline metric, with `max_drop`.
  int64_t weight_bytes = 0;
  double wide_mac_share = 0;
  std::optional<double> latency_ms;  ///< Absent without a runtime, or if it gave no time.
};

/// A report, and the engine unless it was refused, no repair was found, or a file was asked for.
struct Result : Report {
  std::optional<Engine> engine;
  std::vector<Change> changes;
  std::vector<Price> prices = {};  ///< Only for the repair of a quantized model.
  /// The layers that such a repair left wide, by their names in the float model's ONNX file.
  std::vector<std::string> excluded_layers = {};
  /// The code that makes another quantizer leave those in float, by the tool's name.
  std::map<std::string, std::string> exclusions = {};
};

/// Does the model survive the precision on this data? If not, where and why?
PLUMB_API Report check(const Source& model, const Data& data, const BuildOptions& options = {},
                       const CheckOptions& checking = {});

/// Builds and checks. There is no engine if the check fails, unless `force` is set.
PLUMB_API Result build(const Source& model, const Data& data, const BuildOptions& options = {},
                       const CheckOptions& checking = {});

/// The cheapest repair that passes on the data.
PLUMB_API Result fix(const Source& model, const Data& data, const BuildOptions& options = {},
                     const CheckOptions& checking = {}, const RepairOptions& repairs = {});

struct ReduceOptions {
  bool real_weights = false;  ///< Write the nodes' own weights and inputs, and not random ones.
};

/// Writes to `folder` the smallest model that `checking.on` still gets wrong, for its vendor. The
/// verdict is the whole model's on that runtime, and `files` is empty if nothing could be written.
PLUMB_API Report reduce(const Source& model, const Data& data, const std::string& folder,
                        const BuildOptions& options, const CheckOptions& checking,
                        const ReduceOptions& reducing = {});

}  // namespace plumb::v1
