#pragma once

#include <functional>
#include <map>
#include <optional>

#include "candidates/candidate.h"
#include "candidates/runtime.h"
#include "formats/source_file.h"
#include "graph/model.h"
#include "support/signals.h"

namespace plumb {

class FileGuard;

/// Hands graphs to one runtime, one after another, through files in a temporary folder.
class RuntimeSession {
 public:
  using InputsOf = std::function<Tensors(size_t sample)>;
  using OutputBindings = std::map<std::string, FileBinding>;  ///< By the graph's names.

  /// An output that the runtime gives back to an input for which a sample has no tensor.
  struct Feedback {
    std::string output;
    std::string input;
    bool is_settled = false;  ///< It stays as it came from the last sample that had the input.
  };

  RuntimeSession(const RuntimeOptions& options, const RuntimeOpener& open);

  /// The precision of the whole model, as `RuntimeJob` spells it.
  const std::string& precision() const { return precision_; }
  void set_precision(std::string precision) { precision_ = std::move(precision); }

  /// "ONNX Runtime", for sentences.
  std::string name() const { return runtime_->name(); }
  /// The runtime's name, with its version and device once it has reported them, and the names of
  /// its settings.
  std::string description() const;
  std::optional<Reproducer> reproducer() const { return runtime_->reproducer(precision_); }
  std::string advice_on_calling() const { return runtime_->advice_on_calling(); }
  /// What the last run left to another device than the one named, as a clause. Empty if nothing.
  const std::string& fallback() const { return fallback_; }
  /// If not, it can be given only cuts of the user's file.
  bool reads_onnx() const { return runtime_->reads_onnx(); }
  bool can_feed_back() const { return runtime_->can_feed_back(); }
  size_t builds() const { return builds_; }

  /// Builds `graph` and runs it on `count` samples. If it was cut from `source`, the runtime gets
  /// that file's own nodes. Throws only if the runtime cannot run any model; other failures are
  /// returned.
  std::optional<RuntimeFailure> run(const Graph& graph, const SourceFile* source, size_t count,
                                    const InputsOf& inputs_of, std::vector<Feedback> feedback = {});

  /// Builds a whole model at that precision, and gives the median milliseconds of a run as the
  /// runtime measures them. Nothing if it gives no time, fails, or has no such precision.
  std::optional<double> time(const Graph& graph, const SourceFile* source,
                             const std::string& precision, const Tensors& inputs);

  /// One sample's outputs from the last run that did not fail, by name.
  std::map<std::string, Tensor> outputs(size_t sample) const;

  /// Gives those outputs for as long as the session lives, whatever it runs next.
  std::function<std::map<std::string, Tensor>(size_t sample)> keep_outputs();

 private:
  /// The fields of a `RuntimeJob` that do not follow from the graph.
  struct Mode {
    std::string precision;
    bool is_timed = false;
    std::vector<Feedback> feedback;
  };

  std::optional<RuntimeFailure> run_as(const Mode& mode, const Graph& graph,
                                       const SourceFile* source, size_t count,
                                       const InputsOf& inputs_of);
  void write_feedback(const std::string& folder, const std::vector<Feedback>& feedback);
  void read_announcements(const std::vector<std::string>& lines);
  std::optional<RuntimeFailure> find_missing(size_t count) const;

  TemporaryFolder scratch_;
  std::unique_ptr<Runtime> runtime_;
  std::string precision_ = "fp32";
  std::vector<std::string> settings_;
  std::string description_;
  std::string fallback_;
  std::optional<double> latency_ms_;  // the last run's
  std::string outputs_folder_;        // the last run's
  size_t builds_ = 0;
  Limits limits_;           // the last graph's
  OutputBindings outputs_;  // the same
};

struct SavedModel {
  std::string path;
  FileBindings bindings;
};

/// Writes `graph` as a runtime gets it: from `source`, if there is one and it can be cut there, and
/// otherwise as ONNX. `path` ends with .onnx, and gets the extension of the source that is used.
/// The user's own nodes are preferred, since simplifying them could hide the runtime's bug.
SavedModel save_for_runtime(const Graph& graph, const SourceFile* source, const std::string& path,
                            const ModelInfo& info = {}, FileGuard* guard = nullptr);

/// The graph with wider inputs and outputs in place of those whose type NumPy lacks. No value
/// changes. So bfloat16 and 8-bit floats travel as float32, and 4-bit integers as 8-bit ones.
Graph with_portable_bindings(const Graph& graph);

}  // namespace plumb
