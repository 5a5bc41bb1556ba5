#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "candidates/runtime_candidate.h"
#include "candidates/workspace.h"
#include "compare/sample_observer.h"
#include "measure/discrepancy.h"
#include "measure/range.h"
#include "precision/mixed_model.h"

namespace plumb {

/// One layer's first float result, pooled over the samples. A ratio is absent where nothing could
/// be compared, and kBrokenDb where the layer has a NaN or infinity that float32 has not.
struct LayerRow {
  std::string node;
  std::vector<std::string> sources;
  std::string op;
  DType type = DType::Undefined;
  Shape shape;
  Range range;                     ///< In float32.
  std::optional<double> sqnr_db;   ///< With the error of all layers before it.
  std::optional<double> local_db;  ///< Against float32 on the same inputs: its own error.
  std::string counterpart;         ///< The node of another model with which it was compared.
};

/// One layer's result over the samples so far, in constant memory.
struct LayerStatistics {
  std::optional<Shape> shape;  ///< On the last sample.
  Range range;
  Discrepancy accumulated;
  Discrepancy local;

  void merge(const LayerStatistics& later);

  /// Adds nothing for a layer that never ran.
  void add_row(const Node& node, DType type, std::vector<LayerRow>& rows) const;
};

/// Watches a narrow run, and keeps two float32 runs of the same sample in step with it, node by
/// node. The first is compared with it, which gives the accumulated error. In the second, each
/// result, once compared, is replaced by the narrow one, so that the next layer's error is its own.
/// No tensor is kept beyond its comparison.
class LayerMeter final : public SampleObserver {
 public:
  /// It measures the nodes that `wide` and the narrow graph have in common with the model, and
  /// passes every call on to `also`. The model and the workspace must outlive it.
  LayerMeter(const MixedModel& model, Engine wide, Workspace& workspace,
             SampleObserver* also = nullptr);
  LayerMeter(const LayerMeter&) = delete;
  LayerMeter& operator=(const LayerMeter&) = delete;
  ~LayerMeter() override;

  void before_run(const Graph& graph, const Tensors& inputs, ThreadPool& pool) override;
  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override;
  std::unique_ptr<SampleObserver> fork() override;
  void hand_in() override;

  /// Where a comparator is given the meter, `wide` must be its reference.
  bool runs_reference() const override { return true; }
  Tensors reference_outputs() override;

  std::vector<LayerRow> rows() const;

 private:
  class State;

  std::unique_ptr<State> state_;
  SampleObserver* also_;
  // In a fork:
  LayerMeter* parent_ = nullptr;
  std::unique_ptr<SampleObserver> own_also_;
};

/// The rows, over all samples, of the nodes that both engines have in common with the model.
std::vector<LayerRow> measure_layers(const MixedModel& model, const Engine& narrow,
                                     const Engine& wide, Workspace& workspace);

/// A row to be measured. Its tensor may be that of a later node, which a runtime has fused with it.
struct LayerResult {
  NodeId node = kNone;
  ValueId tensor = kNone;
  DType type = DType::Undefined;
};

/// Each recorded tensor's error against its replay, by name.
using LocalErrors = std::map<std::string, ErrorSums>;

/// Measures the same rows for tensors that were computed elsewhere, by a runtime or on a device.
class RecordedLayerMeter {
 public:
  /// The graph must outlive it.
  RecordedLayerMeter(const Graph& graph, std::vector<LayerResult> layers);

  /// Adds one sample. A layer that `recording` or `local` lacks stays unchecked in that respect.
  void add(const std::function<Tensor(ValueId)>& reference, const Recording& recording,
           const LocalErrors& local);

  std::vector<LayerRow> rows() const;

 private:
  const Graph& graph_;
  std::vector<LayerResult> layers_;
  std::vector<LayerStatistics> statistics_;
};

}  // namespace plumb
